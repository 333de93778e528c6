"""Tests how the AlphaEvolve search picks survivors, parents and inspirations."""

import pytest

from rsi_engine.search.algorithms.base import ids
from support.search_driver import SearchDriver, first_parents

FIRST_ISLAND = "island 1"


def members(driver, island=FIRST_ISLAND):
    return set(ids(driver.search.members(island)))


def test_a_cell_keeps_a_winner_for_each_metric_and_ties_keep_the_incumbent():
    driver = SearchDriver("alphaevolve", start=(0.0, 0.0), islands=2)
    steady, high = driver.add((96.0, 104.2), FIRST_ISLAND), driver.add((96.0, 107.0), FIRST_ISLAND)
    assert members(driver) == {"c0", steady, high}
    driver.add((96.0, 107.0), FIRST_ISLAND)
    driver.add((95.0, 105.0), FIRST_ISLAND)
    assert members(driver) == {"c0", steady, high}
    other_cell = driver.add((9.0, 9.0), FIRST_ISLAND)
    assert other_cell in members(driver)
    assert members(driver, "island 2") == {"c0"}


def test_a_tasks_own_metrics_have_winners_too():
    driver = SearchDriver("alphaevolve", islands=1)
    driver.add(101, FIRST_ISLAND, metrics={"speed": 1})
    assert driver.add(100, FIRST_ISLAND, metrics={"speed": 2}) in members(driver)


def test_parents_come_from_the_top_fifth_unless_it_explores():
    driver = SearchDriver("alphaevolve", islands=1)
    added = [driver.add(2.0**n, FIRST_ISLAND) for n in range(9)]
    parents = first_parents(driver.requests(2000))
    assert sum(parent in added[-2:] for parent in parents) / 2000 == pytest.approx(
        0.7 + 0.3 * 0.2, abs=0.03
    )


def test_three_inspirations_come_from_any_island_and_distinct_cells_first():
    driver = SearchDriver("alphaevolve", exploration=0)
    same_cell = {driver.add(64.0, f"island {n}") for n in (1, 2, 3, 4)}
    driver.add(2.0, "island 2")
    driver.add(8.0, "island 3")
    requests = driver.requests()
    assert {request.group for request in requests} == {f"island {n}" for n in (1, 2, 3, 4)}
    assert all(
        len(request.inspirations) == 3 and not same_cell & set(request.inspirations)
        for request in requests
    )


def test_a_member_migrates_after_a_hundred_scores_even_if_a_child_is_pending():
    driver = SearchDriver("alphaevolve")
    driver.order(FIRST_ISLAND)
    for n in range(99):
        driver.fill(1.5**n)
        driver.fill(None)
    driver.fill(1.0)
    [migration] = driver.decide()
    assert migration.kind == "migration"
    assert migration.candidates[0] in members(driver, migration.group)


def test_original_keeps_champions_gives_scalar_feedback_and_reseeds_the_weaker_half():
    driver = SearchDriver("alphaevolve", variant="original", migration_interval=5)
    champions = [driver.add(n, f"island {n}") for n in (1, 2, 3, 4)]
    assert members(driver) == {champions[0]}
    requests = driver.requests(4000)
    assert not any(request.show_seeds for request in requests)
    own = first_parents(requests, FIRST_ISLAND)
    assert own.count(champions[0]) / len(own) == pytest.approx(0.8 + 0.2 / 4, abs=0.04)
    driver.add(0.5, FIRST_ISLAND)
    assert [decision.kind for decision in driver.decide()] == ["reseed"]
    assert members(driver) | members(driver, "island 2") <= set(champions[2:])
    assert members(driver, "island 3") == {champions[2]}


def test_improved_starts_each_island_with_its_own_program_and_shows_seed_scores():
    driver = SearchDriver("alphaevolve", variant="improved", start=(50.0,), islands=2)
    while driver.ask().with_model == {"new": 1}:
        driver.fill(None if driver.state.proposals == 0 else 1.0)
    first_programs = members(driver) | members(driver, "island 2")
    assert len(first_programs) == 2 and "c0" not in first_programs
    assert driver.ask().show_seeds
