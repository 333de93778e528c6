"""CMA-ES, with a state that fits in an event. This module is the only user of `cmaes`."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from cmaes import CMA
from numpy.typing import NDArray

from rsi_engine.operators.tune.chain import CMAConfig

Vector = NDArray[np.float64]
_LARGEST = 10.0
_HASTE, _NOISY_HASTE, _FASTEST_RATE = 8, 3, 0.15
"""With no floor, the covariance learns up to this much faster than usual."""


class Optimiser:
    def __init__(self, mean: Vector, steps: Vector, config: CMAConfig, seed: int) -> None:
        self._size, self._config, self._rng = len(mean), config, np.random.default_rng(seed)
        if self._size == 1:  # It needs two dimensions; a spare one does no harm.
            mean, steps = np.append(mean, 0.0), np.repeat(steps, 2)
        wanted = round(config.population * (4 + int(3 * np.log(len(mean)))))
        population = wanted + -wanted % (2 * config.groups)  # Whole mirrored pairs.
        cma = self._cma = CMA(mean, 1.0, cov=np.diag(steps**2), population_size=population)
        if not config.floor:
            haste = min(
                _HASTE if config.seeds == 1 else _NOISY_HASTE,
                max(1.0, _FASTEST_RATE / (cma._c1 + cma._cmu)),
            )
            cma._c1, cma._cmu = haste * cma._c1, haste * cma._cmu
        self._points = np.empty((0, len(mean)))

    @property
    def mean(self) -> Vector:
        return np.array(self._cma.mean[: self._size])

    def ask(self) -> Vector:
        """A point in each row. Drawn together, since `cmaes` draws each at the cost of all."""
        cma = self._cma
        axes, lengths = cma._eigen_decomposition()
        draws = self._rng.normal(size=(cma.population_size, cma.dim))
        if self._config.mirrored:
            draws[1::2] = -draws[::2]
        self._points = cma.mean + cma._sigma * (draws * lengths) @ axes.T
        return np.asarray(self._points[:, : self._size])

    def tell(self, fitnesses: Sequence[float]) -> None:
        cma, losses = self._cma, [min(-fitness, 1e300) for fitness in fitnesses]
        cma.tell(list(zip(self._points, losses, strict=True)))
        # Steps in proportion to the mean make both grow without end, where only ratios count.
        if self._config.floor and (excess := np.sqrt(np.mean(self.mean**2)) / _LARGEST) > 1:
            cma._mean, cma._sigma = cma._mean / excess, cma._sigma / excess
        least = (
            self._config.floor_at(cma._g) * np.linalg.norm(self.mean) / np.sqrt(np.trace(cma._C))
        )
        cma._sigma = max(cma._sigma, float(least))

    def covariance(self) -> Vector:
        return np.asarray(self._cma._sigma**2 * self._cma._C[: self._size, : self._size])

    def dump(self) -> bytes:
        cma = self._cma
        upper = cma._C[np.triu_indices(cma.dim)]
        parts = ([cma._sigma, cma._g], cma.mean, cma._pc, cma._p_sigma, upper)
        return np.concatenate(parts).astype("<f8").tobytes()

    @classmethod
    def load(cls, data: bytes, size: int, config: CMAConfig, seed: int) -> Self:
        optimiser = cls(np.zeros(size), np.ones(size), config, seed)
        cma, numbers = optimiser._cma, np.frombuffer(data, "<f8").copy()
        cma._sigma, cma._g = float(numbers[0]), int(numbers[1])
        cma._mean, cma._pc, cma._p_sigma = numbers[2 : 2 + 3 * cma.dim].reshape(3, -1)
        rows, columns = np.triu_indices(cma.dim)
        cma._C[rows, columns] = cma._C[columns, rows] = numbers[2 + 3 * cma.dim :]
        return optimiser
