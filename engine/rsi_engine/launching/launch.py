"""Creates runs, and starts and stops their engines, which outlive the command that began them."""

import asyncio
import contextlib
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import msgspec

from rsi_engine.config.budget import shares_used
from rsi_engine.config.spec import Budget, Spec
from rsi_engine.launching.changes import plan_change
from rsi_engine.launching.planning import Plan
from rsi_engine.models.transport.providers import check_dollars, unknown_price
from rsi_engine.proposing.operators.registry import calls_models
from rsi_engine.runs import commands, events, upgrades
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.factory import new_state
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.study_state import TrainingState
from rsi_engine.runs.state.summary import summarise
from rsi_engine.runs.storage import inbox, run_index
from rsi_engine.runs.storage.database import create_database
from rsi_engine.runs.storage.reader import Listener, open_reader
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.search.controllers.registry import CONTROLLERS
from rsi_engine.tasks.fingerprint import checked_fingerprint
from rsi_engine.util.errors import RunError, UsageError, explaining_os_errors
from rsi_engine.util.files import write_file
from rsi_engine.util.keys import masked_throughout

_POLL_SECONDS = 0.02
# The engine does little arithmetic, and idle BLAS threads would spin on the candidates' cores.
_ENGINE_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


async def create_run(plan: Plan, out: Path | None = None) -> RunFolder:
    """Makes a run's folder and its first event, and starts nothing."""
    slug = re.sub(r"[^a-z0-9]+", "-", plan.task.name.lower()).strip("-")[:24].strip("-")
    run_id = f"{slug or 'run'}-{secrets.token_hex(3)}"
    folder = RunFolder(Path(os.path.realpath(out or _default_parent(plan) / run_id)))
    started = events.Started(
        seq=1,
        time=time.time(),
        id=run_id,
        spec=plan.spec,
        task=plan.task,
        study=plan.study,
        origin=plan.origin,
    )
    with explaining_os_errors(f"Cannot make the run's folder {folder.path}", UsageError):
        if folder.path.exists() and (not folder.path.is_dir() or any(folder.path.iterdir())):
            fix = f", or `rsi-tui resume {out}`" if folder.database.exists() else ""
            raise UsageError(f"--out {out} is not empty. Choose a new or empty folder{fix}.")
        existed = folder.path.exists()
        folder.inbox.mkdir(mode=0o700, parents=True)
        with contextlib.suppress(PermissionError):  # Some file systems have no modes.
            folder.path.chmod(0o700)
        try:
            with folder.locked():  # Some file systems have no locks.
                pass
        except UsageError:
            _discard(folder, existed=existed)
            raise
        for place, files in ((folder.task, plan.files), (folder.prompts, plan.prompts)):
            for name, content in files.items():
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                if name.endswith("/"):
                    (place / name).mkdir(exist_ok=True)
                else:
                    (place / name).write_bytes(content)
        if plan.controller_weights:
            folder.controller.write_bytes(plan.controller_weights)
    summary = msgspec.json.encode(summarise(new_state(started)))
    await create_database(folder.database, masked_throughout(started), summary)
    return folder


def _discard(folder: RunFolder, *, existed: bool) -> None:
    """Deletes a run that never began, and leaves an empty folder if the user had made one."""
    shutil.rmtree(folder.path, ignore_errors=True)
    if existed:
        folder.path.mkdir(exist_ok=True)


def _default_parent(plan: Plan) -> Path:
    """Returns `./runs`, unless that would write into the repository that is to be improved."""
    repository = plan.task.repository
    if repository and run_index.DEFAULT_PARENT.resolve().is_relative_to(repository.root):
        return run_index.parent_outside_repository()
    return run_index.DEFAULT_PARENT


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
            _discard(folder, existed=existed)
        raise
    return folder


async def resume(
    folder: RunFolder,
    more: Budget,
    listener: Listener,
    steps: int = 0,
    options: Mapping[str, Any] | None = None,
) -> bool:
    """Adds budget, changes settings, and starts an engine. Returns False if there is no work."""
    run_index.remember(folder)
    async with open_reader(folder) as reader:
        await reader.catch_up()
        state = reader.state
        change = None
        is_extended = more != Budget() or steps > 0
        if isinstance(state, SearchState):
            if is_extended or options or not (reader.is_live or reader.status == "finished"):
                checked_fingerprint(folder, state)
            change = plan_change(folder, state, options) if options else None
        elif options:
            raise UsageError("Only a search can change its settings on the way.")
        if is_extended or change:
            _check_extension(state, more, steps, change.spec if change else None)
        if change:
            await _send_change(folder, change)
            await reader.catch_up()
        if is_extended:
            inbox.send(folder, commands.Extend(more, steps))
        # An engine that is just finishing may or may not see the command.
        while reader.is_live and any(inbox.waiting(folder)):
            await asyncio.sleep(_POLL_SECONDS)
            await reader.catch_up()
        if reader.is_live or (reader.status == "finished" and not any(inbox.waiting(folder))):
            return reader.is_live or is_extended
    await _start_engine(folder, listener)
    return True


async def _send_change(folder: RunFolder, change: commands.Change) -> None:
    """Stops any live engine, which keeps the replies on their way, and leaves it for the next."""
    weights = resolve_name(CONTROLLERS[change.spec.controller]).weights_to_store(None)
    if weights and not folder.controller.exists():
        write_file(folder.controller, weights)
    await stop(folder)
    inbox.send(folder, change)


def _check_extension(state: RunState, more: Budget, steps: int, changed: Spec | None) -> None:
    """Checks more budget before it is logged, since a logged command cannot be taken back."""
    if isinstance(state, TrainingState):
        if more.proposals or more.episodes or more.dollars:
            raise UsageError("A training run is extended by --steps, --minutes or --until.")
        if upgrades.has_lost_weights(state):
            raise UsageError("This run did not keep its weights, so it cannot go on.")
        return
    if state.task.change:
        raise UsageError("This run judges one change. Resume it with no flags, or verify again.")
    if not isinstance(state, SearchState):
        raise UsageError("A lab has a fixed length. Resume it with no budget.")
    if steps:
        raise UsageError("--steps is for a training run. Give a search --proposals or --minutes.")
    used = state.used(state.clock.updated)
    budget = state.extended_budget(more)
    spec = changed or state.spec
    unpriced = [name for name in state.usage.unpriced_models if not spec.models.price_of(name)]
    if budget.dollars and unpriced and spec.models.proposers:
        raise unknown_price(unpriced)
    if more.dollars or changed:
        check_dollars(spec.models, budget, is_called=calls_models(spec))
    if shares_used(budget, used).get("dollars", 0) >= 1 and spec.models.proposers:
        free = "--agent none" if spec.models.agent else ""
        free = f"--model none {free}".strip() if spec.models.names else free
        raise UsageError(
            f"Its budget of ${budget.dollars:g} is spent. To go on, add --dollars. "
            f"To go on for free, add {free}."
        )


async def stop(folder: RunFolder) -> bool:
    """Asks the engine to stop, and waits for it. Returns False if there was none."""
    if not folder.is_live():
        return False
    inbox.send(folder, commands.Stop())
    while folder.is_live():
        await asyncio.sleep(_POLL_SECONDS)
    return True


def delete(folder: RunFolder) -> None:
    """Deletes a run that has no live engine."""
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
    if not folder.database.exists():
        cause = f"{folder.path} was moved or deleted while its run was live."
        return RunError(f"{cause} If it was moved, continue with: rsi-tui resume NEW-PATH")
    stopped = state.engine.stopped
    if stopped is None:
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
        engine = _spawn(folder)
        state = reader.state
        opened = False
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
