"""Stores a small run of each kind, for a new format: `PYTHONPATH=tests python THIS_FILE`."""

import contextlib
import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path

from rsi_engine.store import FORMAT_VERSION
from support.cli import count, query, rsi, show, spawn, wait_for
from support.inprocess import climber, write_hill
from support.model_server import ModelServer
from support.stored import ARCHIVES

ONE_JOB = ["--concurrency", 1, "--generation-concurrency", 1]


def keep(name):
    query(name, "VACUUM")
    shown = show(name)
    del shown["path"]
    if shown["best"]:
        del shown["best"]["path"]
    Path(name, "shown.json").write_text(json.dumps(shown))
    with zipfile.ZipFile(PLACE / f"{name}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(Path(name).rglob("[!.]*")):
            if path.name not in ("run.log", "engine.lock") and path.suffix not in (".png", ".pyc"):
                archive.write(path, path.relative_to(name))


def main():
    small = ["--seeds", "0-7", "--heldout-seeds", "1000-1009", "--max-steps", 100]
    rsi(
        "run",
        "MountainCarContinuous-v0",
        *small,
        *ONE_JOB,
        "--controller",
        "dqn",
        "--proposals",
        2,
        "--operators",
        "tune,mutate",
        "--out",
        "learned",
    )
    rsi("run", "CartPole-v1", *small, *ONE_JOB, "--proposals", 14, "--out", "policy")
    hill = write_hill()
    for search in ("alphaevolve", "shinka", "lineage", "sample"):
        rsi("run", hill, "--search", search, *ONE_JOB, "--proposals", 25, "--out", search)
    with ModelServer() as server:
        server.script = climber(seed=0)
        flags = ["--price", "3,15", "--population", 8, "--elites", 3, "--proposals", 40]
        rsi("run", hill, *server.flags, *flags, *ONE_JOB, "--out", "model")
    # As if its engine had been killed just after paying for a reply.
    query(
        "model",
        "DELETE FROM events WHERE seq > (SELECT max(seq) FROM events WHERE type = 'replied')",
    )
    query(
        "model", "UPDATE summary SET data = json_set(data, '$.status', 'running', '$.reason', null)"
    )
    learners = [
        "--hidden",
        "8",
        "--seeds",
        "0-1",
        "--buffer",
        300,
        "--steps",
        6000,
        "--device",
        "cpu",
    ]
    viewer = spawn("train", "CartPole-v1", *learners, *small[2:], "--out", "training")
    wait_for(lambda: count("training", "observed") > 12)
    rsi("stop", "training")
    viewer.wait()
    rsi("lab", "codelab", "--published", "--seeds", "0-1", "--device", "cpu", "--out", "codelab")
    for path in Path().glob("*/events.db"):
        keep(path.parent.name)


PLACE = ARCHIVES / str(FORMAT_VERSION)
if PLACE.exists():
    sys.exit(f"Format {FORMAT_VERSION} is stored already.")
PLACE.mkdir(parents=True)
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    os.environ["XDG_STATE_HOME"] = scratch
    main()
