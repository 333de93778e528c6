"""Defines the `dqn` controller, whose frozen network gives an operator's Q-value from features."""

import math
import random
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from msgspec import Struct

from rsi_engine.runs.events import Event
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.search.controllers.base import Choice, Controller, choose_highest
from rsi_engine.search.controllers.features import FEATURES, FeatureTracker, features_of
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import read_text

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.json")
_MAX_FILE_BYTES = 2_000_000


class Weights(Struct, frozen=True):
    """Holds a trained ReLU network, as `rsi-tui lab controller --train` saves it."""

    design: str
    features: tuple[str, ...]
    layers: list[tuple[list[list[float]], list[float]]]
    """Each layer's weights, shaped (inputs, outputs), and its biases."""
    exploration: float = 0.05  # The share of intervals for which an operator is drawn at random.


class DQNController(Controller):
    """Picks the operator with the highest Q-value for an interval, or now and then any."""

    def __init__(self, weights: Weights) -> None:
        self._layers = _arrays(weights)
        self._exploration = weights.exploration
        self._columns = [FEATURES.index(name) for name in weights.features]
        self._tracker = FeatureTracker()

    @classmethod
    def weights_to_store(cls, given: Path | None) -> bytes:
        """Returns the user's weights once they are checked, or else the shipped ones."""
        return msgspec.json.encode(read_weights(given or SHIPPED_WEIGHTS))

    @classmethod
    def for_run(cls, folder: RunFolder) -> Self:
        return cls(read_weights(folder.controller))

    def tell(self, event: Event, state: SearchState) -> None:
        self._tracker.tell(event, state)

    def choose(self, state: SearchState, shares: dict[str, float], rng: random.Random) -> Choice:
        rows = np.array([features_of(name, self._tracker.features) for name in shares])
        values = dict(zip(shares, q_values(self._layers, rows[:, self._columns]), strict=True))
        # The features and this generator stay the same for an interval, and so the choice does.
        interval_rng = state.rng("stint", self._tracker.interval_number)
        if interval_rng.random() < self._exploration:
            values[interval_rng.choice(sorted(shares))] = math.inf
        return choose_highest(values, rng)


def read_weights(path: Path) -> Weights:
    """Reads a file of weights and tries them once, or raises `UsageError`."""
    try:
        weights = msgspec.json.decode(read_text(path, _MAX_FILE_BYTES), type=Weights)
        if not set(weights.features) <= set(FEATURES):  # They need not use every feature.
            raise ValueError("they are for other features")
        [value] = q_values(_arrays(weights), np.ones((1, len(weights.features))))
        if not (weights.layers and math.isfinite(value)):
            raise ValueError("they give no number")
    except (msgspec.MsgspecError, ValueError, IndexError) as error:
        cause = f"{path} does not hold a controller's weights: {str(error)[:200]}"
        raise UsageError(f"{cause}. `rsi-tui lab controller --train` makes some.") from None
    return weights


def _arrays(weights: Weights) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(np.array(matrix), np.array(biases)) for matrix, biases in weights.layers]


def q_values(layers: list[tuple[np.ndarray, np.ndarray]], rows: np.ndarray) -> list[float]:
    """Runs the network on each row. Values are rounded, so that alike operators tie exactly."""
    for depth, (matrix, biases) in enumerate(layers):
        if depth > 0:
            rows = np.maximum(rows, 0)
        rows = rows @ matrix + biases
    return [round(value, 6) for value in rows[:, 0].tolist()]
