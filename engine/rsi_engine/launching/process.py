"""Runs the engine's process: takes the run's lock, replays its log, works, and logs the ending."""

import asyncio
import contextlib
import os
import signal
import sys
import traceback
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from rsi_engine.launching.search_run import SearchRun
from rsi_engine.launching.study_run import StudyRun
from rsi_engine.launching.verify_run import VerifyRun
from rsi_engine.runs import events
from rsi_engine.runs.command_handler import CommandHandler
from rsi_engine.runs.storage.reader import RunReader, open_reader
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.util.errors import RunError, describe_os_error


def main(path: Path) -> int:
    """Runs the engine of the run in this folder, and returns the process's exit status."""
    print(f"engine {os.getpid()} started", file=sys.stderr, flush=True)
    try:
        return asyncio.run(run_engine(RunFolder(path.resolve()), handle_signals=True)).exit_code
    except RunError as error:  # It could not be logged, so the launcher reads it from run.log.
        with contextlib.suppress(OSError):
            print(error, file=sys.stderr, flush=True)
        return error.exit_code


async def run_engine(folder: RunFolder, *, handle_signals: bool = False) -> events.Stopped:
    """Works on a run until it ends or is stopped, and returns the event that says which."""
    with folder.locked():
        async with open_reader(folder, writable=True) as reader:
            run = await _run_for(reader)
            await reader.catch_up(run.tell)
            writer = EventWriter[Any](folder, reader.database, reader.state, run.tell)
            handler = CommandHandler(writer)
            if handle_signals:
                for number in (signal.SIGINT, signal.SIGTERM):
                    asyncio.get_running_loop().add_signal_handler(number, handler.request_stop)
            async with writer.committing():
                ending = await _ending_of(run.work(writer, handler), handler)
                writer.log(ending)
            return ending


async def _run_for(reader: RunReader) -> SearchRun | StudyRun | VerifyRun:
    started = await reader.database.first_event()
    if started.study:
        return StudyRun()
    if started.task.change:
        return VerifyRun()
    return SearchRun(reader.folder, started, await reader.database.commands())


async def _ending_of(work: Coroutine[Any, Any, str], handler: CommandHandler) -> events.Stopped:
    try:
        reason = await handler.supervise(work)
    except RunError as error:
        return events.Stopped.by(error)
    except OSError as error:
        traceback.print_exc()
        return events.Stopped.by(RunError(describe_os_error(error)))
    except Exception as error:  # A bug of ours. The run must still end resumably, and say so.
        traceback.print_exc()
        cause = f"{type(error).__name__}: {error}"
        reason = f"Internal error ({cause}). See {handler.folder.engine_log}."
        return events.Stopped(status="failed", reason=reason, exit_code=1)
    if reason is None:
        return events.Stopped(status="stopped", reason="stopped on request")
    return events.Stopped(status="finished", reason=reason)
