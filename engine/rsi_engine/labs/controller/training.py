"""From the stints of many searches to one set of weights for each design of state and reward."""

import asyncio
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rsi_engine.controllers.dqn import Weights
from rsi_engine.controllers.features import FEATURES, HISTORY_FEATURES, FeatureTracker
from rsi_engine.labs.controller.simulation import SimulationResult
from rsi_engine.operators.registry import FREE_OPERATORS, OPERATORS
from rsi_engine.rl.envs import Array
from rsi_engine.rl.offline_dqn import Lesson, fit
from rsi_engine.rl.session import Session
from rsi_engine.storage.reader import open_reader
from rsi_engine.storage.run_folder import RunFolder

_REWARDS: dict[str, Callable[[Array], Array]] = {
    "gain": lambda gains: 3 * gains,
    "root of gain": np.sqrt,
    "any gain": lambda gains: (gains > 0) / 2,
}
_STATES = {"all": FEATURES, "no history": [n for n in FEATURES if n not in HISTORY_FEATURES]}
_DESIGNS = [
    *((reward, "all", 0.7) for reward in _REWARDS),
    ("root of gain", "all", 0.0),
    ("root of gain", "no history", 0.7),
]
_MOST_CHOICES = len(OPERATORS)


def transitions(played: SimulationResult) -> list[list[float]]:
    """Rows of: the gain, whether the run went on, the choice's features, and the next choices'."""
    rows, after = [], [*(stint.features for stint in played.intervals[1:]), played.last_features]
    names = sorted({*FREE_OPERATORS, *played.last_features} - {""})
    for stint, following in zip(played.intervals, after, strict=False):
        padded = itertools.islice(itertools.cycle(names), _MOST_CHOICES)
        offered = [value for name in padded for value in following.get(name, following[""])]
        for name, gain in stint.gains.items():
            taken = stint.features.get(name, stint.features[""])
            rows.append([gain, float(following is not played.last_features), *taken, *offered])
    return rows


def stored(path: str) -> SimulationResult:
    experience = FeatureTracker(keeps_intervals=True)

    async def replay() -> None:
        async with open_reader(RunFolder(Path(path))) as reader:
            await reader.catch_up(experience.tell)

    asyncio.run(replay())
    return SimulationResult([], list(experience.intervals), experience.features)


def train(session: Session, rows: Iterable[list[float]]) -> list[Weights]:
    table = np.array(list(rows))
    gains, goes_on, taken, offered = np.split(table, [1, 2, 2 + len(FEATURES)], 1)
    lessons = [
        Lesson(
            _REWARDS[reward](gains[:, 0]), gamma * goes_on[:, 0], np.isin(FEATURES, _STATES[state])
        )
        for reward, state, gamma in _DESIGNS
    ]
    fitted = fit(taken, offered.reshape(len(table), _MOST_CHOICES, -1), lessons, session.device)
    return [
        Weights(
            f"{reward}, {state}, γ {gamma:g}",
            FEATURES,
            [(_short(matrix), _short(biases)) for matrix, biases in layers],
        )
        for (reward, state, gamma), layers in zip(_DESIGNS, fitted, strict=True)
    ]


def _short(array: Array) -> Any:
    return array.astype(float).round(4).tolist()
