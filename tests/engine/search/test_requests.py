"""Checks the user's requests to a live run: to breed a candidate, and to score their own edit."""

import pytest

from rsi_engine.config.spec import Budget
from rsi_engine.runs import commands, events
from rsi_engine.runs.storage import inbox
from rsi_engine.search.algorithms.registry import SEARCHES
from support import inprocess

PERFECT = inprocess.HILL.format(", ".join(f"{3.0 + n}" for n in range(inprocess.SIZE)))


async def resumed_with(task, *requests, server=None, **options):
    folder = await inprocess.create(task, server=server, proposals=12, concurrency=1, **options)
    before = await inprocess.finish(folder)
    worst = min(before.candidates.scored, key=lambda each: each.fitness)
    for command in (
        *(request(worst.id) for request in requests),
        commands.Extend(Budget(proposals=3)),
    ):
        inbox.send(folder, command)
    return worst, await inprocess.finish(folder)


@pytest.mark.parametrize("search", SEARCHES)
async def test_requests_take_the_next_slots_of_any_search(hill, search):
    worst, state = await resumed_with(
        hill, commands.Breed, lambda id: commands.Submit(id, PERFECT), search=search
    )
    child, edit, other = (state.candidates[f"c{n}"] for n in (13, 14, 15))
    assert child.order.parents[0] == edit.order.parents[0] == worst.id
    assert (state.best, edit.code, edit.order.operator) == (edit, PERFECT, "user")
    assert not other.order.requested and not state.requests


async def test_a_model_is_asked_for_a_child_and_not_for_a_new_idea(hill, server):
    server.script = inprocess.climber(seed=0)
    worst, state = await resumed_with(hill, commands.Breed, server=server)
    order = state.candidates["c13"].order
    assert order.operator != "new" and order.parents[0] == worst.id


async def test_a_request_that_makes_no_sense_harms_nothing(hill):
    _, state = await resumed_with(
        hill, lambda _: commands.Breed("c999"), lambda id: commands.Submit(id, "def (:")
    )
    assert "no such program" in (await inprocess.logged("run", events.Noticed))[-1].text
    assert state.candidates["c13"].status == "failed" and state.proposals == 15
