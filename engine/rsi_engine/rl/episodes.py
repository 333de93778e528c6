"""Endless play for a stack of learners: resets, time limits, recent returns, and exact resume."""

from collections.abc import Sequence

import numpy as np

from rsi_engine.rl.envs import Array, World, started
from rsi_engine.rl.randomness import Purpose, episode_seed


class Episodes:
    """Each learner has `lanes` environments. An environment cannot be saved, so its actions are."""

    def __init__(self, world: World, seeds: Sequence[int], lanes: int, window: int) -> None:
        count = len(seeds) * lanes
        self._world, self._seeds, self._lanes = world, seeds, lanes
        self._clock = np.zeros(1, np.int64)
        self._numbers, self._began = np.zeros(count, np.int64), np.zeros(count, np.int64)
        self._actions = np.zeros((world.max_steps, count), np.int32)
        self._returns = np.zeros(count)
        self._recent = np.full((len(seeds), window), np.nan)
        self._finished = np.zeros(len(seeds), np.int64)
        self.restore()

    def arrays(self) -> dict[str, Array]:
        names = ("_clock", "_numbers", "_began", "_actions", "_returns", "_recent", "_finished")
        return {f"episodes{name}": getattr(self, name) for name in names}

    def restore(self) -> None:
        """Plays each unfinished episode again, up to where `arrays` say it is."""
        places = np.arange(len(self._numbers))
        self._envs = started(self._world, [self._seed(place) for place in places.tolist()])
        self.observations = self._envs.observations
        lengths = self._clock - self._began
        for step in range(lengths.max()):
            self._envs.step(
                self._actions[(self._began + step) % len(self._actions), places], step < lengths
            )

    def step(self, actions: Array, following: Array) -> tuple[Array, Array]:
        """Rewards, and which ended for good. `following` gets what was seen before any reset."""
        limit, clock = len(self._actions), int(self._clock[0]) + 1
        self._actions[(clock - 1) % limit], self._clock[0] = actions, clock
        rewards, terminated, truncated = self._envs.step(actions)
        following[:] = self.observations
        self._returns += rewards
        for place in (
            (terminated | truncated | (self._began == clock - limit)).nonzero()[0].tolist()
        ):
            learner = place // self._lanes
            self._recent[learner, self._finished[learner] % self._recent.shape[1]] = self._returns[
                place
            ]
            self._finished[learner] += 1
            self._numbers[place] += 1
            self._began[place], self._returns[place] = clock, 0.0
            self._envs.reset(place, self._seed(place))
        return rewards, terminated

    def recent_means(self) -> Array:
        """NaN for a learner that has finished no episode."""
        counts = np.minimum(self._finished, self._recent.shape[1])
        return np.where(counts > 0, np.nansum(self._recent, axis=1) / np.maximum(counts, 1), np.nan)

    def _seed(self, place: int) -> int:
        learner, lane = divmod(place, self._lanes)
        return episode_seed(self._seeds[learner], Purpose.EPISODES, lane, int(self._numbers[place]))
