"""Inputs, and the answers that a plain float64 search gives."""

import numpy as np


def make_inputs(seed, queries, points, dimension, shift=0.0):
    rng = np.random.default_rng(seed)
    return [
        (rng.standard_normal((count, dimension)) + shift).astype(np.float32)
        for count in (queries, points)
    ]


def _distances(queries, points):
    points = points.astype(np.float64)
    return [np.sqrt(np.square(points - query).sum(axis=1)) for query in queries]


def nearest(queries, points, k):
    return np.array([np.argsort(row, kind="stable")[:k] for row in _distances(queries, points)])


def within(queries, points, radius):
    return np.array([np.count_nonzero(row <= radius) for row in _distances(queries, points)])


def typical_radius(queries, points, k):
    """One within which a query has about k points."""
    return float(np.quantile(_distances(queries, points), k / len(points)))


def is_exact(answer, truth):
    return isinstance(answer, np.ndarray) and np.array_equal(answer, truth)
