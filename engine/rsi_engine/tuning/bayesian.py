"""Suggests the next point to try in a hyperparameter search, by Bayesian optimisation.

A Gaussian process is fitted to the ranks of the scores so far. Random steps are taken from the best
points, and the one with the highest expected improvement is suggested.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

Array = NDArray[np.float64]
_STEPS = 400
_STEP_SIZES = (0.25, 0.6, 1.2, 2.5)
_CENTRES = 3  # Steps start from this many of the best points.
_RANDOM_POINTS = 4  # With no more points than this, steps are wide and no model is fitted.
_MAX_POINTS = 150
_LENGTHS = (1.0, 2.0, 4.0, 8.0)
_NOISES = (0.01, 0.1, 0.5)


def suggestions(points: Array, fitnesses: Array, centre: Array | None, seed: int) -> Array:
    """Returns new points, the most promising first. A failure's fitness is minus infinity.

    Steps are taken from `centre` if one is given. A distance of 1 is a large change.
    """
    rng = np.random.default_rng(seed)
    best_first = np.argsort(-fitnesses, kind="stable")[:_MAX_POINTS]
    points = points[best_first]
    fitnesses = fitnesses[best_first]
    ranks = np.minimum(rng.geometric(0.6, _STEPS), min(_CENTRES, len(points)))
    if centre is None:
        centre = points[ranks - 1]
    if len(points) <= _RANDOM_POINTS:
        return centre + _random_steps(rng, points.shape[1], _STEP_SIZES[2:])
    new = centre + _random_steps(rng, points.shape[1], _STEP_SIZES)
    improvements = _expected_improvement(points, _normal_scores(fitnesses), new)
    return new[np.argsort(-improvements)]


def _random_steps(rng: np.random.Generator, size: int, step_sizes: tuple[float, ...]) -> Array:
    """Draws steps that each move a few of the coordinates, and at least one."""
    draws = rng.random((_STEPS, size))
    moves = draws < rng.uniform(0, min(1, 5 / size), (_STEPS, 1))
    moves[np.arange(_STEPS), rng.integers(size, size=_STEPS)] = True
    lengths = rng.choice(step_sizes, (_STEPS, 1))
    return np.asarray(moves * lengths * rng.normal(size=moves.shape))


def _normal_scores(fitnesses: Array) -> Array:
    """Replaces each fitness by its rank's normal quantile, so that no outlier sways the fit."""
    worse = (fitnesses[:, None] > fitnesses).sum(1)
    worse_or_equal = (fitnesses[:, None] >= fitnesses).sum(1)
    ranks = (worse + worse_or_equal) / 2
    return np.asarray(ndtri(ranks / len(fitnesses)))


def _expected_improvement(points: Array, values: Array, new: Array) -> Array:
    def covariance(length: float, noise: float) -> Array:
        return _matern(points, points, length) + noise * np.eye(len(points))

    def misfit(settings: tuple[float, float]) -> float:
        matrix = covariance(*settings)
        return float(values @ np.linalg.solve(matrix, values) + np.linalg.slogdet(matrix)[1])

    length, noise = min(itertools.product(_LENGTHS, _NOISES), key=misfit)
    inverse = np.linalg.inv(covariance(length, noise))
    cross = _matern(new, points, length)
    best = (_matern(points, points, length) @ inverse @ values).max()
    mean = cross @ inverse @ values
    spread = np.sqrt(np.maximum(1 - ((cross @ inverse) * cross).sum(1), 1e-9))
    z = (mean - best) / spread
    density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    return np.asarray(spread * (z * ndtr(z) + density))


def _matern(first: Array, second: Array, length: float) -> Array:
    distances = math.sqrt(5) * np.linalg.norm(first[:, None] - second, axis=2) / length
    return np.asarray((1 + distances + distances**2 / 3) * np.exp(-distances))
