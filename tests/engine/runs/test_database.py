"""Checks that a damaged database, a full disk or a killed engine loses nothing committed."""

import asyncio
import json
import os
import random
import resource
import shutil
import threading
import time
from pathlib import Path

import pytest

from rsi_engine.runs.storage.reader import open_reader, read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.runs.storage.run_index import list_runs
from rsi_engine.util.errors import RunError
from support import inprocess
from support.cli import count, query, rsi, show, spawn, stop_engine, wait_for

BUSY = ["--sandbox", "local", "--unconfined", "--operators", "mutate", "--out", "run"]


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGE = {
    "cut short": cut_short,
    "not a database": lambda path: path.write_text("hello" * 100),
    "empty": lambda path: path.write_bytes(b""),
    "an event missing": lambda path: query(path.parent, "DELETE FROM events WHERE seq = 5"),
    "an event garbled": lambda path: query(
        path.parent, "UPDATE events SET data = '{' WHERE seq = 5"
    ),
}


@pytest.mark.parametrize("while_opening", [True, False])
async def test_a_reader_leaves_no_thread_however_often_it_is_cancelled(hill, while_opening):
    folder, is_open = await inprocess.create(hill, proposals=1), asyncio.Event()

    async def follow():
        async with open_reader(folder):
            is_open.set()
            await asyncio.Event().wait()

    for _ in range(20):
        is_open.clear()
        before, following = set(threading.enumerate()), asyncio.create_task(follow())
        await (asyncio.sleep(0) if while_opening else is_open.wait())
        while following.cancel():
            await asyncio.sleep(0)
        assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_log_is_named_and_left_as_it_is(hill, damage):
    await inprocess.run(hill, "runs/a", proposals=30, operators="mutate")
    DAMAGE[damage](path := Path("runs/a/events.db"))
    before, folder = path.read_bytes(), RunFolder(path.parent.absolute())
    for use in (read_state, inprocess.finish):
        with pytest.raises(RunError, match=r"events\.db is damaged.*programs/"):
            await use(folder)
    assert path.read_bytes() == before


async def test_a_damaged_or_newer_run_hides_no_other(hill):
    await inprocess.run(hill, "runs/sound", proposals=1)
    for name in ("damaged", "newer"):
        shutil.copytree("runs/sound", f"runs/{name}")
    Path("runs/damaged/events.db").write_text("no")
    query("runs/newer", "PRAGMA user_version = 99")
    assert sorted(run.summary.status for run in await list_runs()) == [
        "damaged",
        "finished",
        "newer",
    ]
    assert "Upgrade rsi-tui" in rsi("resume", "runs/newer", code=1).stderr


def test_a_disk_that_takes_no_more_stops_the_run_resumably():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    done = rsi(
        "run",
        inprocess.write_hill(),
        *BUSY,
        "--proposals",
        400,
        "--json",
        code=1,
        preexec_fn=limit_file_size,
    )
    assert "disk is full" in done.stderr and "rsi-tui resume" in done.stderr
    seen = [json.loads(line) for line in done.stdout.splitlines()]
    rsi("resume", "run")
    stored = [json.loads(data) for (data,) in query("run", "SELECT data FROM events")]
    assert stored[: len(seen)] == seen
    assert show("run")["proposals"] == 400


def test_killing_an_engine_as_it_writes_loses_nothing_that_was_committed():
    viewer, rng = spawn("run", inprocess.write_hill(), *BUSY, "--minutes", 5), random.Random(0)
    folder = RunFolder(Path(os.path.realpath("run")))
    for round_ in range(1, 4):
        wait_for(lambda: count("run", "opened") == round_ and count("run", "scored") > 5)  # noqa: B023
        time.sleep(rng.uniform(0.1, 0.3))
        committed = query("run", "SELECT data FROM events")
        stop_engine(folder)
        viewer.communicate()
        assert query("run", "PRAGMA integrity_check") == [("ok",)]
        assert query("run", "SELECT data FROM events")[: len(committed)] == committed
        viewer = spawn("resume", "run")
    wait_for(lambda: count("run", "opened") == 4)
    rsi("stop", "run")
    assert viewer.wait() == 0
