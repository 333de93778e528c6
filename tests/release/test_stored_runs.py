"""Checks that every run that a release stored still opens, whole, and resumes."""

import json

import msgspec
import pytest

from rsi_engine.analysis.json_output import describe
from rsi_engine.config.spec import Budget
from rsi_engine.launching import process
from rsi_engine.runs import commands, events
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.study_state import StudyState
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.database import FORMAT_VERSION
from rsi_engine.runs.storage.reader import open_reader
from rsi_engine.runs.storage.run_index import list_runs
from support import inprocess, noisy, stored
from support.cli import query

EVERY = [(path.parent.name, path.stem) for path in sorted(stored.ARCHIVES.glob("*/*.zip"))]


def within(old, new):
    """Whether `new` says all that `old` did. It may say more."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_this_format_has_stored_runs():
    assert {name for version, name in EVERY if version == str(FORMAT_VERSION)} >= {
        "policy",
        "model",
        "training",
        "codelab",
    }


@pytest.mark.parametrize(("version", "name"), EVERY)
async def test_it_opens_whole_and_resumes(version, name, server):
    folder = stored.unpack(name, version)
    shown = json.loads((folder.path / "shown.json").read_text())
    async with open_reader(folder) as reader:
        await reader.catch_up()
    assert within(shown, json.loads(json.dumps(describe(reader.state, folder, reader.status))))
    [listed] = await list_runs()
    assert (listed.summary.id, listed.summary.status) == (shown["id"], shown["status"])

    before = reader.state
    if before.spec.models.names:
        is_hill = "weights" in before.candidates["c0"].code
        server.script = inprocess.climber(seed=1) if is_hill else noisy.replies([4.0, 5.0])
        query(
            folder.path,
            f"UPDATE events SET data = json_set(data, '$.spec.models.base_url', '{server.url}') WHERE seq = 1",
        )
    more = 0 if before.task.change else 2
    if isinstance(before, SearchState) and more:
        inbox.send(folder, commands.Extend(Budget(proposals=2)))
    assert (await process.run_engine(folder)).status == "finished"
    after = await inprocess.read_state(folder)
    assert query(folder.path, "PRAGMA user_version") == [(FORMAT_VERSION,)]
    assert not after.candidates.pending and [
        c.code for c in after.candidates.scored[: len(before.candidates.scored)]
    ] == [c.code for c in before.candidates.scored]
    assert (
        after.results.conclusions
        if isinstance(before, StudyState)
        else after.proposals == (before.budget.proposals or 1) + more
    )
    new_calls = 2 if name == "agent" else len(server.prompts)
    assert after.usage.total.calls == before.usage.total.calls + new_calls, "none is bought twice"
    if name == "prompts":
        assert [prompt.startswith("My own prompt") for prompt in server.prompts[:1]] == [True]


@pytest.mark.parametrize(("version", "name"), EVERY)
async def test_no_stored_field_is_dropped_when_it_is_read(version, name):
    """A renamed field would otherwise take its default without a word."""
    folder = stored.unpack(name, version)
    written = [json.loads(data) for (data,) in query(folder.path, "SELECT data FROM events")]
    read = await inprocess.logged(folder.path)
    assert within(written, json.loads(msgspec.json.encode(read)))


@pytest.mark.parametrize("kind", ["cull", "reseed"])
async def test_the_stored_runs_hold_the_rarer_decisions(kind):
    decisions = await inprocess.logged(stored.unpack(kind).path, events.Decided)
    assert kind in {decision.kind for decision in decisions}


async def test_a_tie_that_fresh_seeds_settled_keeps_its_winner():
    state = await inprocess.read_state(stored.unpack("tie"))
    assert state.best.id == "c2" and state.best.score == state.candidates["c1"].score
