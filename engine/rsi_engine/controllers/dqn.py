"""`--controller dqn`: frozen weights, which give one operator's Q-value from its features."""

import math
from collections.abc import Collection
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from rsi_engine.controllers.features import FEATURES, Experience
from rsi_engine.core.randomness import stream
from rsi_engine.core.state import State
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import read_text

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.json")
_MOST_BYTES = 2_000_000
_EXPLORATION = 0.05


class Weights(Struct, frozen=True):
    design: str
    features: tuple[str, ...]
    layers: list[tuple[list[list[float]], list[float]]]
    """Of a ReLU network: weights as (in, out), and biases."""


def read_weights(path: Path) -> Weights:
    try:
        weights = msgspec.json.decode(read_text(path, _MOST_BYTES), type=Weights)
        if weights.features != FEATURES:
            raise ValueError("they are for other features")
        [value] = _values(_arrays(weights), np.ones((1, len(FEATURES))))
        if not (weights.layers and math.isfinite(value)):
            raise ValueError("they give no number")
    except (msgspec.MsgspecError, ValueError, IndexError) as error:
        raise UsageError(
            f"{path} does not hold a controller's weights: {str(error)[:200]}. "
            "`rsi-tui lab controller --train` makes some."
        ) from None
    return weights


class DQNController:
    """An `Adviser`. With no weights, it takes any operator for a stint, as training needs."""

    def __init__(self, weights: Weights | None, experience: Experience) -> None:
        self._layers, self._experience = _arrays(weights) if weights else None, experience

    def __call__(self, state: State, operators: Collection[str]) -> dict[str, float]:
        seen, values = self._experience.seen, dict.fromkeys(operators, 0.0)
        if self._layers:
            rows = np.array([seen.get(name, seen[""]) for name in operators])
            values = dict(zip(operators, _values(self._layers, rows), strict=True))
        # Features are those of the stint's start, and so is this stream: one choice lasts for it.
        rng = stream(state, "stint", self._experience.number)
        if rng.random() < _EXPLORATION or not self._layers:
            values[rng.choice(sorted(operators))] = math.inf
        return values


def _arrays(weights: Weights) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(np.array(matrix), np.array(biases)) for matrix, biases in weights.layers]


def _values(layers: list[tuple[np.ndarray, np.ndarray]], rows: np.ndarray) -> list[float]:
    for depth, (matrix, biases) in enumerate(layers):
        rows = (np.maximum(rows, 0) if depth else rows) @ matrix + biases
    # Rounded, so that operators that look alike tie exactly.
    return [round(value, 6) for value in rows[:, 0].tolist()]
