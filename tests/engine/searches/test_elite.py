"""Tests how the elite search picks its operator_shares, parents and survivors."""

from collections import Counter

import pytest

from rsi_engine.controllers.bandit import place_order
from rsi_engine.searches.base import Wait, ids
from support.board import Board, first_parents


def operator_shares(board):
    drawn = Counter()
    for board.state.moves in range(2000):
        drawn[place_order(board.state, board.ask()).operator] += 1 / 2000
    return drawn


def test_generation_one_is_all_new_ideas_and_later_ones_follow_the_mix():
    board = Board("elite", population=3)
    assert set(operator_shares(board)) == {"new"}
    for score in (1, 2, 3):
        board.fill(score)
    board.decide()
    assert operator_shares(board) == pytest.approx(
        {"new": 0.16, "remix": 0.32, "edit": 0.32, "tune": 0.2}, abs=0.03
    )
    assert all(len(set(request.parents)) == 3 for request in board.slots())


def test_with_one_elite_remixes_become_edits():
    board = Board("elite", population=1, elites=1)
    board.fill(1)
    board.decide()
    assert operator_shares(board) == pytest.approx(
        {"new": 0.16, "edit": 0.64, "tune": 0.2}, abs=0.03
    )


def test_elites_change_only_between_generations_and_failures_are_not_replaced():
    board = Board("elite", start=(5.0,), population=4, elites=2)
    best = board.fill(9)
    assert set(first_parents(board.slots())) == {"c0"}
    board.fill(None)
    board.fill(4)
    last = board.order()
    assert isinstance(board.ask(), Wait)
    board.score(last, 5)
    board.decide()
    assert ids(board.search.elites) == (best, "c0")
    assert first_parents(board.slots()).count(best) == pytest.approx(200, abs=35)
