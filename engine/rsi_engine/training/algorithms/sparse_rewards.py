"""Notices when rewards are only a cost of acting, and gives noise that explores further."""

import math

import numpy as np

from rsi_engine.training.environments.vector_envs import Array

_UNEXPLAINED_SHARE = 1e-6
_MIN_ROWS_PER_TERM = 4
_CORRELATION = 0.95


def is_only_cost(actions: Array, rewards: Array) -> bool:
    """Says whether the sizes of the actions, as clipped to ±1, account for all of the rewards.

    Such rewards teach only to stand still. Whatever the task pays for has yet to be found.
    """
    targets = rewards.ravel()
    sizes = np.abs(actions.reshape(len(targets), -1)).clip(max=1).astype(float)
    terms = np.column_stack([np.ones(len(targets)), sizes, sizes**2])
    if len(targets) < _MIN_ROWS_PER_TERM * terms.shape[1]:
        return False
    if not np.isfinite(targets).all() or targets.max() > 0:  # A bonus for staying up is no cost.
        return False
    weights = np.linalg.lstsq(terms, targets)[0]
    unexplained = np.var(targets - terms @ weights)
    return bool(unexplained <= _UNEXPLAINED_SHARE * targets.var() or np.ptp(targets) == 0)


def hold_over_time(noise: Array) -> None:
    """Makes normal noise, with a row for each step, drift slowly and keep its spread.

    Noise that is drawn anew at each step cancels out, and never finds what takes a long push.
    """
    fresh = math.sqrt(1 - _CORRELATION**2)
    for step in range(1, len(noise)):
        noise[step] = _CORRELATION * noise[step - 1] + fresh * noise[step]
