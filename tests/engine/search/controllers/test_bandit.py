"""Checks the bandit that chooses operators and models, and the cost that controllers share."""

import random
from collections import Counter

import pytest

from rsi_engine.runs import events
from rsi_engine.runs.state.usage import Usage
from rsi_engine.search.controllers.bandit import choose_model
from rsi_engine.search.controllers.base import operator_cost
from support.search_driver import SearchDriver


def test_the_bandit_tries_everything_and_then_favours_gain_per_cost():
    driver = SearchDriver("sample", operators="new,edit,rewrite", controller="bandit")
    gain_and_cost = {"new": (0.0, 1), "edit": (2.0, 1), "rewrite": (4.0, 20)}
    chosen = []
    for _ in range(90):
        driver.log(order := driver.strategy.next_move(driver.state))
        gain, steps = gain_and_cost[order.operator]
        driver.score(order.candidate, gain, steps=steps)
        chosen.append(order.operator)
    assert set(chosen[:3]) == set(gain_and_cost)
    assert chosen.count("edit") > 70
    assert set(order.values) == set(gain_and_cost)


def test_an_ensemble_tries_each_model_and_rewards_only_gains_over_parent_and_start():
    driver, rng = (
        SearchDriver("sample", start=(10.0,), model=["ollama/good", "ollama/flatterer"]),
        random.Random(0),
    )
    weak, chosen = driver.add(-100.0), []
    for n in range(40):
        chosen.append(model := choose_model(driver.state, rng))
        order = events.Asked(candidate=f"c{n + 2}", operator="edit", parents=(weak,), model=model)
        driver.log(order)
        driver.score(order.candidate, 11.0 if model == "ollama/good" else 9.0)
    assert len(set(chosen[:2])) == 2
    assert Counter(chosen)["ollama/good"] > 33


def test_a_proposal_that_uses_no_steps_and_no_tokens_is_not_free():
    state = SearchDriver("sample").state
    state.usage.total = Usage(asked=200, steps=1000)
    assert operator_cost(Usage(asked=100), state) == pytest.approx(0.05)
    assert operator_cost(Usage(asked=100, steps=1000), state) == 1


def test_with_a_limit_on_minutes_the_cost_is_time_and_a_skipped_proposal_pays_for_its_own():
    driver = SearchDriver("sample", minutes=1)
    driver.score(driver.order(operator="solve"), 1.0, steps=10_000, seconds=0.998)
    skipped = driver.order(operator="splice")
    driver.log(events.Skipped(candidate=skipped, reason="", seconds=2.996))
    costs = {
        name: operator_cost(u, driver.state) for name, u in driver.state.usage.by_operator.items()
    }
    assert (costs["solve"], costs["splice"]) == pytest.approx((0.25, 0.75), abs=0.001)
