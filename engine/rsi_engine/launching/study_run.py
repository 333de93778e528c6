"""Does the engine's work for a training run or a lab, which a child process carries out.

The child prints events, and the engine logs them. The engine steers it with `StudyCommand`s.
"""

import asyncio
import contextlib
import math
import os
import signal
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec

from rsi_engine.config.study import StudyCommand, StudyJob
from rsi_engine.runs import events
from rsi_engine.runs.command_handler import CommandHandler
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.study_state import StudyState, TrainingState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.util.errors import RunError, explaining_os_errors
from rsi_engine.util.files import write_file

_LINE_LIMIT = 1 << 31
_POLL_SECONDS = 0.1
_PACKAGES = {"train": "rsi_engine.training.studies", "lab": "rsi_engine.training.labs"}
_decode = msgspec.json.Decoder(list[events.Event]).decode


class StudyRun:
    """Runs `train` or `lab` in a child process. `process.py` uses this or a `SearchRun`."""

    def tell(self, event: events.Event, state: RunState) -> None:
        """Does nothing: a study resumes from its checkpoint, not from its events."""

    async def work(self, writer: EventWriter[StudyState], handler: CommandHandler) -> str:
        """Runs the study to its end. If cancelled, it waits for one last checkpoint."""
        state = writer.state
        _link_large_files(writer)
        while True:  # It runs again if the user has added to the limits meanwhile.
            limits = _limits(state)
            ending = await _run_child(writer)
            if limits == _limits(state):
                break
        if writer.folder.results.exists():
            _draw_figures(writer)
        return ending.reason or _usual_reason(state)


def _limits(state: StudyState) -> tuple[int, float | None]:
    """Returns the limits that the child applies itself: the steps, and the score to stop at."""
    steps = state.total_steps if isinstance(state, TrainingState) else 0
    return steps, state.budget.target


def _usual_reason(state: StudyState) -> str:
    """Says why the study has ended, when its process gives no reason of its own."""
    if not isinstance(state, TrainingState):
        return "measured"
    if state.has_reached_target:
        return f"every seed reached {state.budget.target:g}"
    if state.steps >= state.total_steps:
        return "trained"
    return "its minutes are used"


def _draw_figures(writer: EventWriter[StudyState]) -> None:
    from rsi_engine.analysis import figures  # matplotlib takes a second to load.

    for name, figure in figures.of_study(writer.state).items():
        write_file(writer.folder.results / f"{name}.png", figures.png(figure))


def _link_large_files(writer: EventWriter[StudyState]) -> None:
    for name, source in writer.state.task.mounted.items():
        link = writer.folder.task / name
        with explaining_os_errors(f"Cannot link {source}"), contextlib.suppress(FileExistsError):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)


def _job(state: StudyState) -> StudyJob:
    env_args = state.task.env_args | state.spec.evaluation.env_args
    evaluation = msgspec.structs.replace(state.spec.evaluation, env_args=env_args)
    steps, until = _limits(state)
    job = StudyJob(state.study, state.task.env_id, evaluation, state.checkpoint, steps, until)
    if isinstance(state, TrainingState):
        job.candidates = len(state.candidates)
        job.reported_steps = tuple(state.reported_steps)
    return job


async def _run_child(writer: EventWriter[StudyState]) -> events.Stopped:
    """Runs the study's process once, and returns its ending. Raises if it fails or dies."""
    async with _child_process(writer) as child:
        assert child.stdin and child.stdout
        listening = asyncio.create_task(_log_events(writer, child.stdout))
        try:
            await _steer(writer.state, child.stdin, listening)
        except asyncio.CancelledError:
            child.stdin.write(StudyCommand.STOP)
            await listening
            raise
        finally:
            listening.cancel()
    ending = listening.result()
    if ending is None:
        raise RunError(f"The training process died. See {writer.folder.engine_log}.")
    if ending.status == "failed":
        raise ending.as_error()
    return ending


@contextlib.asynccontextmanager
async def _child_process(
    writer: EventWriter[StudyState],
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Runs the study in a process group that ends with this block, or with the engine.

    A killed engine cannot clean up, and a busy child cannot notice. So the group's leader is a
    shell, which kills the group once its pipe from the engine has closed.
    """
    guard = await asyncio.create_subprocess_shell(
        "read line; kill -s KILL 0", stdin=asyncio.subprocess.PIPE, process_group=0
    )
    started = [guard]
    try:
        child = await _start_child(writer, guard.pid)
        started.append(child)
        yield child
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(guard.pid, signal.SIGKILL)
        for process in started:
            await process.wait()


async def _start_child(writer: EventWriter[StudyState], group: int) -> asyncio.subprocess.Process:
    """Starts a new interpreter, and never a fork: CUDA does not survive one."""
    package = _PACKAGES[writer.state.study.kind]
    job = msgspec.json.encode(_job(writer.state))
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", package, job),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        cwd=writer.folder.path,
        env={key: value for key, value in os.environ.items() if not key.endswith("_API_KEY")},
        limit=_LINE_LIMIT,
        process_group=group,
    )


async def _steer(
    state: StudyState, stdin: asyncio.StreamWriter, listening: asyncio.Task[events.Stopped | None]
) -> None:
    """Tells the child when to pause, go on or finish, for as long as it is `listening` to it."""
    sent = StudyCommand.GO_ON
    while True:
        await asyncio.wait([listening], timeout=_POLL_SECONDS)
        if listening.done():
            return
        command = _command_for(state)
        if command != sent and sent != StudyCommand.TIME_IS_UP:
            stdin.write(command)
            sent = command


def _command_for(state: StudyState) -> StudyCommand:
    if state.clock.paused:
        return StudyCommand.PAUSE
    minutes = state.clock.seconds_at(time.time()) / 60
    is_late = minutes >= (state.budget.minutes or math.inf)
    if is_late and state.results.curves:  # Before its first point, it has nothing to report.
        return StudyCommand.TIME_IS_UP
    return StudyCommand.GO_ON


async def _log_events(
    writer: EventWriter[StudyState], lines: asyncio.StreamReader
) -> events.Stopped | None:
    """Logs the child's events until it reports its ending. Returns None if it dies first."""
    while (line := await lines.readline()).endswith(b"\n"):
        # A resumed lab may report its programs again. Those already logged are skipped.
        known = set(writer.state.candidates)
        for event in _decode(line):
            if isinstance(event, events.Stopped):
                return event
            if getattr(event, "candidate", None) not in known:
                writer.log(event)
            if isinstance(event, events.Checkpointed):
                await writer.commit()  # Until it is logged, a resume needs the older checkpoint.
                _delete_checkpoints_before(event.file, writer.folder.checkpoints)
    return None


def _delete_checkpoints_before(latest: str, folder: Path) -> None:
    for path in folder.glob("*"):
        if _checkpoint_number(path.name) < _checkpoint_number(latest):
            path.unlink()


def _checkpoint_number(file_name: str) -> int:
    return int(file_name.partition(".")[0])
