"""Stores the latest transitions of all the DQN learners, and samples batches from them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rsi_engine.training.algorithms.dqn import Learners
from rsi_engine.training.environments.randomness import Stream, UniformStream
from rsi_engine.training.environments.vector_envs import Array

ACTION = -3
REWARD = -2
NOT_DONE = -1
"""A row holds the observation, the next observation, and then these three columns."""
_PRIORITY_EXPONENT = 0.6  # This is α in Schaul et al. (2016).
_MIN_ERROR = 1e-3


def row_width(obs_size: int) -> int:
    """Counts the numbers in one transition."""
    return 2 * obs_size + 3


class ReplayBuffer:
    """Keeps `capacity` steps of each of a learner's `num_envs` environments, in a ring.

    Callers write step n to `rows[n % capacity]`, and `flush` copies it to `ring` on the device.
    """

    def __init__(
        self, learners: Learners, num_envs: int, capacity: int, width: int, device: torch.device
    ) -> None:
        self._num_envs = num_envs
        self._num_learners = len(learners)
        self._device = device
        self.rows = np.zeros((capacity, len(learners) * num_envs, width), np.float32)
        self._cpu_ring = torch.from_numpy(self.rows)
        self.ring = self._cpu_ring.to(device)
        self._flat = self.ring.view(-1, width)
        self._draws = UniformStream([seed for seed, _ in learners], Stream.REPLAY)
        self._without_replay = [n for n, (_, variant) in enumerate(learners) if not variant.replay]
        self._first_envs = num_envs * np.arange(len(learners))[:, None]

    def state_dict(self) -> dict[str, np.ndarray | Tensor]:
        """Returns the stored transitions, and the position of the random draws."""
        return {"ring": self.rows, "replay draws": self._draws.position}

    def lengthen_returns(self, start: int, ages: Array, n: int, gamma: float) -> None:
        """Adds the steps from `start` on to the `n` − 1 rows before each, within its episode.

        `ages` counts the earlier steps in each one's episode. Every row is thus always a whole
        transition, of up to `n` steps.
        """
        rows = self.rows
        next_obs = slice((rows.shape[2] + ACTION) // 2, ACTION)
        steps = np.arange(start, start + len(ages))
        new = rows[steps % len(rows)]
        for back in range(1, n):
            which, envs = np.nonzero(ages >= back)
            earlier = (steps[which] - back) % len(rows)
            later = new[which, envs]
            rows[earlier, envs, next_obs] = later[:, next_obs]
            rows[earlier, envs, REWARD] += gamma**back * later[:, REWARD]
            rows[earlier, envs, NOT_DONE] = gamma**back * later[:, NOT_DONE]

    def flush(self, start: int, end: int) -> None:
        """Copies the steps from `start` up to `end` to the device, unless that is the CPU."""
        if self.ring is self._cpu_ring:
            return
        capacity = len(self.rows)
        steps = torch.arange(max(0, start, end - capacity), end) % capacity
        self.ring[steps.to(self._device)] = self._cpu_ring[steps].to(self._device)

    def sample(self, steps: int, updates: int, size: int) -> Sequence[Tensor]:
        """Returns each update's indices for `batch`, given that `steps` steps have been written."""
        stored = min(steps, len(self.rows)) * self._num_envs
        picks = self._pick(self._draws.take(updates * size), stored)
        if self._without_replay:
            latest = (steps * self._num_envs - 1 - np.arange(size)) % stored
            picks[self._without_replay] = np.tile(latest, updates)
        indices = self._flat_indices(picks)
        if updates == 1:
            return [torch.from_numpy(indices.ravel()).to(self._device)]
        by_update = indices.reshape(self._num_learners, updates, size).swapaxes(0, 1)
        return torch.from_numpy(by_update.reshape(updates, -1)).to(self._device).unbind()

    def batch(self, indices: Tensor) -> Tensor:
        """Returns a copy of these transitions, shaped (learners, transitions, columns)."""
        return self._flat.index_select(0, indices).view(self._num_learners, -1, self._flat.shape[1])

    def _pick(self, draws: Array, stored: int) -> Array:
        """Turns uniform draws into places among each learner's `stored` transitions."""
        return (draws * stored).astype(np.int64)

    def _flat_indices(self, picks: Array) -> Array:
        """Turns places among a learner's own transitions into places among everyone's."""
        if self._num_envs == 1:  # This case needs no division, which is slow.
            return np.asarray(picks * self._num_learners + self._first_envs)
        step, env = np.divmod(picks, self._num_envs)
        return np.asarray(step * (self._num_learners * self._num_envs) + env + self._first_envs)


class PrioritisedBuffer(ReplayBuffer):
    """Samples transitions in proportion to a power of their last error, as Schaul et al. do.

    All the batches of a burst are drawn at once, by the priorities at its start.
    """

    def __init__(
        self, learners: Learners, num_envs: int, capacity: int, width: int, device: torch.device
    ) -> None:
        super().__init__(learners, num_envs, capacity, width, device)
        self.priorities = torch.zeros(self.ring.shape[:2], device=device)  # 0 marks a new row.
        self._as_sampled = torch.ones_like(self.priorities)
        self.correction = torch.ones((), device=device)  # The exponent β of the weights.

    def state_dict(self) -> dict[str, np.ndarray | Tensor]:
        return super().state_dict() | {"priorities": self.priorities}

    def forget(self, start: int, end: int) -> None:
        """Marks these steps as new, so that they get their learner's highest priority."""
        self.priorities[torch.arange(start, end, device=self._device) % len(self.rows)] = 0

    def weights(self, indices: Tensor) -> Tensor:
        """Returns a batch's importance-sampling weights, of which each learner's largest is 1."""
        sampled = self._as_sampled.view(-1).index_select(0, indices).view(self._num_learners, -1, 1)
        return (sampled.amin(1, keepdim=True) / sampled).pow(self.correction)

    def reprioritise(self, indices: Tensor, td_errors: Tensor) -> None:
        """Sets the priority of each of these transitions from its new error."""
        priorities = (td_errors.view(-1).abs() + _MIN_ERROR).pow(_PRIORITY_EXPONENT)
        self.priorities.view(-1).index_copy_(0, indices, priorities)

    def _pick(self, draws: Array, stored: int) -> Array:
        steps = stored // self._num_envs
        known = self.priorities[:steps].view(steps, self._num_learners, -1)
        highest = known.amax((0, 2), keepdim=True)
        priority_if_new = torch.where(highest > 0, highest, 1.0)
        known.copy_(torch.where(known > 0, known, priority_if_new))
        self._as_sampled.copy_(self.priorities)
        by_learner = known.transpose(0, 1).flatten(1).cpu()
        totals = by_learner.cumsum(1, dtype=torch.float64)
        picks = torch.searchsorted(totals, torch.from_numpy(draws) * totals[:, -1:])
        return picks.numpy()
