"""Adapts CMA-ES to tuning a program's constants, and lets its state be stored in an event."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rsi_engine.tuning.cma_config import CMAConfig
from rsi_sandbox.worker.solving.distribution import Distribution

Vector = NDArray[np.float64]
_MAX_MEAN = 10.0
_MAX_SIGMA = 1e32
# A policy's weights are also scaled together, or they grow until every action is at its bound.
_GAIN_STEP = 0.25
_GAIN_RATE = 0.5  # How fast the mean follows the scale of the better samples.
# Without a step floor, the covariance learns faster than usual, within these limits.
_MAX_SPEEDUP = 8
_MAX_NOISY_SPEEDUP = 3
_MAX_LEARNING_RATE = 0.15


class Optimiser:
    """Maximises a fitness: `ask` for points, then `tell` their fitnesses, and repeat."""

    def __init__(self, mean: Vector, steps: Vector, config: CMAConfig, seed: int) -> None:
        self._size = len(mean)
        self._config = config
        self._rng = np.random.default_rng(seed)
        if self._size == 1:  # The rates are made for two dimensions or more. A spare does no harm.
            mean = np.append(mean, 0.0)
            steps = np.repeat(steps, 2)
        population = config.population_for(self._size)
        self._distribution = Distribution(mean.copy(), 1.0, np.diag(steps**2), population)
        if not config.floor:
            self._speed_up()
        self._weights: list[int] = []
        self._gains = np.zeros(population)

    @property
    def mean(self) -> Vector:
        """Returns the centre of the samples."""
        return np.array(self._distribution.mean[: self._size])

    def covariance(self) -> Vector:
        """Returns the covariance of the samples."""
        shape = self._distribution.covariance[: self._size, : self._size]
        return np.asarray(self._distribution.sigma**2 * shape)

    def ask(self, weights: Sequence[int] = ()) -> Vector:
        """Samples a population, a point in each row. `weights` lists what to scale together."""
        distribution = self._distribution
        normals = self._rng.normal(size=(distribution.population, len(distribution.mean)))
        if self._config.mirrored:
            normals[1::2] = -normals[::2]
        points = distribution.sample(normals)[:, : self._size]
        self._weights = list(weights)
        if self._weights:
            self._gains = self._rng.normal(0, _GAIN_STEP, len(points))
            self._gains[1::2] = -self._gains[::2]
            points[:, self._weights] *= np.exp(self._gains)[:, None]
        return points

    def tell(self, fitnesses: Sequence[float]) -> None:
        """Learns from the fitnesses of the points that `ask` last returned."""
        best_first = np.argsort(-np.array(fitnesses), kind="stable")
        self._distribution.update(best_first)
        if self._weights:
            self._scale_weights(better_half=best_first[: len(best_first) // 2])
        if self._config.limits_mean:
            self._limit_mean()
        self._limit_sigma()

    def dump(self) -> bytes:
        """Returns the state in the form that a run stores."""
        distribution = self._distribution
        parts = (
            [distribution.sigma, distribution.generation],
            distribution.mean,
            distribution.covariance_path,
            distribution.sigma_path,
            distribution.covariance[np.triu_indices(len(distribution.mean))],
        )
        return np.concatenate(parts).astype("<f8").tobytes()

    @classmethod
    def load(cls, data: bytes, size: int, config: CMAConfig, seed: int) -> Self:
        """Goes on from what `dump` returned."""
        optimiser = cls(np.zeros(size), np.ones(size), config, seed)
        distribution = optimiser._distribution
        dimensions = len(distribution.mean)
        numbers = np.frombuffer(data, "<f8").copy()
        scalars, vectors, triangle = np.split(numbers, [2, 2 + 3 * dimensions])
        distribution.sigma = float(scalars[0])
        distribution.generation = int(scalars[1])
        distribution.mean, distribution.covariance_path, distribution.sigma_path = np.split(
            vectors, 3
        )
        rows, columns = np.triu_indices(dimensions)
        distribution.covariance[rows, columns] = triangle
        distribution.covariance[columns, rows] = triangle
        return optimiser

    def _speed_up(self) -> None:
        rates = self._distribution.rates
        limit = _MAX_SPEEDUP if self._config.seeds == 1 else _MAX_NOISY_SPEEDUP
        speedup = min(limit, max(1.0, _MAX_LEARNING_RATE / (rates.rank_one + rates.rank_mu)))
        rates.rank_one *= speedup
        rates.rank_mu *= speedup

    def _scale_weights(self, better_half: NDArray[np.intp]) -> None:
        factor = np.exp(_GAIN_RATE * self._gains[better_half].mean())
        self._distribution.mean[self._weights] *= factor
        self._distribution.sigma *= float(factor ** (len(self._weights) / self._size))

    def _limit_mean(self) -> None:
        """When only the ratios of the weights matter, the mean and the steps grow without end."""
        excess = np.sqrt(np.mean(self.mean**2)) / _MAX_MEAN
        if excess > 1:
            self._distribution.mean /= excess
            self._distribution.sigma /= excess

    def _limit_sigma(self) -> None:
        distribution = self._distribution
        shortest_step = self._config.floor_at(distribution.generation) * np.linalg.norm(self.mean)
        floor = float(shortest_step / np.sqrt(np.trace(distribution.covariance)))
        distribution.sigma = min(max(distribution.sigma, floor), _MAX_SIGMA)
