"""Defines the default controller, `mix`, which draws operators in fixed proportions."""

import random

from rsi_engine.controllers.base import Choice, Controller
from rsi_engine.core.search_state import SearchState


class MixController(Controller):
    def choose(self, state: SearchState, shares: dict[str, float], rng: random.Random) -> Choice:
        [operator] = rng.choices(list(shares), list(shares.values()))
        return Choice(operator, {})
