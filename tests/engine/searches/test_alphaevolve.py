"""Tests how the AlphaEvolve search picks survivors, parents and inspirations."""

import pytest

from rsi_engine.searches.base import ids
from support.board import Board, first_parents

FIRST_ISLAND = "island 1"


def members(board, island=FIRST_ISLAND):
    return set(ids(board.search.members(island)))


def test_a_cell_keeps_a_winner_for_each_metric_and_ties_keep_the_incumbent():
    board = Board("alphaevolve", start=(0.0, 0.0), islands=2)
    steady, high = board.add((96.0, 104.2), FIRST_ISLAND), board.add((96.0, 107.0), FIRST_ISLAND)
    assert members(board) == {"c0", steady, high}
    board.add((96.0, 107.0), FIRST_ISLAND)
    board.add((95.0, 105.0), FIRST_ISLAND)
    assert members(board) == {"c0", steady, high}
    other_cell = board.add((9.0, 9.0), FIRST_ISLAND)
    assert other_cell in members(board)
    assert members(board, "island 2") == {"c0"}


def test_a_tasks_own_metrics_have_winners_too():
    board = Board("alphaevolve", islands=1)
    board.add(101, FIRST_ISLAND, metrics={"speed": 1})
    assert board.add(100, FIRST_ISLAND, metrics={"speed": 2}) in members(board)


def test_parents_come_from_the_top_fifth_unless_it_explores():
    board = Board("alphaevolve", islands=1)
    added = [board.add(2.0**n, FIRST_ISLAND) for n in range(9)]
    parents = first_parents(board.slots(2000))
    assert sum(parent in added[-2:] for parent in parents) / 2000 == pytest.approx(
        0.7 + 0.3 * 0.2, abs=0.03
    )


def test_three_inspirations_come_from_any_island_and_distinct_cells_first():
    board = Board("alphaevolve", exploration=0)
    same_cell = {board.add(64.0, f"island {n}") for n in (1, 2, 3, 4)}
    board.add(2.0, "island 2")
    board.add(8.0, "island 3")
    requests = board.slots()
    assert {request.group for request in requests} == {f"island {n}" for n in (1, 2, 3, 4)}
    assert all(
        len(request.inspirations) == 3 and not same_cell & set(request.inspirations)
        for request in requests
    )


def test_a_member_migrates_after_a_hundred_scores_even_if_a_child_is_pending():
    board = Board("alphaevolve")
    board.order(FIRST_ISLAND)
    for n in range(99):
        board.fill(1.5**n)
        board.fill(None)
    board.fill(1.0)
    [migration] = board.decide()
    assert migration.kind == "migration"
    assert migration.candidates[0] in members(board, migration.group)


def test_original_keeps_champions_gives_scalar_feedback_and_reseeds_the_weaker_half():
    board = Board("alphaevolve", variant="original", migration_interval=5)
    champions = [board.add(n, f"island {n}") for n in (1, 2, 3, 4)]
    assert members(board) == {champions[0]}
    requests = board.slots(4000)
    assert not any(request.show_seeds for request in requests)
    own = first_parents(requests, FIRST_ISLAND)
    assert own.count(champions[0]) / len(own) == pytest.approx(0.8 + 0.2 / 4, abs=0.04)
    board.add(0.5, FIRST_ISLAND)
    assert [decision.kind for decision in board.decide()] == ["reseed"]
    assert members(board) | members(board, "island 2") <= set(champions[2:])
    assert members(board, "island 3") == {champions[2]}


def test_improved_starts_each_island_with_its_own_program_and_shows_seed_scores():
    board = Board("alphaevolve", variant="improved", start=(50.0,), islands=2)
    while board.ask().with_model == {"new": 1}:
        board.fill(None if board.state.proposals == 0 else 1.0)
    first_programs = members(board) | members(board, "island 2")
    assert len(first_programs) == 2 and "c0" not in first_programs
    assert board.ask().show_seeds
