"""Checks that a candidate that tied and was then promoted is shown first, and is announced."""

from pathlib import Path

import msgspec

from rsi_engine.launching import launch
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import events
from rsi_engine.runs.state.summary import summarise
from rsi_engine.runs.storage.database import open_database
from rsi_engine.runs.storage.reader import read_state
from rsi_tui.app.application import RsiApp
from rsi_tui.rendering.run_kinds import view_of
from support.cli import rsi
from support.screen import shown


def scored(id, score):
    return [
        events.Asked(candidate=id, operator="mutate"),
        events.Written(candidate=id, code="pass"),
        events.Scored(candidate=id, score=score, scores=(score,), fingerprint=id),
    ]


async def append(folder, *batch):
    """Adds events to the run's log, and returns the state that results."""
    state = await read_state(folder)
    numbered = [msgspec.structs.replace(e, seq=n) for n, e in enumerate(batch, state.seq + 1)]
    async with open_database(folder.database, writable=True) as database:
        await database.append(numbered, msgspec.json.encode(summarise(state)))
    return await read_state(folder)


def listed_ids(app):
    leaderboard = app.screen.query_one("#leaderboard")
    return [leaderboard.key_of(row) for row in leaderboard.rows]


async def test_a_promoted_tie_leads_until_a_higher_score_comes():
    folder = await launch.create_run(make_plan("CartPole-v1", {}), Path("run"))
    await append(folder, *scored("c0", 1), *scored("c1", 5), *scored("c2", 5), *scored("c3", 5))
    app = RsiApp(folder)
    with folder.locked():
        async with app.run_test(size=(160, 48)):
            await shown(app, "4 scored")
            assert listed_ids(app) == ["c1", "c2", "c3", "c0"]
            state = await append(folder, promoted := events.Promoted(candidate="c3"))
            await shown(app, "★ c3 promoted to best")
            assert listed_ids(app) == ["c3", "c1", "c2", "c0"]
            assert view_of(state).is_printed(promoted)
            assert rsi("show", "run").stdout.splitlines()[1].startswith("c3 ")
            await append(folder, *scored("c4", 6))
            await shown(app, "5 scored")
            assert listed_ids(app) == ["c4", "c1", "c2", "c3", "c0"]
