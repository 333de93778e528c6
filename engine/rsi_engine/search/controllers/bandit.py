"""Chooses operators, and models, with an upper confidence bound (UCB) bandit.

An operator is worth its gain for its cost, which is its share of the work plus its share of the
tokens. With `--minutes`, work is time. Otherwise it is evaluation steps, so that a seeded run
repeats. A model is rewarded for its child's gain over the better of the parent and the start.
"""

import math
import random
from collections.abc import Mapping

from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.usage import Usage
from rsi_engine.search.controllers.base import Choice, Controller, choose_highest, operator_cost

_EXPLORATION = 0.5


class BanditController(Controller):
    """Tries each operator once, and then favours those that have gained most for their cost."""

    def choose(self, state: SearchState, shares: dict[str, float], rng: random.Random) -> Choice:
        usages = {name: state.usage.by_operator.get(name) or Usage() for name in shares}
        rates = {name: usage.gain / operator_cost(usage, state) for name, usage in usages.items()}
        return choose_highest(_upper_bounds(rates, usages), rng)


def choose_model(state: SearchState, rng: random.Random) -> str:
    """Tries each of the run's models once, and then favours the one that gains most a proposal."""
    usages = {
        name: state.usage.by_model.get(name) or Usage() for name in state.spec.models.proposers
    }
    rates = {name: usage.gain / max(usage.settled, 1) for name, usage in usages.items()}
    return choose_highest(_upper_bounds(rates, usages), rng).operator


def _upper_bounds(rates: Mapping[str, float], usages: Mapping[str, Usage]) -> dict[str, float]:
    """Adds to each rate a bonus for having been tried little, which is infinite if never."""
    scale = max(rates.values()) or 1.0  # So that the units of a task's score do not matter.
    log_tries = math.log(max(sum(usage.asked for usage in usages.values()), 1))
    bounds = {}
    for name, usage in usages.items():
        bonus = math.inf
        if usage.asked:
            bonus = math.sqrt(2 * log_tries / usage.asked)
        bounds[name] = rates[name] / scale + _EXPLORATION * bonus
    return bounds
