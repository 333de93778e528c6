"""Checks that a run killed after any event resumes to exactly the run that was not killed."""

import random
import shutil
from pathlib import Path

import msgspec
import pytest

from rsi_engine.runs import events
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from support import inprocess
from support.cli import query
from support.model_server import fenced

SETTINGS = {
    "elite": {"population": 4, "elites": 3},
    "alphaevolve": {"migration_interval": 3},
    "shinka": {"migration_interval": 4, "reflection_interval": 4, "island_size": 3, "novelty": 0.9},
    "lineage": {"families": 3, "batch_size": 2, "vote_lead": 2, "cull_percent": 50},
    "sample": {},
}


async def events_without_times(out):
    kept = (
        e for e in await inprocess.logged(out) if not isinstance(e, events.Opened | events.Started)
    )
    timeless = ({**msgspec.to_builtins(e), "seq": 0, "time": 0, "seconds": 0} for e in kept)
    return list(timeless)


@pytest.mark.parametrize("has_model", [False, True], ids=["free", "model"])
@pytest.mark.parametrize("search", SETTINGS)
async def test_a_run_cut_at_any_event_resumes_to_the_same_run(hill, server, search, has_model):
    server.script = inprocess.climber()
    one_job = {
        "concurrency": 1,
        "generation_concurrency": 1,
        "seeds": "0-1",
        "heldout_seeds": "8-9",
    }
    options = {
        "search": search,
        "proposals": 14,
        "controller": "bandit" if search == "shinka" else "mix",
    }
    state = await inprocess.run(
        hill, "whole", server if has_model else None, **one_job | options | SETTINGS[search]
    )
    assert (state.engine.stopped.status, state.proposals) == ("finished", 14)
    whole = await events_without_times("whole")

    cuts = range(1, state.seq)
    for cut in cuts if search == "elite" else random.Random(0).sample(cuts, 8):
        shutil.copytree("whole", out := f"cut-{cut}")
        query(out, f"DELETE FROM events WHERE seq > {cut}")
        shutil.rmtree(f"{out}/programs")
        [(stored,)], calls = query(out, "SELECT count(*) FROM calls"), len(server.bodies)
        await inprocess.finish(RunFolder(Path(out).absolute()))
        assert await events_without_times(out) == whole, f"cut after event {cut}"
        assert len(server.bodies) - calls == state.usage.total.calls - stored
        assert Path(out, "best.py").read_text() == state.best.code


async def test_a_run_killed_before_a_tie_was_settled_settles_it_on_resume(hill, server):
    server.script = [fenced(inprocess.HILL.format("3.0, " * 8) + f"x = {x}") for x in (1111, 1)]
    inprocess.write_hill(hill, noisy=True)
    options = {"seeds": "0-99", "heldout_seeds": "1000-1001", "generation_concurrency": 1}
    whole = await inprocess.run(hill, "run", server, proposals=3, concurrency=1, **options)
    [promoted] = await inprocess.logged("run", events.Promoted)
    assert [each.id for each in whole.leaders.history] == ["c0", "c1", "c2"]

    query("run", f"DELETE FROM events WHERE seq >= {promoted.seq}")
    folder = RunFolder(Path("run").absolute())
    assert (await read_state(folder)).best.id == "c1", "reading a log decides nothing"
    resumed = await inprocess.finish(folder)
    assert resumed.best is resumed.leaders.ranking()[0] is resumed.candidates["c2"]
    assert Path("run/best.py").read_text() == whole.best.code
