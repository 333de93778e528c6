"""Checks when the rules and the Luby schedule continue, polish, widen or restart a chain."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.proposing.moves import ChainProgress
from rsi_engine.search.controllers.dqn import SHIPPED_WEIGHTS, DQNController, read_weights
from rsi_engine.search.controllers.luby import LubyController, luby
from rsi_engine.search.controllers.mix import MixController
from rsi_engine.search.controllers.rules import move_by_rules

STALLED = ChainProgress(
    began_with="restart",
    may_continue=True,
    is_noisy=True,
    rounds=150,
    min_rounds=120,
    staleness=1.5,
    share_of_best=1.0,
    best_improved=True,
    last_gain=0.0,
    noise=0.01,
    survival_share=0.0,
    explored=0,
    polished=0,
    budget_left=0.8,
    affords_planned_restart=True,
    affords_cheap_restart=True,
)
POOR = {"affords_planned_restart": False}
IN_VAIN = {"began_with": "polish", "best_improved": False}


@pytest.mark.parametrize(
    ("changes", "move"),
    [
        ({"staleness": 0.5}, "continue"),
        ({"min_rounds": 400}, "continue"),
        ({"min_rounds": 400, "share_of_best": 0.9, "explored": 1}, "polish"),
        ({}, "restart"),
        ({"is_noisy": False}, "widen"),
        ({"began_with": "polish"}, "polish"),
        (IN_VAIN, "restart"),
        (POOR, "polish"),
        (POOR | IN_VAIN, "restart"),
        (POOR | IN_VAIN | {"affords_cheap_restart": False}, "polish"),
        (POOR | {"survival_share": 0.9, "rounds": 60}, "widen"),
        (POOR | {"survival_share": 0.9, "began_with": "widen", "explored": 1}, "restart"),
        ({"survival_share": 1.0, "began_with": "widen", "explored": 3}, "polish"),
    ],
)
def test_the_rules(changes, move):
    assert move_by_rules(STALLED._replace(**changes)) == move


def test_the_luby_sequence():
    assert [luby(n) for n in range(1, 16)] == [1, 1, 2, 1, 1, 2, 4, 1, 1, 2, 1, 1, 2, 4, 8]


COUNTS = dict.fromkeys(("rounds", "min_rounds", "explored", "polished"), st.integers(0, 10**4))
SHARES = {name: st.floats(-10, 10) for name, v in STALLED._asdict().items() if type(v) is float}


@given(st.builds(ChainProgress, **COUNTS, **SHARES))
def test_every_controller_picks_a_move_that_is_offered(chain):
    for each in (MixController(), LubyController(), DQNController(read_weights(SHIPPED_WEIGHTS))):
        assert each.next_move(chain, random.Random(0)).move in chain.offered
