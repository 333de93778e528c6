"""Runs the real `rsi-tui` command, and queries the runs that it stores."""

import concurrent.futures
import contextlib
import io
import json
import logging
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path
from unittest import mock

from rsi_tui.cli.main import main

COMMAND = [sys.executable, "-P", "-m", "rsi_tui"]
_TIMEOUT_SECONDS = 240


def rsi(*arguments, code=0, own_process=False, **options):
    """Runs the command to its end, checks its exit code, and returns what it printed.

    It runs in this process, which saves starting Python, unless `own_process` or an option of
    `subprocess.run` is given. An engine that it starts is always a process of its own.
    """
    words = [str(argument) for argument in arguments]
    if own_process or options:
        done = subprocess.run(
            [*COMMAND, *words], capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, **options
        )
    else:
        done = _run_in_this_process(words)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def _run_in_this_process(words):
    stdout = io.TextIOWrapper(io.BytesIO(), "utf-8")
    stderr = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with (
        mock.patch.multiple(sys, argv=["rsi-tui", *words], stdout=stdout, stderr=stderr),
        _logging_to(stderr),
    ):
        code = _exit_code_of_main()
    stdout.seek(0)
    stderr.seek(0)
    return subprocess.CompletedProcess(words, code, stdout.read(), stderr.read())


@contextlib.contextmanager
def _logging_to(stream):
    """Prints what libraries log, such as a task's lost exception, as Python does without pytest."""
    handler = logging.StreamHandler(stream)
    handler.setLevel(logging.WARNING)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def _exit_code_of_main():
    """Calls `main` in a thread, so that it leaves the test's event loop and signals alone."""
    ending = concurrent.futures.Future()

    def call_main():
        try:
            main()
        except SystemExit as request:
            ending.set_result(request.code)
        except BaseException as error:
            ending.set_exception(error)

    threading.Thread(target=call_main, daemon=True).start()
    return ending.result(_TIMEOUT_SECONDS)


def spawn(*arguments, **options):
    """Starts the command in a process of its own, and does not wait for it."""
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
