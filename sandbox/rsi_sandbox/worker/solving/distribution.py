"""Implements active CMA-ES, after Hansen's tutorial (arXiv 1604.00772), for `solve` and `tune`.

It lives here because a worker may import only NumPy. The caller draws the random numbers, ranks the
samples and decides when to stop.
"""

import math

import numpy as np

_REPAIRED_VARIANCE = 1e-8


class Rates:
    """Holds the tutorial's weights and learning rates for a count of numbers and of samples."""

    def __init__(self, size: int, population: int) -> None:
        weights = math.log((population + 1) / 2) - np.log(np.arange(1, population + 1))
        good = weights[weights > 0]
        bad = weights[weights <= 0]
        mu = float(good.sum() ** 2 / (good**2).sum())
        mu_bad = bad.sum() ** 2 / (bad**2).sum()
        c1 = 2 / ((size + 1.3) ** 2 + mu)
        cmu = min(1 - c1, 2 * (mu - 2 + 1 / mu) / ((size + 2) ** 2 + mu))
        bad_total = min(1 + c1 / cmu, 1 + 2 * mu_bad / (mu + 2), (1 - c1 - cmu) / (size * cmu))

        self.weights = np.concatenate([good / good.sum(), -bad_total * bad / bad.sum()])
        self.effective_samples = mu
        self.rank_one = c1
        self.rank_mu = cmu
        self.sigma_path = (mu + 2) / (size + mu + 5)
        self.covariance_path = (4 + mu / size) / (size + 4 + 2 * mu / size)
        self.damping = 1 + 2 * max(0.0, math.sqrt((mu - 1) / (size + 1)) - 1) + self.sigma_path


class Distribution:
    """Is a normal distribution that moves towards its best samples: `sample`, then `update`."""

    def __init__(
        self, mean: np.ndarray, sigma: float, covariance: np.ndarray, population: int
    ) -> None:
        self.mean = mean
        self.sigma = sigma
        self.covariance = covariance
        self.sigma_path = np.zeros(len(mean))
        self.covariance_path = np.zeros(len(mean))
        self.generation = 0
        self.population = population
        self.rates = Rates(len(mean), population)

    def sample(self, normals: np.ndarray) -> np.ndarray:
        """Turns each row of standard normal numbers into a point."""
        self._axes, variances = self._decompose()
        self._normals = normals
        self._steps = (normals * np.sqrt(variances)) @ self._axes.T
        return np.asarray(self.mean + self.sigma * self._steps)

    def update(self, best_first: np.ndarray) -> None:
        """Learns from the last samples, given their indices in order of merit."""
        self.generation += 1
        normals = self._normals[best_first]
        steps = self._steps[best_first]
        good = self.rates.weights.clip(0)
        mean_step = good @ steps
        self.mean = self.mean + self.sigma * mean_step

        whitened_step = self._axes @ (good @ normals)
        self.sigma_path = self._extended(self.sigma_path, whitened_step, self.rates.sigma_path)
        path_ratio = float(np.linalg.norm(self.sigma_path)) / self._expected_length()
        self._update_covariance(normals, steps, mean_step, is_stalled=self._is_stalled(path_ratio))
        self.sigma *= self._growth(self.rates.sigma_path / self.rates.damping * (path_ratio - 1))

    def _update_covariance(
        self, normals: np.ndarray, steps: np.ndarray, mean_step: np.ndarray, *, is_stalled: bool
    ) -> None:
        rates = self.rates
        kept = 1 - rates.rank_one - rates.rank_mu * rates.weights.sum()
        if is_stalled:
            mean_step = np.zeros_like(mean_step)
            kept += rates.rank_one * rates.covariance_path * (2 - rates.covariance_path)
        self.covariance_path = self._extended(
            self.covariance_path, mean_step, rates.covariance_path
        )
        # A bad sample counts by its direction alone, or a long one could make a variance negative.
        normalised = rates.weights * len(self.mean) / (normals**2).sum(1)
        weights = np.where(rates.weights > 0, rates.weights, normalised)
        self.covariance = (
            kept * self.covariance
            + rates.rank_one * np.outer(self.covariance_path, self.covariance_path)
            + rates.rank_mu * ((steps.T * weights) @ steps)
        )

    def _extended(self, path: np.ndarray, step: np.ndarray, rate: float) -> np.ndarray:
        weight = math.sqrt(rate * (2 - rate) * self.rates.effective_samples)
        return np.asarray((1 - rate) * path + weight * step)

    def _decompose(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the covariance's axes and variances, after repairing any that is not positive."""
        variances, axes = np.linalg.eigh((self.covariance + self.covariance.T) / 2)
        variances = np.where(variances > 0, variances, _REPAIRED_VARIANCE)
        self.covariance = (axes * variances) @ axes.T
        return axes, variances

    def _expected_length(self) -> float:
        """Approximates the mean length of a standard normal vector."""
        size = len(self.mean)
        return math.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))

    def _is_stalled(self, path_ratio: float) -> bool:
        """Says whether sigma is far too small, so that the covariance should wait for it."""
        settled = math.sqrt(1 - (1 - self.rates.sigma_path) ** (2 * (self.generation + 1)))
        return path_ratio / settled >= 1.4 + 2 / (len(self.mean) + 1)

    def _growth(self, exponent: float) -> float:
        return math.exp(exponent)
