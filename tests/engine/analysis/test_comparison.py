"""Checks `rsi-tui compare`, and uses it to show that each search beats plain sampling."""

import json

import pytest

from rsi_engine.analysis.comparison import Comparison
from rsi_engine.runs import events
from rsi_engine.util.errors import UsageError
from support.cli import rsi
from support.inprocess import climber, run
from support.search_driver import SearchDriver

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
        for seed in range(8):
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
    driver = SearchDriver("sample")
    bought = [driver.order() for _ in range(3)]
    for id in bought:
        driver.log(
            events.Replied(candidate=id, purpose="new", model="x", system="", prompt="", text="")
        )
    for id, score in zip(reversed(bought), (9.0, 1.0, 5.0), strict=True):
        driver.score(id, score)
    [arm] = Comparison([driver.state]).arms
    assert [arm.best_at("calls", calls) for calls in range(4)] == [[0], [5], [5], [9]]
