"""Plays one episode after another for many learners, with resets, time limits and exact resume."""

from collections.abc import Sequence

import numpy as np

from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.environments.randomness import Stream
from rsi_engine.training.environments.vector_envs import Array

_MAX_REPEATED_STEPS = 100_000


class EpisodeRunner:
    """Runs `num_envs` environments for each learner, and sums up its last `window` episodes."""

    def __init__(self, env: EnvSpec, seeds: Sequence[int], num_envs: int, window: int) -> None:
        count = len(seeds) * num_envs
        self._env = env
        self._seeds = seeds
        self._num_envs = num_envs
        self._clock = np.zeros(1, np.int64)
        self._episode_numbers = np.zeros(count, np.int64)
        self._began = np.zeros(count, np.int64)  # The clock at the start of each current episode.
        self._returns = np.zeros(count)

        # A resume repeats the actions of unfinished episodes. That is sound only for Gymnasium's
        # own environments, since others may keep state between episodes.
        self._can_repeat = env.is_gymnasiums and env.max_steps <= _MAX_REPEATED_STEPS
        shape = (env.max_steps if self._can_repeat else 1, count)
        self._actions: Array
        if env.is_discrete:
            self._actions = np.zeros(shape, np.int32)
        else:
            self._actions = np.zeros((*shape, env.action_size), np.float32)

        # Each learner's last finished episodes, in a ring.
        self._recent = np.full((len(seeds), window), np.nan)
        self._lengths = np.full_like(self._recent, np.nan)
        self._successes = np.full_like(self._recent, np.nan)
        self._finished = np.zeros(len(seeds), np.int64)
        self._envs = env.start([self._seed(index) for index in range(count)])
        self.obs = self._envs.obs

    def state_dict(self) -> dict[str, Array]:
        """Returns the arrays from which `restore` can rebuild the environments."""
        return {
            "episodes_clock": self._clock,
            "episodes_numbers": self._episode_numbers,
            "episodes_began": self._began,
            "episodes_actions": self._actions,
            "episodes_returns": self._returns,
            "episodes_recent": self._recent,
            "episodes_lengths": self._lengths,
            "episodes_successes": self._successes,
            "episodes_finished": self._finished,
        }

    def restore(self) -> None:
        """Repeats the actions of each unfinished episode, or else starts it again."""
        if not self._can_repeat:
            self._began[:] = self._clock
            self._returns[:] = 0.0
        indices = np.arange(len(self._began))
        lengths = self.lengths()
        for index in indices.tolist():
            self._envs.reset(index, self._seed(index))
        for step in range(lengths.max()):
            actions = self._actions[(self._began + step) % len(self._actions), indices]
            self._envs.step(actions, step < lengths)

    def lengths(self) -> Array:
        """Counts the steps that each environment's current episode has had."""
        return self._clock - self._began

    def step(self, actions: Array, next_obs: Array) -> tuple[Array, Array, Array]:
        """Returns rewards, terminated and ended, and fills `next_obs` before any reset."""
        clock = int(self._clock[0]) + 1
        self._actions[(clock - 1) % len(self._actions)] = actions
        self._clock[0] = clock
        rewards, terminated, truncated = self._envs.step(actions)
        next_obs[:] = self.obs
        self._returns += rewards
        is_out_of_time = self._began == clock - self._env.max_steps
        ended = terminated | truncated | is_out_of_time
        for index in ended.nonzero()[0].tolist():
            self._end_episode(index, clock)
        return rewards, terminated, ended

    def mean_returns(self) -> Array:
        """Returns each learner's mean recent return, or NaN if it has finished no episode."""
        return _known_mean(self._recent)

    def measures(self) -> dict[str, Array]:
        """Returns each learner's mean return, length and success over its recent episodes."""
        return {
            "return while training": self.mean_returns(),
            "episode length": _known_mean(self._lengths),
            "success rate": _known_mean(self._successes),
        }

    def _end_episode(self, index: int, clock: int) -> None:
        learner = index // self._num_envs
        total = self._returns[index]
        success = self._envs.successes[index]
        solved_at = self._env.solved_at
        if np.isnan(success) and solved_at is not None:
            success = total >= solved_at
        place = learner, self._finished[learner] % self._recent.shape[1]
        self._recent[place] = total
        self._successes[place] = success
        self._lengths[place] = clock - self._began[index]
        self._finished[learner] += 1
        self._episode_numbers[index] += 1
        self._began[index] = clock
        self._returns[index] = 0.0
        self._envs.reset(index, self._seed(index))

    def _seed(self, index: int) -> int:
        learner, env = divmod(index, self._num_envs)
        episode = int(self._episode_numbers[index])
        return self._env.episode_seed(self._seeds[learner], Stream.EPISODES, env, episode)


def _known_mean(rows: Array) -> Array:
    """Returns each row's mean without its NaNs. Unlike `np.nanmean`, it never warns."""
    counts = np.isfinite(rows).sum(1)
    return np.where(counts > 0, np.nansum(rows, axis=1) / np.maximum(counts, 1), np.nan)
