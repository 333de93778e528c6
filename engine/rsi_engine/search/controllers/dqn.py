"""Defines the `dqn` controller, whose frozen network gives each of `tune`'s moves a Q-value.

It sees the chain's age, progress and noise, the share of its gain that comes from staying alive,
the budget left, and what the rules would do. It is fitted offline, in the controller's lab, to the
rise in a run's best score, and it runs in NumPy.
"""

import math
import random
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from msgspec import Struct

from rsi_engine.proposing.moves import ChainProgress
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.runs.upgrades import has_usable_weights
from rsi_engine.search.controllers.base import MoveChoice
from rsi_engine.search.controllers.features import FEATURES, features_of
from rsi_engine.search.controllers.mix import MixController
from rsi_engine.search.controllers.rules import move_by_rules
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
    margin: float = 0.0
    """This is added to the Q-value of the rules' move, so that small errors overrule nothing."""
    exploration: float = 0.0  # The share of moves that are drawn at random.


class DQNController(MixController):
    """Picks the move with the highest Q-value. Operators are drawn as by `mix`."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._layers = _arrays(weights)
        self._columns = [FEATURES.index(name) for name in weights.features]

    @classmethod
    def weights_to_store(cls, given: Path | None) -> bytes:
        """Returns the user's weights once they are checked, or else the shipped ones."""
        return msgspec.json.encode(read_weights(given or SHIPPED_WEIGHTS))

    @classmethod
    def for_run(cls, folder: RunFolder) -> Self:
        path = folder.controller if has_usable_weights(folder.controller) else SHIPPED_WEIGHTS
        return cls(read_weights(path))

    def next_move(self, chain: ChainProgress, rng: random.Random) -> MoveChoice:
        rows = np.array([features_of(chain, move) for move in chain.offered])
        estimates = q_values(self._layers, rows[:, self._columns])
        values = dict(zip(chain.offered, estimates, strict=True))
        values[move_by_rules(chain)] += self._weights.margin
        if rng.random() < self._weights.exploration:
            return MoveChoice(rng.choice(chain.offered), values)
        return MoveChoice(max(values, key=values.__getitem__), values)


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
    """Runs the network on each row. Values are rounded, so that machines agree on the highest."""
    for depth, (matrix, biases) in enumerate(layers):
        if depth > 0:
            rows = np.maximum(rows, 0)
        rows = rows @ matrix + biases
    return [round(value, 6) for value in rows[:, 0].tolist()]
