"""Tests how the lineage search votes on plans, runs batches, culls, and ends families."""

import json
from pathlib import Path

import pytest

from rsi_engine.config.spec import Budget
from rsi_engine.runs import commands, events
from rsi_engine.search.algorithms.base import Done, ids
from rsi_engine.search.algorithms.lineage.search import bonus_weights
from support import inprocess
from support.search_driver import SearchDriver

SMALL = {"families": 2, "batch_size": 2, "bonus_batches": 0, "cull_percent": 0, "has_model": False}


def draft(name):
    return f'Here:\n```json\n{{"families": [{{"Name": "{name}", "idea": "a {{b}}"}}]}}\n```'


def board_with_five_drafts(**options):
    driver = SearchDriver("lineage", **options)
    assert [driver.answer(draft(name)).template for name in "ABCDE"] == ["plan"] * 5
    return driver


def is_done(driver):
    """Logs the decisions that are due, and says whether the search has then ended."""
    driver.decide()
    return isinstance(driver.ask(), Done)


def test_votes_go_on_until_one_draft_leads_by_three():
    driver = board_with_five_drafts()
    for vote in (
        "Vote: 2",
        "2",
        "Plan 2 is weak. **Vote:** 4",
        "Vote: 77",
        "vote: plan 2",
        "Vote: 2",
    ):
        assert driver.answer(vote).template == "vote"
    [plan] = driver.decide()
    assert plan.data == {"families": [{"name": "family 1 B", "idea": "a {b}"}]}
    assert driver.ask().variables["fields"] == ("hypothesis", "mechanism", "change", "test")


def test_a_plurality_decides_at_forty_votes():
    driver = board_with_five_drafts()
    for n in range(40):
        driver.answer(f"Vote: {(3, 1)[n % 2] if n < 39 else 3}")
    assert list(driver.decide()[0].data["families"][0].values()) == ["family 1 C", "a {b}"]


def test_a_model_that_cannot_plan_still_gets_families():
    driver = SearchDriver("lineage")
    for _ in range(5):
        driver.answer("No.")
    driver.decide()
    assert len(driver.search.families) == 10
    assert driver.ask().with_model == {"new": 1}


def test_a_round_is_a_batch_for_each_family_then_bonuses_with_a_cull_after_each():
    driver = SearchDriver("lineage", has_model=False)
    driver.decide()
    first_round = [driver.fill(float(n)) for n in range(100)]
    assert [len(members) for members in driver.state.candidates.groups.values()] == [10] * 10
    decisions = driver.decide()
    assert [d.kind for d in decisions] == ["cull", *["retirement"] * 9, "bonus"]
    assert set(decisions[0].candidates) == set(first_round[:90])
    bonus = [driver.state.candidates[driver.fill(0.0)].order for _ in range(10)]
    [parent] = {order.parents[0] for order in bonus}
    assert parent in first_round[90:]
    assert [d.kind for d in driver.decide()] == ["cull", "bonus"]
    assert ids(driver.search.families["family 10"].members) == (first_round[99], first_round[98])


def test_the_incumbent_changes_only_for_a_gain_of_two_standard_errors():
    driver = SearchDriver(
        "lineage", start=(0.0, 0.0, 0.0), **SMALL | {"families": 1, "batch_size": 1}
    )
    incumbents = []
    for scores in ((1.0, 5.0, 9.0), (30.0, 4.0, 9.0), (2.0, 6.1, 9.9)):
        driver.decide()
        driver.fill(scores)
        incumbents.append(driver.search.families["family 1"].incumbent.id)
    assert incumbents == ["c1", "c1", "c3"]


def test_batches_alternate_and_the_run_ends_when_every_family_stagnates():
    driver, kinds = SearchDriver("lineage", **SMALL), []
    while not is_done(driver):
        kinds.append(driver.search.families["family 1"].next_batch_kind)
        for _ in range(4):
            driver.fill(1.0)
    assert kinds == ["initial", "refine", "pivot", "refine"]
    assert [d.kind for d in driver.state.decisions[-2:]] == ["stagnation"] * 2
    assert "stagnated" in driver.ask().reason

    driver.log(events.Steered(id="more", command=commands.Extend(Budget(minutes=1))))
    assert [d.kind for d in driver.decide()] == ["round"]
    assert driver.ask().group == "family 1"


def test_a_family_does_not_stagnate_before_it_has_pivoted():
    driver = SearchDriver("lineage", patience=1, **SMALL)
    while not is_done(driver):
        driver.fill(1.0)
    assert driver.search.families["family 1"].stale_batches == ["refine", "pivot"]


def test_bonuses_favour_rank_and_recent_gain():
    driver = SearchDriver("lineage", **SMALL | {"families": 3, "batch_size": 1})
    for scores in ((9, 5, 1), (9, 5, 2)):
        driver.decide()
        for score in scores:
            driver.fill(float(score))
    assert bonus_weights(list(driver.search.families.values())) == pytest.approx(
        [1, 1 / 2, 1 / 3 + 1]
    )


async def test_the_plan_comes_before_any_code_guides_it_and_is_exported(hill, server):
    server.script = inprocess.climber(seed=0)
    await inprocess.run(
        hill, server=server, search="lineage", families=2, approaches=3, proposals=2
    )
    purposes = [reply.purpose for reply in await inprocess.logged("run", events.Replied)]
    assert set(purposes[: purposes.index("new")]) == {"plan", "vote"}
    assert not {"plan", "vote"} & set(purposes[purposes.index("new") :])
    families = json.loads(Path("run/decomposition.json").read_text())["families"]
    assert [len(family["approaches"]) for family in families] == [3, 3]
    for approach in families[0]["approaches"][:2]:
        assert any(f"hypothesis: {approach['hypothesis']}" in prompt for prompt in server.prompts)
