"""Runs a study (a training run or a lab) in a child process, in stages, with checkpoints.

A checkpoint holds the results of the finished stages, and the whole state of the current one.
"""

import contextlib
import os
import select
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import torch

from rsi_engine.config.study import StudyCommand, StudyJob
from rsi_engine.runs import events
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.training.algorithms import devices
from rsi_engine.training.algorithms.stage import FunctionStage, Stage, StageResult, StateDict
from rsi_engine.util.errors import RunError

_CHECKPOINT_SECONDS = 10


class StopRequested(Exception):
    """Ends the study early, after the engine has asked for a stop and a checkpoint is saved."""


class Session:
    """Connects a study to the engine, which reads its events from `out` as lines of JSON.

    The engine writes its `StudyCommand`s to `command_fd`.
    """

    def __init__(
        self,
        out: BinaryIO,
        command_fd: int | None,
        checkpoints: Path,
        resume_from: str | None,
        device: torch.device,
    ) -> None:
        self._out = out
        self._command_fd = command_fd
        self._folder = checkpoints
        self.device = device
        self.folder = RunFolder(checkpoints.parent)
        self._resumed: dict[str, Any] = {"results": {}}
        self._checkpoint_number = 0
        if resume_from:
            self._resumed = _load(checkpoints / resume_from)
            self._checkpoint_number = int(Path(resume_from).stem)
        self._results: dict[str, Any] = self._resumed["results"]
        self._last_saved = time.monotonic()
        self._is_open = False
        self.is_out_of_time = False

    def emit(self, *batch: events.Event) -> None:
        """Sends events. The first call opens the run, so a failure before it leaves no run."""
        if not self._is_open:
            self._is_open = True
            batch = (events.Opened(pid=0, device=devices.describe(self.device)), *batch)
        if batch:
            self._out.write(msgspec.json.encode(batch) + b"\n")
            self._out.flush()

    def warn(self, text: str) -> None:
        """Sends a warning, which the run's summary repeats."""
        self.emit(events.Noticed(text=text, level="warning"))

    def run_stage(self, name: str, make: Callable[..., Stage], *args: Any) -> Any:
        """Runs or resumes the stage `make(*args)`, unless it has finished. Returns its value."""
        if name in self._results:
            return self._results[name]
        stage = make(*args)
        self._work(name, stage)
        self._results[name], last_events = stage.result()
        self.emit(*last_events)
        self._save_checkpoint(None, {})
        return self._results[name]

    def follow(self, name: str, stage: Stage) -> None:
        """Runs or resumes a stage, and keeps its last state, so that it can be extended later."""
        self._work(name, stage)
        self._save_checkpoint(name, stage.state_dict())

    def finished_value(self, name: str) -> Any:
        """Returns the value of the stage with this name, or None if it has not finished."""
        return self._results.get(name)

    def saved_arrays(self, name: str) -> dict[str, torch.Tensor]:
        """Returns the checkpoint's arrays, if it was taken during the stage with this name."""
        if self._resumed.get("stage") != name:
            return {}
        return dict(self._resumed["arrays"])

    def run_function(self, name: str, function: Callable[..., StageResult], *args: Any) -> Any:
        """Runs `function(*args)` as a stage, unless it has finished. Returns its value."""
        return self.run_stage(name, FunctionStage, lambda: function(*args))

    def _work(self, name: str, stage: Stage) -> None:
        saved = self.saved_arrays(name)
        if saved:
            stage.load(saved)
        for batch in stage.run():
            self.emit(*batch)
            is_stopping = self._should_stop()
            is_due = time.monotonic() - self._last_saved > _CHECKPOINT_SECONDS
            if is_stopping or is_due:
                self._save_checkpoint(name, stage.state_dict())
            if is_stopping:
                raise StopRequested

    def _should_stop(self) -> bool:
        """Reads the engine's commands, and blocks for as long as the study is paused."""
        if self._command_fd is None:
            return False
        is_paused = False
        while _has_input(self._command_fd, wait=is_paused):
            command = os.read(self._command_fd, 1)
            if not command:
                os._exit(1)  # The engine is dead, and another may start at any moment.
            if command in (StudyCommand.STOP, StudyCommand.TIME_IS_UP):
                self.is_out_of_time = command == StudyCommand.TIME_IS_UP
                return True
            is_paused = command == StudyCommand.PAUSE
        return False

    def _save_checkpoint(self, stage: str | None, arrays: StateDict) -> None:
        self._checkpoint_number += 1
        path = self._folder / f"{self._checkpoint_number}.pt"
        draft = path.with_suffix(f".{os.getpid()}.new")
        tensors = {key: torch.as_tensor(array).cpu() for key, array in arrays.items()}
        try:
            self._folder.mkdir(exist_ok=True)
            with draft.open("wb") as file:
                torch.save({"results": self._results, "stage": stage, "arrays": tensors}, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except (OSError, RuntimeError) as error:
            draft.unlink(missing_ok=True)
            raise RunError(f"Cannot write {path}. Is the disk full?") from error
        self.emit(events.Checkpointed(file=path.name))
        self._last_saved = time.monotonic()


def _has_input(fd: int, *, wait: bool) -> bool:
    readable, _, _ = select.select([fd], [], [], None if wait else 0)
    return bool(readable)


def _load(checkpoint: Path) -> Any:
    try:
        return torch.load(checkpoint, "cpu", weights_only=True)
    except Exception as error:  # torch raises many kinds of error for a bad file.
        raise RunError(f"{checkpoint} is damaged or missing.") from error


def main(run: Callable[[Session, StudyJob], None]) -> None:
    """Calls `run` on the job in `sys.argv` and exits. The working directory is the run's folder."""
    # Only this private copy of stdout reaches the engine, whatever an environment prints.
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    job = msgspec.json.decode(sys.argv[1], type=StudyJob)
    folder = RunFolder(Path.cwd())
    sys.path.insert(0, str(folder.task))
    np.seterr(all="ignore")  # The trainers check for divergence, and give a clearer message.
    try:
        devices.use_threads(job.study.threads)
        device = devices.choose(job.study.device)
        session = Session(out, sys.stdin.fileno(), folder.checkpoints, job.checkpoint, device)
        with contextlib.suppress(StopRequested):
            run(session, job)
            # The engine fills in the reason.
            session.emit(events.Stopped(status="finished", reason=""))
    except RunError as error:
        out.write(msgspec.json.encode([events.Stopped.by(error)]) + b"\n")
    except BaseException:
        traceback.print_exc()
        os._exit(1)  # A normal exit would wait for the workers, which wait for this process.
    out.close()
    os._exit(0)  # Unloading torch takes a second, and nothing needs it.
