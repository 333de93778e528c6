"""Random numbers for a stack of learners. Each has its own, whatever its neighbours are."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

_BLOCK = 4096


class Purpose(IntEnum):
    WEIGHTS, CRITIC, ACTIONS, REPLAY, EPISODES, CHECKS = range(6)


def generator(seed: int, purpose: Purpose, *numbers: int) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, *numbers])


def episode_seed(seed: int, purpose: Purpose, lane: int, episode: int) -> int:
    """Above 2**32, so that it is never a search seed or a held-out one."""
    return (((seed + 1 << 8 | purpose) << 16 | lane) << 32) | episode


class Uniforms:
    """Made in blocks from the seed and the block's number, so its whole state is `position`."""

    def __init__(self, seeds: Sequence[int], purpose: Purpose) -> None:
        self._seeds, self._purpose = seeds, purpose
        self.position = np.zeros(1, np.int64)
        self._number, self._block = -1, np.empty((0, 0))

    def take(self, count: int) -> NDArray[np.float64]:
        """`count` for each learner."""
        parts, position = [], int(self.position[0])
        self.position[0] = end = position + count
        while position < end:
            number, first = divmod(position, _BLOCK)
            if number != self._number:
                draws = [
                    generator(seed, self._purpose, number).random(_BLOCK) for seed in self._seeds
                ]
                self._number, self._block = number, np.stack(draws)
            parts.append(self._block[:, first : first + end - position])
            position += parts[-1].shape[1]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
