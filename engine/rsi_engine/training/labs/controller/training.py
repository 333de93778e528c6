"""Fits the DQN controller to recorded searches, once for each design of reward and features."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from rsi_engine.proposing.operators.registry import OPERATORS
from rsi_engine.search.controllers.dqn import Weights
from rsi_engine.search.controllers.features import FEATURES, KIND_FEATURES, features_of
from rsi_engine.training.algorithms.offline_dqn import Objective, fit
from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.training.labs.controller.trial import TrialResult
from rsi_engine.training.studies.session import Session

_REWARDS: dict[str, Callable[[Array], Array]] = {
    "gain": lambda gains: 3 * gains,
    "root of gain": np.sqrt,
}
_MASKS = {"all": np.ones(len(FEATURES)), "no kinds": ~np.isin(FEATURES, list(KIND_FEATURES))}
_DESIGNS = [  # Each is a reward, a feature mask and a discount.
    ("root of gain", "all", 0.7),
    ("gain", "all", 0.9),
    ("root of gain", "no kinds", 0.7),
]
_MAX_CHOICES = len(OPERATORS)
_EXPLORATION_IN_TRAINING = 0.4


def random_weights(seed: int) -> Weights:
    """Returns random weights to collect data with. They keep to one operator for long spells."""
    column = np.random.default_rng(seed).normal(size=(len(FEATURES), 1))
    return Weights("random", FEATURES, [(column.tolist(), [0.0])], _EXPLORATION_IN_TRAINING)


def transitions(search: TrialResult) -> list[list[float]]:
    """Returns a row for each choice: its gain, not_done, its features, and the next choices'."""
    rows = []
    intervals = search.intervals
    last_obs = search.last_features
    next_observations = [*(interval.features for interval in intervals[1:]), last_obs]
    for interval, next_obs in zip(intervals, next_observations, strict=False):
        operators = sorted(interval.offered or last_obs.keys() - {""})
        # Every row needs the same width. Repeating a choice does not change which is best.
        padded = itertools.islice(itertools.cycle(operators), _MAX_CHOICES)
        offered = [value for name in padded for value in features_of(name, next_obs)]
        not_done = float(next_obs is not last_obs)
        for name, gain in interval.gains.items():
            taken = features_of(name, interval.features)
            rows.append([gain, not_done, *taken, *offered])
    return rows


def fit_designs(session: Session, rows: list[list[float]]) -> list[Weights]:
    """Returns the weights of each design, fitted to rows that `transitions` made."""
    gains, not_done, taken, offered = np.split(np.array(rows), [1, 2, 2 + len(FEATURES)], 1)
    objectives = [
        Objective(_REWARDS[reward](gains[:, 0]), gamma * not_done[:, 0], _MASKS[mask])
        for reward, mask, gamma in _DESIGNS
    ]
    fitted = fit(taken, offered.reshape(len(rows), _MAX_CHOICES, -1), objectives, session.device)
    designs = []
    for (reward, mask, gamma), layers in zip(_DESIGNS, fitted, strict=True):
        rounded = [(_rounded(matrix), _rounded(biases)) for matrix, biases in layers]
        designs.append(Weights(f"{reward}, {mask}, γ {gamma:g}", FEATURES, rounded))
    return designs


def _rounded(array: Array) -> Any:
    return array.astype(float).round(4).tolist()
