"""Checks the main loop and the candidate pipeline: repairs, budgets, pauses and stops."""

import asyncio
import gc
import threading
from pathlib import Path

import pytest

from rsi_engine.config.spec import Budget
from rsi_engine.runs import commands, events
from rsi_engine.runs.storage import inbox
from support import inprocess
from support.cli import count, query, write
from support.inprocess import HILL, climber, logged, run
from support.model_server import error, fenced, streamed

GOOD = fenced(HILL.format("3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 9.5"))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def test_repair_is_bounded_and_every_revision_is_kept(hill, server):
    server.script = [fenced(f"def weights():\n    return {n} / 0") for n in range(9)]
    state = await run(hill, server=server, proposals=1, max_repairs=3)
    assert (state.usage.total.calls, state.candidates["c1"].status) == (4, "failed")
    assert len(await logged("run", events.Repaired)) == 3


async def test_a_failure_ranks_below_every_negative_score_and_is_never_exported(hill, server):
    server.script = ["def weights(:"]
    state = await run(hill, server=server, proposals=2, max_repairs=0)
    assert state.best.id == "c0" and state.best.score < 0
    assert Path("run/best.py").read_text() == state.candidates["c0"].code
    assert [path.name for path in Path("run/programs").iterdir()] == ["c0.py"]


async def test_a_duplicate_spends_a_proposal_but_no_episode(hill, server):
    server.script = [GOOD, GOOD.replace("def weights():", "# same\ndef weights( ):")]
    state = await run(hill, server=server, proposals=3)
    assert sorted(c.status for c in state.candidates.values()) == ["scored"] * 2 + ["skipped"] * 2
    assert state.usage.total.episodes == 2 + 5, "two programs, and the checks for noise"


async def test_truncation_is_not_sent_to_repair(hill, server):
    server.script = [streamed("```python\ndef weights():\n    ret", "length")]
    state = await run(hill, server=server, proposals=1)
    assert state.usage.total.calls == 1
    assert "--max-tokens" in state.candidates["c1"].error


async def test_evaluation_goes_on_while_a_call_is_in_flight(hill, server):
    answer, gate = climber(seed=0), threading.Event()
    server.script = lambda prompt: answer(prompt) if len(server.bodies) > 1 or gate.wait(60) else ""
    running = asyncio.create_task(run(hill, server=server, proposals=6, generation_concurrency=2))
    await until(lambda: count("run", "scored") >= 3)
    gate.set()
    assert (await running).proposals == 6


async def test_heldout_scores_never_reach_a_prompt_or_change_the_search(hill, server):
    server.script = climber()
    options = {
        "proposals": 12,
        "population": 3,
        "concurrency": 1,
        "generation_concurrency": 1,
        "operators": "edit",
    }
    await run(hill, "a", server, heldout_seeds="7000", **options)
    first, server.bodies = server.prompts, []
    await run(hill, "b", server, heldout_seeds="9000", **options)
    assert first == server.prompts


async def test_a_winner_that_fits_its_seeds_is_shown_up_and_does_not_reach_the_target(hill, server):
    (hill / "evaluate.py").write_text(
        "def evaluate(program, seed):\n    return program.weights()[0] * (seed < 2)"
    )
    server.script = [GOOD]
    state = await run(
        hill, server=server, seeds="0-1", heldout_seeds="50-59", target=2, proposals=5
    )
    assert (state.best.score, state.best_heldout.score, state.proposals) == (3, 0, 5)
    assert "well short" in state.warnings()[0]


async def test_a_confirmed_target_ends_the_run(hill, server):
    server.script = [GOOD]
    inprocess.write_hill(hill, noisy=True)
    state = await run(hill, server=server, heldout_seeds="50-59", target=-1, proposals=500)
    assert "target" in state.engine.stopped.reason
    assert state.leader.confirmation.score >= -1 and state.proposals < 50


async def test_a_task_can_minimise(hill):
    write(hill, task_toml='direction = "Minimize"')
    state = await run(hill, proposals=10)
    assert (
        state.best.score
        == min(each.score for each in state.candidates.scored)
        < state.candidates["c0"].score
    )


