"""Fits the DQN controller to recorded searches, once for each design of reward and features."""

import asyncio
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rsi_engine.controllers.dqn import Weights
from rsi_engine.controllers.features import FEATURES, HISTORY_FEATURES, FeatureTracker
from rsi_engine.labs.controller.simulation import SimulationResult
from rsi_engine.operators.registry import FREE_OPERATORS, OPERATORS
from rsi_engine.rl.envs import Array
from rsi_engine.rl.offline_dqn import Objective, fit
from rsi_engine.rl.session import Session
from rsi_engine.storage.reader import open_reader
from rsi_engine.storage.run_folder import RunFolder

_REWARDS: dict[str, Callable[[Array], Array]] = {
    "gain": lambda gains: 3 * gains,
    "root of gain": np.sqrt,
    "any gain": lambda gains: (gains > 0) / 2,
}
_MASKS = {"all": np.ones(len(FEATURES)), "no history": ~np.isin(FEATURES, list(HISTORY_FEATURES))}
_DESIGNS = [  # Each is a reward, a feature mask and a discount.
    *((reward, "all", 0.7) for reward in _REWARDS),
    ("root of gain", "all", 0.0),
    ("root of gain", "no history", 0.7),
]
_MAX_CHOICES = len(OPERATORS)


def transitions(search: SimulationResult) -> list[list[float]]:
    """Returns a row for each choice: its gain, not_done, its features, and the next choices'."""
    rows, intervals, last_obs = [], search.intervals, search.last_features
    next_observations = [*(interval.features for interval in intervals[1:]), last_obs]
    operators = sorted({*FREE_OPERATORS, *last_obs} - {""})  # "" is an operator with no history.
    padded = list(itertools.islice(itertools.cycle(operators), _MAX_CHOICES))
    for interval, next_obs in zip(intervals, next_observations, strict=False):
        offered = [value for name in padded for value in next_obs.get(name, next_obs[""])]
        for name, gain in interval.gains.items():
            taken = interval.features.get(name, interval.features[""])
            rows.append([gain, float(next_obs is not last_obs), *taken, *offered])
    return rows


def read_stored_run(path: str) -> SimulationResult:
    """Rebuilds a stored run's decision intervals from its events."""
    tracker = FeatureTracker(keeps_intervals=True)

    async def read() -> None:
        async with open_reader(RunFolder(Path(path))) as reader:
            await reader.catch_up(tracker.tell)

    asyncio.run(read())
    return SimulationResult([], list(tracker.intervals), tracker.features)


def fit_designs(session: Session, rows: list[list[float]]) -> list[Weights]:
    """Returns the weights of each design, fitted to rows that `transitions` made."""
    gains, not_done, taken, offered = np.split(np.array(rows), [1, 2, 2 + len(FEATURES)], 1)
    objectives = [
        Objective(_REWARDS[reward](gains[:, 0]), gamma * not_done[:, 0], _MASKS[mask])
        for reward, mask, gamma in _DESIGNS
    ]
    fitted = fit(taken, offered.reshape(len(rows), _MAX_CHOICES, -1), objectives, session.device)
    names = [f"{reward}, {mask}, γ {gamma:g}" for reward, mask, gamma in _DESIGNS]
    return [
        Weights(name, FEATURES, [(_rounded(matrix), _rounded(biases)) for matrix, biases in layers])
        for name, layers in zip(names, fitted, strict=True)
    ]


def _rounded(array: Array) -> Any:
    return array.astype(float).round(4).tolist()
