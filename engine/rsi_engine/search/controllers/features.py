"""Turns a chain's progress into the numbers that the DQN controller sees."""

import math

from rsi_engine.proposing.moves import MOVES, ChainProgress, Move
from rsi_engine.search.controllers.rules import move_by_rules

Features = tuple[float, ...]
# Files of weights list these names, so they may not change.
_CHAIN_FEATURES = (
    *("polishing", "widening", "noisy", "age", "maturity", "staleness"),
    *("shortfall", "best improved", "last gain", "noise", "survival"),
    *("explored", "polished", "budget left", "affords a restart"),
)
BY_RULES = "the rules' choice"
FEATURES = (*_CHAIN_FEATURES, *MOVES, BY_RULES)


def features_of(chain: ChainProgress, move: Move) -> Features:
    """Returns all of `FEATURES` for one move."""
    kinds = (float(move == each) for each in MOVES)
    return (*_chain_features(chain), *kinds, float(move == move_by_rules(chain)))


def _chain_features(chain: ChainProgress) -> Features:
    return (
        float(chain.began_with == "polish"),
        float(chain.began_with == "widen"),
        float(chain.is_noisy),
        _squashed(chain.rounds, 50),
        min(chain.rounds / max(chain.min_rounds, 1), 1.0),
        _squashed(chain.staleness, 1),
        _squashed(1 - chain.share_of_best, 0.05),
        float(chain.best_improved),
        _squashed(chain.last_gain, 0.01),
        _squashed(chain.noise, 0.02),
        chain.survival_share,
        _squashed(chain.explored, 3),
        _squashed(chain.polished, 2),
        chain.budget_left,
        float(chain.affords_planned_restart),
    )


def _squashed(value: float, half: float) -> float:
    """Maps any number into (-1, 1), so that a long run's features look like a short run's."""
    return math.copysign(1 - half / (abs(value) + half), value)
