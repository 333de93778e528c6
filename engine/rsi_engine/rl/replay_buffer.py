"""Every learner's transitions in one ring, which lives on the device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rsi_engine.rl.randomness import Purpose, Uniforms


class Replay:
    """Steps are written to `rows`, on the host, and `flush` sends them on."""

    def __init__(
        self,
        seeds: Sequence[int],
        replays: Sequence[bool],
        lanes: int,
        depth: int,
        width: int,
        device: torch.device,
    ) -> None:
        self._lanes, self._depth, self._count = lanes, depth, len(seeds)
        self._device = device
        self.rows = np.zeros((depth, len(seeds) * lanes, width), np.float32)
        self._host = torch.from_numpy(self.rows)
        self.ring = self._host.to(device)
        self._flat = self.ring.view(-1, width)
        self.draws = Uniforms(seeds, Purpose.REPLAY)
        self._forgetful = [place for place, does in enumerate(replays) if not does]
        self._first_lanes = lanes * np.arange(len(seeds))[:, None]

    def flush(self, first: int, last: int) -> None:
        if self.ring is not self._host:
            steps = torch.arange(max(first, last - self._depth), last) % self._depth
            self.ring[steps.to(self._device)] = self._host[steps].to(self._device)

    def choose(self, steps: int, updates: int, size: int) -> Sequence[Tensor]:
        """For each update, the rows of all learners' batches, given that `steps` are written."""
        lanes = self._lanes
        stored = min(steps, self._depth) * lanes
        slots = (self.draws.take(updates * size) * stored).astype(np.int64)
        if self._forgetful:
            slots[self._forgetful] = np.tile(
                (steps * lanes - 1 - np.arange(size)) % stored, updates
            )
        step, lane = np.divmod(slots, lanes) if lanes > 1 else (slots, 0)
        places = (step * (self._count * lanes) + lane + self._first_lanes).reshape(
            self._count, updates, size
        )
        if updates == 1:
            return [torch.from_numpy(places.ravel()).to(self._device)]
        return (
            torch.from_numpy(places.swapaxes(0, 1).reshape(updates, -1)).to(self._device).unbind()
        )

    def batch(self, places: Tensor) -> Tensor:
        return self._flat.index_select(0, places).view(self._count, -1, self._flat.shape[1])
