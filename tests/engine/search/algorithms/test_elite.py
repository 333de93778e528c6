"""Tests how the elite search picks its operators, parents and survivors."""

from collections import Counter

import pytest

from rsi_engine.search.algorithms.base import Wait, ids
from support.search_driver import SearchDriver, first_parents


def operator_shares(driver):
    drawn = Counter()
    for driver.state.moves in range(2000):
        drawn[driver.strategy.next_move(driver.state).operator] += 1 / 2000
    return drawn


def test_generation_one_is_all_new_ideas_and_later_ones_follow_the_mix():
    driver = SearchDriver("elite", population=3)
    assert set(operator_shares(driver)) == {"new"}
    for score in (1, 2, 3):
        driver.fill(score)
    driver.decide()
    assert operator_shares(driver) == pytest.approx(
        {"new": 0.16, "remix": 0.32, "edit": 0.32, "tune": 0.2}, abs=0.03
    )
    assert all(len(set(request.parents)) == 3 for request in driver.requests())


def test_with_a_model_a_gain_is_built_on_at_once_and_so_is_the_best_on_any_seed():
    driver = SearchDriver("elite", start=(0.0, 0.0), elites=2)
    *_, specialist, second, best = map(driver.fill, [(0, 0), (0, 0), (9, -20), (1, 1), (2, 2)])
    drawn = Counter(first_parents(driver.requests(2000)))
    shares = {id: count / 2000 for id, count in drawn.items()}
    assert shares == pytest.approx({best: 0.8, second: 0.1, specialist: 0.1}, abs=0.03)


def test_with_one_elite_remixes_become_edits():
    driver = SearchDriver("elite", population=1, elites=1)
    driver.fill(1)
    driver.decide()
    assert operator_shares(driver) == pytest.approx(
        {"new": 0.16, "edit": 0.64, "tune": 0.2}, abs=0.03
    )


def test_elites_change_only_between_generations_and_failures_are_not_replaced():
    driver = SearchDriver("elite", start=(5.0,), has_model=False, population=4, elites=2)
    best = driver.fill(9)
    assert set(first_parents(driver.requests())) == {"c0"}
    driver.fill(None)
    driver.fill(4)
    last = driver.order()
    assert isinstance(driver.ask(), Wait)
    driver.score(last, 5)
    driver.decide()
    assert ids(driver.search.elites) == (best, "c0")
    assert first_parents(driver.requests()).count(best) == pytest.approx(200, abs=35)
