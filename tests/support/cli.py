"""Runs the real `rsi-tui` command in its own process, and queries the runs that it stores."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from pathlib import Path

COMMAND = [sys.executable, "-P", "-m", "rsi_tui"]


def rsi(*arguments, code=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def spawn(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def show(run):
    return json.loads(rsi("show", run, "--json").stdout)


def query(run, sql):
    path = Path(run, "events.db").absolute()
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as db, db:
        return db.execute(sql).fetchall()


def count(run, kind):
    try:
        return query(run, f"SELECT count(*) FROM events WHERE type = '{kind}'")[0][0]
    except sqlite3.OperationalError:
        return 0


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def stop_engine(folder, how=signal.SIGKILL):
    if (pid := folder.engine_pid()) and pid != os.getpid():
        os.kill(pid, how)
        wait_for(lambda: not folder.is_live())


def write(folder, **files):
    """Writes files named by the keywords: `task_toml="…"` writes `task.toml`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / ".".join(name.rsplit("_", 1))).write_text(textwrap.dedent(text).lstrip("\n"))
    return folder
