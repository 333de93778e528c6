"""Checks the CMA-ES that `solve` and `tune` share."""

import numpy as np
import pytest

from rsi_sandbox.worker.solving.distribution import Distribution


def test_it_takes_the_same_steps_as_the_cmaes_library():
    """The expected numbers are from cmaes 0.13. Sigma starts far too small, so the path stalls."""
    distribution = Distribution(np.zeros(3), 0.01, np.eye(3), population=8)
    rng = np.random.default_rng(0)
    for _ in range(12):
        points = distribution.sample(rng.normal(size=(8, 3)))
        distribution.update(np.argsort(((points - [1, 2, 3]) ** 2).sum(1)))
    expected = [-0.090648, 0.5529795, 1.5235416, 0.8239596]
    assert [*distribution.mean, distribution.sigma] == pytest.approx(expected, abs=1e-6)


def test_a_negative_variance_is_repaired():
    distribution = Distribution(np.zeros(2), 1.0, np.diag([1.0, -0.5]), population=8)
    points = distribution.sample(np.ones((8, 2)))
    assert np.abs(points[0]) == pytest.approx([1, 1e-4])
    assert np.linalg.eigvalsh(distribution.covariance).min() > 0
