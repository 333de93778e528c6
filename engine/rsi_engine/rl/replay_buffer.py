"""Stores the latest transitions of all the DQN learners, and samples batches from them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rsi_engine.rl.dqn import Learners
from rsi_engine.rl.randomness import Stream, UniformStream


class ReplayBuffer:
    """Keeps `capacity` steps of each of a learner's `num_envs` environments, in a ring.

    Callers write step n to `rows[n % capacity]`, and `flush` copies it to `ring` on the device.
    """

    def __init__(
        self, learners: Learners, num_envs: int, capacity: int, width: int, device: torch.device
    ) -> None:
        self._num_envs, self._num_learners, self._device = num_envs, len(learners), device
        self.rows = np.zeros((capacity, len(learners) * num_envs, width), np.float32)
        self._cpu_ring = torch.from_numpy(self.rows)
        self.ring = self._cpu_ring.to(device)
        self._flat = self.ring.view(-1, width)
        self._draws = UniformStream([seed for seed, _ in learners], Stream.REPLAY)
        self._without_replay = [n for n, (_, variant) in enumerate(learners) if not variant.replay]
        self._first_envs = num_envs * np.arange(len(learners))[:, None]

    def state_dict(self) -> dict[str, np.ndarray | Tensor]:
        return {"ring": self.ring, "replay draws": self._draws.position}

    def flush(self, start: int, end: int) -> None:
        if self.ring is not self._cpu_ring:
            steps = torch.arange(max(start, end - len(self.rows)), end) % len(self.rows)
            self.ring[steps.to(self._device)] = self._cpu_ring[steps].to(self._device)

    def sample(self, steps: int, updates: int, size: int) -> Sequence[Tensor]:
        """Returns each update's indices for `batch`, given that `steps` steps have been written."""
        num_envs, num_learners = self._num_envs, self._num_learners
        stored = min(steps, len(self.rows)) * num_envs
        picks = (self._draws.take(updates * size) * stored).astype(np.int64)
        if self._without_replay:
            latest = (steps * num_envs - 1 - np.arange(size)) % stored
            picks[self._without_replay] = np.tile(latest, updates)
        step, env = np.divmod(picks, num_envs) if num_envs > 1 else (picks, 0)
        indices = step * (num_learners * num_envs) + env + self._first_envs
        if updates == 1:
            return [torch.from_numpy(indices.ravel()).to(self._device)]
        by_update = indices.reshape(num_learners, updates, size).swapaxes(0, 1)
        return torch.from_numpy(by_update.reshape(updates, -1)).to(self._device).unbind()

    def batch(self, indices: Tensor) -> Tensor:
        return self._flat.index_select(0, indices).view(self._num_learners, -1, self._flat.shape[1])
