"""Gives each learner its own random numbers, which do not depend on the learners beside it."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

_BLOCK_SIZE = 4096


class Stream(IntEnum):
    """Names a learner's independent random streams. Seeded results depend on these numbers."""

    WEIGHTS, CRITIC, ACTIONS, REPLAY, EPISODES, EVALUATION = range(6)


def generator(seed: int, stream: Stream, *numbers: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream, *numbers])


def episode_seed(seed: int, stream: Stream, env_index: int, episode: int) -> int:
    """Returns a seed above 2**32, so that it is never a search seed or a held-out one."""
    return (((seed + 1 << 8 | stream) << 16 | env_index) << 32) | episode


class UniformStream:
    """Draws uniform numbers in separately seeded blocks, so that `position` is its whole state."""

    def __init__(self, seeds: Sequence[int], stream: Stream) -> None:
        self._seeds, self._stream = seeds, stream
        self.position = np.zeros(1, np.int64)
        self._block_number, self._block = -1, np.empty((0, 0))

    def take(self, count: int) -> NDArray[np.float64]:
        """Returns the next `count` numbers of each learner, with a row for each learner."""
        parts, position = [], int(self.position[0])
        self.position[0] = end = position + count
        while position < end:
            number, offset = divmod(position, _BLOCK_SIZE)
            if number != self._block_number:
                rngs = [generator(seed, self._stream, number) for seed in self._seeds]
                self._block = np.stack([rng.random(_BLOCK_SIZE) for rng in rngs])
                self._block_number = number
            parts.append(self._block[:, offset : offset + end - position])
            position += parts[-1].shape[1]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
