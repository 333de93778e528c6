import json
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.analysis.comparison import Comparison
from rsi_engine.controllers.bandit import choose_model
from rsi_engine.core import events
from rsi_engine.util import stats
from rsi_engine.util.errors import UsageError
from support.board import Board
from support.cli import rsi
from support.inprocess import climber, run

SMALL = {
    "elite": {"population": 8, "elites": 3},
    "alphaevolve": {},
    "shinka": {},
    "lineage": {"families": 2, "batch_size": 4, "vote_lead": 1},
}
ONE_JOB = {"concurrency": 1, "generation_concurrency": 1}


@pytest.mark.parametrize("has_model", [False, True], ids=["free", "model"])
async def test_each_search_beats_sampling_at_equal_episodes(hill, server, has_model):
    runs, budget = [], {"episodes": 60, "operators": "edit"} if has_model else {"episodes": 500}
    for search, settings in {"sample": {}, **SMALL}.items():
        for seed in range(10):
            server.script = climber(seed)
            options = {"search": search, "seed": seed, **settings, **budget, **ONE_JOB}
            runs.append(
                await run(hill, f"{search}-{seed}", server if has_model else None, **options)
            )
    verdicts = Comparison(runs).tests("episodes")
    assert [each.better for each in verdicts if each.first == "sample"] == list(SMALL)


async def test_sample_writes_one_program_for_each_idea_and_never_selects(hill, server):
    server.script = climber(seed=0)
    state = await run(
        hill, server=server, search="sample", idea=["go up", "go down"], max_repairs=0
    )
    assert (state.proposals, list(state.candidates.groups)) == (2, ["go up", "go down"])
    assert sorted("go up" in prompt for prompt in server.prompts) == [False, True]
    free = await run(hill, "free", search="sample", proposals=20, operators="mutate,tune")
    assert {each.order.parents for each in free.candidates.values()} == {(), ("c0",)}


async def test_compare_cuts_runs_to_the_same_budget_and_groups_repeats(hill):
    states = [
        await run(hill, f"{search}{seed}", search=search, seed=seed, episodes=episodes, **ONE_JOB)
        for search, episodes in (("sample", 40), ("elite", 900))
        for seed in (0, 1)
    ]
    folders = ["sample0", "sample1", "elite0", "elite1"]
    report = json.loads(rsi("compare", *folders, "--json").stdout)
    assert report["budgets"]["episodes"] == 40
    assert [(arm["name"], len(arm["runs"])) for arm in report["arms"]] == [
        ("sample", 2),
        ("elite", 2),
    ]
    assert report["arms"][1]["best"]["episodes"]["high"] < min(
        state.best.score for state in states[2:]
    )
    assert report["tests"][0]["better"] is None
    assert "cannot be told apart" in rsi("compare", *folders).stdout
    other_panel = await run(hill, "other", proposals=1, seeds="5")
    with pytest.raises(UsageError, match="differ in --seeds"):
        Comparison([states[0], other_panel])


def test_a_score_costs_the_calls_made_by_when_it_was_bought_not_by_when_it_was_scored():
    board = Board("sample")
    bought = [board.order() for _ in range(3)]
    for id in bought:
        board.log(
            events.Replied(candidate=id, purpose="new", model="x", system="", prompt="", text="")
        )
    for id, score in zip(reversed(bought), (9.0, 1.0, 5.0), strict=True):
        board.score(id, score)
    [arm] = Comparison([board.state]).arms
    assert [arm.best_at("calls", calls) for calls in range(4)] == [[0], [5], [5], [9]]


def test_the_statistics_match_textbook_values():
    assert stats.estimate([1, 2, 3, 4, 5]) == pytest.approx((3, 1.03676, 4.96324, 5), abs=1e-5)
    assert stats.rank_test([1, 2, 3, 4], [5, 6, 7, 8]) == pytest.approx(2 / 70)
    assert stats.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), max_size=8))
def test_holm_lies_between_no_correction_and_bonferroni(p_values):
    for raw, corrected in zip(p_values, stats.holm(p_values), strict=True):
        assert raw <= corrected <= min(1, raw * len(p_values))


def test_the_bandit_tries_everything_and_then_favours_gain_per_cost():
    board = Board("sample", operators="new,edit,rewrite", controller="bandit")
    gain_and_cost = {"new": (0.0, 1), "edit": (2.0, 1), "rewrite": (4.0, 20)}
    chosen = []
    for _ in range(90):
        board.log(order := board.strategy.next_move(board.state))
        gain, steps = gain_and_cost[order.operator]
        board.score(order.candidate, gain, steps=steps)
        chosen.append(order.operator)
    assert set(chosen[:3]) == set(gain_and_cost)
    assert chosen.count("edit") > 70
    assert set(order.values) == set(gain_and_cost)


def test_an_ensemble_tries_each_model_and_rewards_only_gains_over_parent_and_start():
    board, rng = (
        Board("sample", start=(10.0,), model=["ollama/good", "ollama/flatterer"]),
        random.Random(0),
    )
    weak, chosen = board.add(-100.0), []
    for n in range(40):
        chosen.append(model := choose_model(board.state, rng))
        order = events.Asked(candidate=f"c{n + 2}", operator="edit", parents=(weak,), model=model)
        board.log(order)
        board.score(order.candidate, 11.0 if model == "ollama/good" else 9.0)
    assert len(set(chosen[:2])) == 2
    assert Counter(chosen)["ollama/good"] > 33
