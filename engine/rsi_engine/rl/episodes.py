"""Plays one episode after another for many learners, with resets, time limits and exact resume."""

from collections.abc import Sequence

import numpy as np

from rsi_engine.rl.envs import Array, EnvSpec
from rsi_engine.rl.randomness import Stream, episode_seed


class EpisodeRunner:
    """Runs `num_envs` environments for each learner, and keeps its last `window` returns."""

    def __init__(self, env: EnvSpec, seeds: Sequence[int], num_envs: int, window: int) -> None:
        count = len(seeds) * num_envs
        self._env, self._seeds, self._num_envs = env, seeds, num_envs
        self._clock = np.zeros(1, np.int64)
        self._episode_numbers, self._began = np.zeros(count, np.int64), np.zeros(count, np.int64)
        self._actions = np.zeros((env.max_steps, count), np.int32)
        self._returns, self._recent = np.zeros(count), np.full((len(seeds), window), np.nan)
        self._finished = np.zeros(len(seeds), np.int64)
        self.restore()

    def state_dict(self) -> dict[str, Array]:
        return {
            "episodes_clock": self._clock,
            "episodes_numbers": self._episode_numbers,
            "episodes_began": self._began,
            "episodes_actions": self._actions,
            "episodes_returns": self._returns,
            "episodes_recent": self._recent,
            "episodes_finished": self._finished,
        }

    def restore(self) -> None:
        """Repeats the actions of each unfinished episode, since an environment cannot be saved."""
        indices, lengths = np.arange(len(self._began)), self._clock - self._began
        self._envs = self._env.start([self._seed(index) for index in indices.tolist()])
        self.obs = self._envs.obs
        for step in range(lengths.max()):
            actions = self._actions[(self._began + step) % len(self._actions), indices]
            self._envs.step(actions, step < lengths)

    def step(self, actions: Array, next_obs: Array) -> tuple[Array, Array]:
        """Returns rewards and terminated, and fills `next_obs` before any environment is reset."""
        limit, clock = len(self._actions), int(self._clock[0]) + 1
        self._actions[(clock - 1) % limit], self._clock[0] = actions, clock
        rewards, terminated, truncated = self._envs.step(actions)
        next_obs[:] = self.obs
        self._returns += rewards
        ended = terminated | truncated | (self._began == clock - limit)
        for index in ended.nonzero()[0].tolist():
            learner, window = index // self._num_envs, self._recent.shape[1]
            self._recent[learner, self._finished[learner] % window] = self._returns[index]
            self._finished[learner] += 1
            self._episode_numbers[index] += 1
            self._began[index], self._returns[index] = clock, 0.0
            self._envs.reset(index, self._seed(index))
        return rewards, terminated

    def mean_returns(self) -> Array:
        """Returns each learner's mean recent return, or NaN if it has finished no episode."""
        counts = np.minimum(self._finished, self._recent.shape[1])
        return np.where(counts > 0, np.nansum(self._recent, axis=1) / np.maximum(counts, 1), np.nan)

    def _seed(self, index: int) -> int:
        (learner, env), episode = divmod(index, self._num_envs), int(self._episode_numbers[index])
        return episode_seed(self._seeds[learner], Stream.EPISODES, env, episode)
