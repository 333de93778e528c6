"""Defines the `luby` controller, which restarts `tune` on a schedule, however it is doing.

The schedule is that of Luby, Sinclair and Zuckerman (1993). It is the baseline in the lab.
"""

import random

from rsi_engine.proposing.moves import ChainProgress
from rsi_engine.search.controllers.base import MoveChoice
from rsi_engine.search.controllers.mix import MixController

_UNIT_ROUNDS = 30


class LubyController(MixController):
    """Gives its chains 1, 1, 2, 1, 1, 2, 4, … units of rounds."""

    def next_move(self, chain: ChainProgress, rng: random.Random) -> MoveChoice:
        limit = _UNIT_ROUNDS * luby(chain.explored + chain.polished + 1)
        if chain.may_continue and chain.rounds < limit:
            return MoveChoice("continue", {})
        return MoveChoice("restart", {})


def luby(number: int) -> int:
    """Returns a term of the sequence, counting from 1."""
    half = 1 << (number.bit_length() - 1)
    if number == 2 * half - 1:
        return half
    return luby(number - half + 1)
