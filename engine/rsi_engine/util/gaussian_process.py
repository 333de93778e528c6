"""Fits a Gaussian process to points whose coordinates are positions on a line, or categories."""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.linalg.lapack import dpotri
from scipy.optimize import minimize

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Each of these pairs is a log-normal prior: its median, and the deviation of its logarithm.
_LENGTH = (0.45, 0.75)  # This median grows with the root of the number of coordinates.
_VARIANCE = (2.0, 1.0)
_NOISE = (0.05, 1.5)
_OFFSET_VARIANCE = 1.0
_JITTER = 1e-6
_CATEGORY_GAP = 0.5  # The squared distance between two categories.
_STRETCH = 4  # Gaps below the median gap over this are stretched no further.
_MAX_STEPS = 20
_MAX_FITTED = 120  # The kernel is fitted to so many points, since that takes a cubic time.


def standardised(fitnesses: Array) -> Array:
    """Stretches the gaps among the best fitnesses, and shrinks those among the worst.

    A run that diverged then does not sway a model. The result has mean 0 and deviation 1.
    """
    bounded = fitnesses.clip(-1e300, 1e300)
    gaps = bounded.max() - bounded
    if not gaps.any():
        return np.zeros(len(gaps))
    usual_gap = np.median(gaps[gaps > 0])
    values = -np.log(gaps + max(usual_gap / _STRETCH, 1e-300))
    return np.asarray((values - values.mean()) / (values.std() or 1.0))


class GaussianProcess:
    """Has a Matérn 5/2 kernel, with a length for each coordinate. Values should be standardised.

    `logs` holds the logarithms of those lengths, of the kernel's variance and of the noise's.
    """

    def __init__(self, points: Array, values: Array, is_category: Mask, logs: Array) -> None:
        self._points = points
        self._values = values
        self._is_category = is_category
        self._logs = logs
        noise = (math.exp(logs[-1]) + _JITTER) * np.eye(len(points))
        self._factor = cholesky(self._covariance(points) + noise, lower=True, check_finite=False)
        self._weights = cho_solve((self._factor, True), values, check_finite=False)

    @classmethod
    def fit(cls, points: Array, values: Array, is_category: Mask) -> Self:
        """Finds the most probable lengths and variances."""
        size = points.shape[1]
        medians, spreads = np.array([*[_LENGTH] * size, _VARIANCE, _NOISE]).T
        medians[:size] *= math.sqrt(size)
        means = np.log(medians)
        rows = np.unique(np.linspace(0, len(points) - 1, _MAX_FITTED).round().astype(int))
        gaps = points[rows, None, :] - points[None, rows, :]
        squares = np.where(is_category, _CATEGORY_GAP * (gaps != 0), gaps**2).reshape(-1, size)

        def misfit(logs: Array) -> tuple[float, Array]:
            value, gradient = _negative_log_likelihood(logs, squares, values[rows])
            z = (logs - means) / spreads
            return value + 0.5 * float(z @ z), gradient + z / spreads

        bounds = list(zip(means - 4 * spreads, means + 4 * spreads, strict=True))
        options = {"maxfun": _MAX_STEPS, "maxiter": _MAX_STEPS, "ftol": 1e-4}
        found = minimize(misfit, means, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return cls(points, values, is_category, found.x)

    @property
    def noise(self) -> float:
        """Returns the standard deviation of what the kernel does not explain."""
        return math.exp(self._logs[-1] / 2)

    def given(self, points: Array, values: Array) -> Self:
        """Returns the process with the same kernel, once it has seen these points too."""
        every = np.vstack([self._points, points])
        return type(self)(every, np.append(self._values, values), self._is_category, self._logs)

    def mean(self, points: Array) -> Array:
        """Returns the expected value at each point."""
        return np.asarray(self._covariance(points) @ self._weights)

    def predict(self, points: Array) -> tuple[Array, Array]:
        """Returns the mean and the standard deviation at each point, without the noise."""
        cross = self._covariance(points)
        solved = solve_triangular(self._factor, cross.T, lower=True, check_finite=False)
        variances = math.exp(self._logs[-2]) + _OFFSET_VARIANCE - (solved**2).sum(0)
        return cross @ self._weights, np.sqrt(np.maximum(variances, 1e-12))

    def _covariance(self, points: Array) -> Array:
        """Returns the covariance of each of these points with each one that has been seen."""
        lengths = np.exp(self._logs[:-2])
        is_line = ~self._is_category
        new = points[:, is_line] / lengths[is_line]
        seen = self._points[:, is_line] / lengths[is_line]
        squares = (new**2).sum(1)[:, None] + (seen**2).sum(1) - 2 * new @ seen.T
        for column in np.flatnonzero(self._is_category):
            differs = points[:, column, None] != self._points[:, column]
            squares += differs * (_CATEGORY_GAP / lengths[column] ** 2)
        distances = np.sqrt(5 * np.maximum(squares, 0))
        shape = (1 + distances + distances**2 / 3) * np.exp(-distances)
        return np.asarray(math.exp(self._logs[-2]) * shape + _OFFSET_VARIANCE)


def _negative_log_likelihood(logs: Array, squares: Array, values: Array) -> tuple[float, Array]:
    """Returns it with its gradient. `squares` has a row of squared gaps for each pair of points."""
    count = len(values)
    inverse_squares = np.exp(-2 * logs[:-2])
    variance, noise = np.exp(logs[-2:])
    distances = np.sqrt(5 * squares @ inverse_squares).reshape(count, count)
    decay = variance * np.exp(-distances)
    kernel = (1 + distances + distances**2 / 3) * decay
    covariance = kernel + _OFFSET_VARIANCE + (noise + _JITTER) * np.eye(count)
    factor = cholesky(covariance, lower=True, check_finite=False)
    weights = cho_solve((factor, True), values, check_finite=False)
    lower, _ = dpotri(factor, lower=True)
    inverse = lower + np.tril(lower, -1).T
    slopes = 0.5 * (inverse - np.outer(weights, weights))  # With respect to each covariance.
    by_length = (slopes * (5 / 3) * (1 + distances) * decay).ravel() @ squares * inverse_squares
    gradient = np.array([*by_length, (slopes * kernel).sum(), noise * np.trace(slopes)])
    return float(0.5 * values @ weights + np.log(np.diag(factor)).sum()), gradient
