"""Runs CMA-ES for `solve`, one evaluation at a time, and decides when a run is over."""

import math
from typing import Any

import numpy as np

from rsi_sandbox.worker.solving.base import Objective, Optimiser, spreads
from rsi_sandbox.worker.solving.distribution import Distribution
from rsi_sandbox.worker.solving.layout import Layout

_MIN_GENERATIONS = 60
_MAX_GENERATIONS = 3000
_MAX_FAILED_GENERATIONS = 25
_HOPELESS = 30
"""A run gives up if its gap to the record is this many times the spread of its samples' scores."""


class _CappedDistribution(Distribution):
    """Lets sigma grow by at most e in a generation, in place of the tutorial's safeguards."""

    def _growth(self, exponent: float) -> float:
        return math.exp(min(exponent, 1.0))

    def _is_stalled(self, path_ratio: float) -> bool:
        return False

    def _decompose(self) -> tuple[np.ndarray, np.ndarray]:
        variances, axes = np.linalg.eigh(self.covariance)
        return axes, np.abs(variances)

    def _expected_length(self) -> float:
        size = len(self.mean)
        return math.sqrt(size) * (1 - 1 / (4 * size))


class CMA(Optimiser):
    """Samples around the function's result, at first by `step_size` times a column's spread."""

    saved = ("_sizes", "_seed", "_failed", "_fitnesses", "_tried")

    def __init__(
        self,
        layout: Layout,
        fitness: float,
        rng: np.random.Generator,
        *,
        population: float,
        step_size: float,
    ) -> None:
        """`population` is a multiple of the count of numbers."""
        super().__init__(layout)
        size = len(layout.start)
        samples = int(min(max(population * size, 12), 400))
        self._record = fitness
        self._sizes = spreads(layout)
        mean = layout.start / self._sizes
        self._distribution = _CappedDistribution(mean, step_size, np.eye(size), samples)
        self._failed = 0
        # A generation may take several bursts, each of which draws its points again from the seed.
        self._seed = int(rng.integers(2**62))
        self._points: np.ndarray | None = None
        self._fitnesses = np.zeros(samples)
        self._tried = 0

    def step(self, objective: Objective) -> None:
        if self._points is None:
            self._points = self._sample()
        point = self._points[self._tried]
        fitness = objective(point)
        self.note(point, fitness)
        self._fitnesses[self._tried] = fitness
        self._tried += 1
        if self._tried == len(self._points):
            self._end_generation()
            self._points = None
            self._tried = 0

    def _sample(self) -> np.ndarray:
        rng = np.random.default_rng([self._seed, self._distribution.generation])
        normals = rng.normal(size=(self._distribution.population, len(self._sizes)))
        return np.asarray(self._distribution.sample(normals) * self._sizes)

    def _end_generation(self) -> None:
        distribution = self._distribution
        best_first = np.argsort(-self._fitnesses)
        top = float(self._fitnesses[best_first[0]])
        middle = float(self._fitnesses[best_first[len(best_first) // 2]])
        if middle == -math.inf:  # Most samples failed, so their order says little.
            distribution.generation += 1
            distribution.sigma *= 0.8
            self._failed += 1
            self.is_done = self._failed >= _MAX_FAILED_GENERATIONS
            return
        distribution.update(best_first)

        spread = top - middle
        has_converged = spread <= 1e-11 * abs(top) or not 1e-14 < distribution.sigma < 1e6
        gap = self._record - self.best_fitness
        is_hopeless = distribution.generation > _MIN_GENERATIONS and gap > _HOPELESS * spread
        self.is_done = has_converged or is_hopeless or distribution.generation >= _MAX_GENERATIONS

    def _state(self) -> dict[str, Any]:
        distribution = self._distribution
        return super()._state() | {
            "_mean": distribution.mean,
            "_sigma": distribution.sigma,
            "_covariance": distribution.covariance,
            "_paths": np.array([distribution.sigma_path, distribution.covariance_path]),
            "_generation": distribution.generation,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        distribution = self._distribution
        distribution.mean = state.pop("_mean")
        distribution.sigma = state.pop("_sigma")
        distribution.covariance = state.pop("_covariance")
        distribution.sigma_path, distribution.covariance_path = state.pop("_paths")
        distribution.generation = state.pop("_generation")
        super()._restore(state)
