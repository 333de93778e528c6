"""Defines the default controller, `mix`, which draws operators in fixed proportions."""

import random

from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.search.controllers.base import Choice, Controller


class MixController(Controller):
    """Draws each operator with a chance in proportion to its share."""

    def choose(self, state: SearchState, shares: dict[str, float], rng: random.Random) -> Choice:
        [operator] = rng.choices(list(shares), list(shares.values()))
        return Choice(operator, {})
