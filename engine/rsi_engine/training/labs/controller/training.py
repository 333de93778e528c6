"""Fits the DQN controller to recorded searches, once for each design of reward."""

import itertools
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from rsi_engine.proposing.moves import MOVES
from rsi_engine.search.controllers.dqn import Weights
from rsi_engine.search.controllers.features import FEATURES, features_of
from rsi_engine.training.algorithms.offline_dqn import Objective, fit
from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.training.labs.controller.trial import TrialResult
from rsi_engine.training.studies.session import Session

# Each says what it is worth to have this share of the greatest gain on a task.
_VALUES: dict[str, Callable[[Array], Array]] = {
    "gain": lambda share: 3 * share,
    "log regret": lambda share: -np.log10(1.03 - share),
}
# Each is a reward, and a margin.
_DESIGNS = [("gain", 0.02), ("log regret", 0.0), ("log regret", 0.05)]
_DISCOUNT = 0.98
_EXPLORATION = (0.04, 0.1, 0.25)


def exploring_weights(number: int) -> Weights:
    """Returns weights to collect data with. They follow the rules, but for some random moves."""
    exploration = _EXPLORATION[number % len(_EXPLORATION)]
    return Weights("rules", FEATURES[:1], [([[0.0]], [0.0])], margin=1.0, exploration=exploration)


def transitions(search: TrialResult) -> list[list[float]]:
    """Returns a row for each move.

    It holds a number for the task, the lead before and after, whether a move follows, the move's
    features, and those of each move that was offered next.
    """
    rows = []
    task = zlib.crc32(search.task.encode())
    for decision, following in itertools.zip_longest(search.decisions, search.decisions[1:]):
        chain = (following or decision).chain
        # Every row needs the same width. Repeating a move does not change which is best.
        padded = itertools.islice(itertools.cycle(chain.offered), len(MOVES))
        offered = [value for move in padded for value in features_of(chain, move)]
        lead = following.lead if following else search.last_lead
        taken = features_of(decision.chain, decision.move)
        rows.append([task, decision.lead, lead, float(following is not None), *taken, *offered])
    return rows


def fit_designs(session: Session, rows: list[list[float]]) -> list[Weights]:
    """Returns the weights of each design, fitted to rows that `transitions` made."""
    table = np.array(rows)
    tasks, before, after, not_done = table[:, :4].T
    taken = table[:, 4 : 4 + len(FEATURES)]
    offered = table[:, 4 + len(FEATURES) :].reshape(len(rows), len(MOVES), -1)
    greatest = np.ones(len(rows))
    for task in np.unique(tasks):
        greatest[tasks == task] = after[tasks == task].max() or 1.0
    objectives = [
        Objective(value(after / greatest) - value(before / greatest), _DISCOUNT * not_done)
        for value in _VALUES.values()
    ]
    fitted = dict(zip(_VALUES, fit(taken, offered, objectives, session.device), strict=True))
    designs = []
    for reward, margin in _DESIGNS:
        layers = [(_rounded(matrix), _rounded(biases)) for matrix, biases in fitted[reward]]
        designs.append(Weights(f"{reward}, margin {margin:g}", FEATURES, layers, margin))
    return designs


def _rounded(array: Array) -> Any:
    return array.astype(float).round(4).tolist()
