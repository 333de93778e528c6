"""Gives each learner its own random numbers, which do not depend on the learners beside it."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

_BLOCK_SIZE = 4096


class Stream(IntEnum):
    """Names a learner's independent random streams. Seeded results depend on these numbers."""

    WEIGHTS = 0
    CRITIC = 1
    ACTIONS = 2
    REPLAY = 3
    EPISODES = 4
    EVALUATION = 5


def generator(seed: int, stream: Stream, *numbers: int) -> np.random.Generator:
    """Returns a new generator, which depends only on the seed, the stream and these numbers."""
    return np.random.default_rng([seed, stream, *numbers])


def episode_seed(seed: int, stream: Stream, env_index: int, episode: int) -> int:
    """Returns a seed above 2**32, so that it is never a search seed or a held-out one."""
    return ((seed + 1) << 56) | (stream << 48) | (env_index << 32) | episode


class UniformStream:
    """Draws uniform numbers in separately seeded blocks, so that `position` is its whole state."""

    def __init__(self, seeds: Sequence[int], stream: Stream) -> None:
        self._seeds = seeds
        self._stream = stream
        self.position = np.zeros(1, np.int64)
        self._block_number = -1
        self._block = np.empty((0, 0))

    def take(self, count: int) -> NDArray[np.float64]:
        """Returns the next `count` numbers of each learner, with a row for each learner."""
        parts = []
        position = int(self.position[0])
        end = position + count
        self.position[0] = end
        while position < end:
            number, offset = divmod(position, _BLOCK_SIZE)
            if number != self._block_number:
                rngs = [generator(seed, self._stream, number) for seed in self._seeds]
                self._block = np.stack([rng.random(_BLOCK_SIZE) for rng in rngs])
                self._block_number = number
            parts.append(self._block[:, offset : offset + end - position])
            position += parts[-1].shape[1]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts, axis=1)