async def test_an_episode_budget_is_kept_within_a_round(hill):
    state = await run(hill, episodes=300)
    assert 300 <= state.usage.total.episodes < 350
    assert state.budget.proposals is None


async def test_steering_is_logged_and_survives_a_resume(hill, server):
    server.script = climber(seed=0)
    folder = await inprocess.create(hill, server=server, proposals=2, operators="edit")
    inbox.send(folder, commands.Hint("think of primes"))
    (folder.inbox / "junk.json").write_text("{")
    await inprocess.finish(folder)
    inbox.send(folder, commands.Extend(Budget(proposals=3)))
    state = await inprocess.finish(folder)
    assert state.proposals == 5
    assert all("think of primes" in prompt for prompt in server.prompts)
    assert "junk.json" in (await logged("run", events.Noticed))[0].text
    assert not list(folder.inbox.iterdir())
    assert folder.inbox.stat().st_mode & 0o777 == 0o700


async def test_a_paused_run_proposes_nothing_until_it_goes_on(hill):
    folder = await inprocess.create(hill, minutes=5, operators="mutate")
    running = asyncio.create_task(inprocess.finish(folder))
    for command, scored in ((commands.Pause(), 2), (commands.Continue(), 0), (commands.Stop(), 0)):
        await until(lambda: count("run", "scored") >= scored)  # noqa: B023
        inbox.send(folder, command)
        await until(lambda: not list(folder.inbox.glob("*.json")))
        await asyncio.sleep(0.3)
    assert (await running).engine.stopped.status == "stopped"
    kinds = "".join(
        {events.Asked: "a", events.Steered: "|"}.get(type(e), "") for e in await logged("run")
    )
    before, paused, after, _ = kinds.split("|")
    assert before and after and not paused


async def test_a_pause_ends_a_burst_of_tuning_with_its_round(hill, monkeypatch):
    whole = await run(hill, "whole", proposals=1, operators="tune", concurrency=1)
    folder = await inprocess.create(hill, proposals=1, operators="tune", concurrency=1)
    evaluate = inprocess.FakeSandbox.evaluate

    async def paused_in_the_first_round(self, job):
        if len(job.programs) > 1 and not count("run", "steered"):
            inbox.send(folder, commands.Pause())
            await until(lambda: count("run", "steered"))
        return await evaluate(self, job)

    monkeypatch.setattr(inprocess.FakeSandbox, "evaluate", paused_in_the_first_round)
    running = asyncio.create_task(inprocess.finish(folder))
    await until(lambda: count("run", "scored") == 2)
    inbox.send(folder, commands.Continue())
    assert (await running).usage.total.episodes < whole.usage.total.episodes / 2


@pytest.mark.parametrize("stops", [1, 2])
async def test_a_stop_waits_for_paid_replies_unless_asked_twice(hill, server, stops):
    gate = threading.Event()
    server.script = lambda _: gate.wait(60) and GOOD
    folder = await inprocess.create(hill, server=server, generation_concurrency=1)
    running = asyncio.create_task(inprocess.finish(folder))
    await until(lambda: server.bodies)
    inbox.send(folder, commands.Stop())
    notices = "SELECT * FROM events WHERE type = 'noticed'"
    await until(lambda: "Stop again" in str(query("run", notices)))
    if stops == 2:
        inbox.send(folder, commands.Stop())
        await running
    gate.set()
    assert (await running).usage.total.calls == 2 - stops


async def test_a_call_that_fails_after_a_stop_is_not_reported_as_a_crash(hill, server, caplog):
    gate = threading.Event()
    server.script = lambda _: gate.wait(60) and error(503, "down")
    folder = await inprocess.create(hill, server=server, generation_concurrency=1)
    running = asyncio.create_task(inprocess.finish(folder))
    await until(lambda: server.bodies)
    inbox.send(folder, commands.Stop())
    await until(lambda: "Stop again" in str(query("run", "SELECT * FROM events")))
    gate.set()
    assert (await running).engine.stopped.status == "stopped"
    gc.collect()
    assert not [record for record in caplog.records if record.name == "asyncio"]
