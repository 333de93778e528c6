"""Creates runs, and starts and stops their engines, which outlive the command that began them."""

import asyncio
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import msgspec

from rsi_engine.config.budget import shares_used
from rsi_engine.config.spec import Budget
from rsi_engine.core import commands, events
from rsi_engine.core.search_state import SearchState
from rsi_engine.core.state import RunState
from rsi_engine.core.state_factory import new_state
from rsi_engine.core.summary import summarise
from rsi_engine.llm.providers import check_dollars, unknown_price
from rsi_engine.runner.planning import Plan
from rsi_engine.storage import inbox, run_index
from rsi_engine.storage.database import create_database
from rsi_engine.storage.reader import Listener, open_reader
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError, UsageError, explaining_os_errors

_POLL_SECONDS = 0.02
# The engine does little arithmetic, and idle BLAS threads would spin on the candidates' cores.
_ENGINE_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


async def create_run(plan: Plan, out: Path | None = None) -> RunFolder:
    slug = re.sub(r"[^a-z0-9]+", "-", plan.task.name.lower()).strip("-")[:24].strip("-")
    run_id = f"{slug or 'run'}-{secrets.token_hex(3)}"
    folder = RunFolder(Path(os.path.realpath(out or run_index.DEFAULT_PARENT / run_id)))
    started = events.Started(
        seq=1, time=time.time(), id=run_id, spec=plan.spec, task=plan.task, study=plan.study
    )
    with explaining_os_errors(f"Cannot make the run's folder {folder.path}", UsageError):
        if folder.path.exists() and (not folder.path.is_dir() or any(folder.path.iterdir())):
            fix = f", or `rsi-tui resume {out}`" if folder.database.exists() else ""
            raise UsageError(f"--out {out} is not empty. Choose a new or empty folder{fix}.")
        folder.inbox.mkdir(mode=0o700, parents=True)
        for place, files in ((folder.task, plan.files), (folder.prompts, plan.prompts)):
            for name, content in files.items():
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                (place / name).write_bytes(content)
        if plan.controller_weights:
            folder.controller.write_bytes(plan.controller_weights)
    summary = msgspec.json.encode(summarise(new_state(started)))
    await create_database(folder.database, started, summary)
    return folder


async def start(plan: Plan, out: Path | None, listener: Listener) -> RunFolder:
    """Starts a run, and waits until it is set up. A run that is refused is deleted again."""
    existed = out is not None and out.exists()
    folder = await create_run(plan, out)
    run_index.remember(folder)
    try:
        await _start_engine(folder, listener)
    except RunError as error:
        if not isinstance(error, EngineDied):
            run_index.forget(folder)
            shutil.rmtree(folder.path, ignore_errors=True)
            if existed:
                folder.path.mkdir(exist_ok=True)
        raise
    return folder


async def resume(folder: RunFolder, more: Budget, listener: Listener) -> bool:
    """Adds budget, and starts an engine if none is live. Returns False if there is no work."""
    run_index.remember(folder)
    async with open_reader(folder) as reader:
        await reader.catch_up()
        if more != Budget():
            _check_extension(reader.state, more)
            inbox.send(folder, commands.Extend(more))
        # An engine that is just finishing may or may not see the command.
        while reader.is_live and any(inbox.waiting(folder)):
            await asyncio.sleep(_POLL_SECONDS)
            await reader.catch_up()
        if reader.is_live or (reader.status == "finished" and not any(inbox.waiting(folder))):
            return reader.is_live or more != Budget()
    await _start_engine(folder, listener)
    return True


def _check_extension(state: RunState, more: Budget) -> None:
    """Checks more budget before it is logged, since a logged command cannot be taken back."""
    if not isinstance(state, SearchState):
        raise UsageError("A training run or a lab has a fixed length. Resume it with no budget.")
    used, budget = state.used(state.clock.updated), state.extended_budget(more)
    if budget.dollars and state.usage.total.unpriced_calls:
        raise unknown_price(state.usage.unpriced_models)
    if more.dollars:
        check_dollars(state.spec.models, budget)
    if shares_used(budget, used).get("dollars", 0) >= 1:
        raise UsageError(f"Its budget of ${budget.dollars:g} is spent. To go on, add --dollars.")


async def stop(folder: RunFolder) -> bool:
    """Asks the engine to stop, and waits for it. Returns False if there was none."""
    if not folder.is_live():
        return False
    inbox.send(folder, commands.Stop())
    while folder.is_live():
        await asyncio.sleep(_POLL_SECONDS)
    return True


def delete(folder: RunFolder) -> None:
    with explaining_os_errors(f"Cannot delete {folder.path}"), folder.locked():
        shutil.rmtree(folder.path)
    run_index.forget(folder)


class EngineDied(RunError):
    """The engine's process ended without logging why. Its last line of output is quoted."""

    def __init__(self, folder: RunFolder) -> None:
        try:
            last = folder.engine_log.read_text(errors="replace").strip().rpartition("\n")[2]
        except OSError:
            last = ""
        # The line "engine PID started" is printed first, and names no cause.
        cause = f": {last[:300].rstrip('.')}" if last and not last.startswith("engine ") else ""
        super().__init__(f"The engine died{cause}. {_how_to_resume(folder)}")


def failure_of(folder: RunFolder, state: RunState) -> RunError | None:
    """Returns what went wrong in a run whose engine has ended, if anything did."""
    if (stopped := state.engine.stopped) is None:
        return EngineDied(folder)
    return stopped.as_error(_how_to_resume(folder)) if stopped.status == "failed" else None


def _how_to_resume(folder: RunFolder) -> str:
    return f"Continue with: rsi-tui resume {shlex.quote(str(folder.path))}"


async def _start_engine(folder: RunFolder, listener: Listener) -> None:
    """Starts the engine's process, and follows its log until the run is set up or has failed."""
    for name, command in inbox.waiting(folder):
        if isinstance(command, commands.Stop):  # Meant for an earlier engine.
            inbox.discard(folder, name)
    async with open_reader(folder) as reader:
        await reader.catch_up()
        engine, state, opened = _spawn(folder), reader.state, False
        before = state.seq

        def note(event: events.Event, state: RunState) -> None:
            nonlocal opened
            opened |= isinstance(event, events.Opened)
            listener(event, state)

        try:
            while True:
                exited = engine.poll() is not None
                await reader.catch_up(note)
                if opened and state.is_set_up:
                    return
                if exited and state.engine.stopped and state.engine.stopped.seq > before:
                    if state.engine.stopped.status != "failed":
                        return
                    raise state.engine.stopped.as_error()
                if exited and not reader.is_live:  # If live, another engine took the lock first.
                    raise EngineDied(folder)
                await asyncio.sleep(_POLL_SECONDS)
        except asyncio.CancelledError:
            engine.terminate()
            await asyncio.to_thread(engine.wait)
            raise


def _spawn(folder: RunFolder) -> "subprocess.Popen[bytes]":
    failure = f"Cannot start an engine in {folder.path}"
    with explaining_os_errors(failure), folder.engine_log.open("ab") as log:
        engine = subprocess.Popen(
            [sys.executable, "-P", "-m", "rsi_engine", folder.path],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=folder.path,
            env=os.environ | _ENGINE_ENVIRONMENT,
            start_new_session=True,
        )
    threading.Thread(target=engine.wait, daemon=True).start()  # So that it leaves no zombie.
    return engine
