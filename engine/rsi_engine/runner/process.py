"""The engine's process: takes the lock, replays the log, runs the loop, and says why it ended."""

import asyncio
import contextlib
import os
import signal
import sys
import traceback
from pathlib import Path

from rsi_engine.controllers.bandit import Adviser, bandit
from rsi_engine.controllers.features import Experience
from rsi_engine.core import events
from rsi_engine.core.state import State
from rsi_engine.evaluation.sandbox import describe_gaps, open_sandbox
from rsi_engine.evolution.command_handler import CommandHandler
from rsi_engine.evolution.loop import Loop
from rsi_engine.evolution.pipeline import CandidatePipeline
from rsi_engine.llm.dispatcher import open_dispatcher
from rsi_engine.llm.providers import unknown_price
from rsi_engine.searches.registry import Replayed
from rsi_engine.storage.database import open_database
from rsi_engine.storage.reader import RunReader
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.storage.writer import EventWriter
from rsi_engine.tasks.files import read_files
from rsi_engine.util.errors import RunError


class _Replayed:
    """All that a resume rebuilds from the log, beside the state."""

    def __init__(self) -> None:
        self.search, self.experience = Replayed(), Experience()

    def tell(self, event: events.Event, state: State) -> None:
        self.search.tell(event, state)
        if state.spec.controller == "dqn":
            self.experience.tell(event, state)


def main(path: Path) -> int:
    print(f"engine {os.getpid()} started", file=sys.stderr, flush=True)
    try:
        return asyncio.run(run_engine(RunFolder(path.resolve()), handle_signals=True)).exit_code
    except RunError as error:  # The log cannot hold it, so the launcher reads it from run.log.
        with contextlib.suppress(OSError):
            print(error, file=sys.stderr, flush=True)
        return error.exit_code


async def run_engine(folder: RunFolder, *, handle_signals: bool = False) -> events.Stopped:
    with folder.locked():
        async with open_database(folder.database, writable=True) as store:
            reader, replayed = RunReader(folder, store), _Replayed()
            await reader.catch_up(replayed.tell)
            journal = EventWriter(folder, store, reader.state, replayed.tell)
            steering = CommandHandler(folder, journal)
            if handle_signals:
                for number in (signal.SIGINT, signal.SIGTERM):
                    asyncio.get_running_loop().add_signal_handler(number, steering.request_stop)
            async with journal.committing():
                ending = await _until_stopped(folder, journal, replayed, steering)
                journal.log(ending)
            return ending


async def _until_stopped(
    folder: RunFolder, journal: EventWriter, replayed: _Replayed, steering: CommandHandler
) -> events.Stopped:
    try:
        reason = await steering.supervise(_work(folder, journal, replayed, steering))
    except RunError as error:
        return events.Stopped.by(error)
    except Exception as error:  # A bug of ours. The run must still end resumably, and say so.
        traceback.print_exc()
        reason = f"Internal error ({type(error).__name__}: {error}). See {folder.engine_log}."
        return events.Stopped(status="failed", reason=reason, exit_code=1)
    if reason is None:
        return events.Stopped(status="stopped", reason="stopped on request")
    return events.Stopped(status="finished", reason=reason)


async def _work(
    folder: RunFolder, journal: EventWriter, replayed: _Replayed, steering: CommandHandler
) -> str:
    state = journal.state
    if state.study:
        from rsi_engine.runner.study_run import (
            conduct,  # With the planners, which a search can do without.
        )

        return await conduct(journal, state.study)
    files = read_files(folder.task)
    async with (
        open_sandbox(state.spec, state.task, files, journal.notice, folder) as sandbox,
        open_dispatcher(folder, journal, sandbox.environment, sandbox.report) as desk,
    ):
        journal.log(events.Opened(pid=os.getpid(), sandbox=sandbox.report))
        for caution in (*describe_gaps(sandbox.report, state.task), *state.task.cautions):
            journal.warn(caution)
        nursery = CandidatePipeline(journal, sandbox, desk)
        await nursery.score_start(sandbox.environment)
        await journal.commit()
        adviser = _adviser(folder, state, replayed.experience)
        reason = await Loop(
            journal, replayed.search.current, nursery, desk, steering, adviser
        ).run()
    if state.cannot_count_dollars:  # Only now, so that what was paid for has been scored.
        raise unknown_price(state.unpriced_models)
    return reason


def _adviser(folder: RunFolder, state: State, experience: Experience) -> Adviser | None:
    if state.spec.controller == "dqn":
        from rsi_engine.controllers.dqn import DQNController, read_weights

        return DQNController(read_weights(folder.controller), experience)
    return bandit if state.spec.controller == "bandit" else None
