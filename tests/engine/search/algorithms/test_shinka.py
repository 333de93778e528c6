"""Tests the Shinka search's parent weights, evictions, migrations and reflections."""

import math

import pytest

from rsi_engine.search.algorithms.base import ids
from rsi_engine.search.algorithms.shinka import parent_weights
from support import inprocess
from support.model_server import fenced
from support.search_driver import SearchDriver

FIRST_ISLAND = "island 1"
NO_MIGRATION_OR_REFLECTION = {"migration_interval": 1000, "reflection_interval": 0}


def test_a_parents_weight_follows_the_formula():
    driver = SearchDriver("shinka", **NO_MIGRATION_OR_REFLECTION)
    for score in (1.0, 1.1, 3.0, 5.0):
        driver.add(score, FIRST_ISLAND)
    sigmoid = [1 / (1 + math.exp(-10 * (score - 1.1) / 1.1)) for score in (0, 1, 1.1, 3, 5)]
    assert parent_weights(driver.search.islands[FIRST_ISLAND], 10) == pytest.approx(
        [sigmoid[0] / 5, *sigmoid[1:]]
    )


def test_inspirations_are_the_top_two_and_four_more():
    driver = SearchDriver("shinka", islands=1, **NO_MIGRATION_OR_REFLECTION)
    added = [driver.add(score, FIRST_ISLAND) for score in range(1, 12)]
    for request in driver.requests(50):
        top = [id for id in reversed(added) if id != request.parents[0]][:2]
        assert list(request.inspirations[:2]) == top and len(set(request.inspirations)) == 6
        assert request.parents[0] not in added[:4]
    assert request.with_model == pytest.approx(
        {"edit": 0.48, "rewrite": 0.24, "remix": 0.08, "tune": 0.2, "solve": 0.1}
    )


def test_a_full_island_keeps_its_best_and_samples_the_rest():
    driver = SearchDriver("shinka", islands=1, island_size=10, **NO_MIGRATION_OR_REFLECTION)
    added = [driver.add(score, FIRST_ISLAND) for score in range(1, 11)]
    at_risk = {decision.candidates[0] for decision in driver.requests(200)}
    assert at_risk == {"c0", *added[:7]}
    driver.decide()
    assert len(driver.search.islands[FIRST_ISLAND]) == 10


def test_a_tenth_migrate_round_the_ring_every_ten_attempts_but_never_the_best():
    driver = SearchDriver("shinka", islands=3, reflection_interval=0)
    added = [driver.add(score, FIRST_ISLAND) for score in range(1, 10)]
    assert not driver.decide()
    driver.add(None, FIRST_ISLAND)
    moves = [decision.data["moves"] for decision in driver.requests(100)]
    assert {move for [move] in moves} == {(id, FIRST_ISLAND, "island 2") for id in added[:-1]}
    [migration] = driver.decide()
    assert migration.candidates[0] in ids(driver.search.islands["island 2"])
    assert migration.candidates[0] not in ids(driver.search.islands[FIRST_ISLAND])


def test_reflection_refreshes_up_to_five_recommendations():
    driver = SearchDriver("shinka", migration_interval=1000)
    for score in range(10):
        driver.fill(score)
    driver.answer(
        "<think>1. hidden</think>Sure.\n" + "".join(f"{n}. idea {n}\n" for n in range(1, 8))
    )
    guidance = driver.ask().guidance
    assert "idea 5" in guidance and "idea 6" not in guidance and "hidden" not in guidance


async def test_novelty_rejection_asks_three_times_and_spends_no_episode(hill, server):
    server.script = [fenced((hill / "program.py").read_text().replace("1.0]", "1.5]"))]
    state = await inprocess.run(
        hill, server=server, search="shinka", novelty=0.5, proposals=1, operators="edit"
    )
    assert state.candidates["c1"].status == "skipped"
    assert (state.usage.total.calls, state.usage.total.episodes) == (3, 1 + 3), "the start's alone"
    assert "too much like" in server.prompts[-1]
