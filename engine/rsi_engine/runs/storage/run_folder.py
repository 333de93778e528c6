"""Names the files in a run's folder, and holds the lock that lets only one engine write there."""

import contextlib
import fcntl
import functools
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rsi_engine.util.errors import UsageError, explaining_os_errors

_LOCK_TIMEOUT_SECONDS = 0.5


def _entry(name: str) -> "functools.cached_property[Path]":
    """Makes a property that gives the path of one file or folder in the run's folder."""
    return functools.cached_property(lambda folder: folder.path / name)


@dataclass(frozen=True)
class RunFolder:
    """Is the folder of one run. `docs/runs.md` says what each file in it holds."""

    path: Path

    database = _entry("events.db")
    engine_log = _entry("run.log")
    programs = _entry("programs")
    task = _entry("task")
    prompts = _entry("prompts")
    checkpoints = _entry("checkpoints")
    controller = _entry("controller.json")
    edits = _entry("edits")
    results = _entry("results")
    tensorboard = _entry("tensorboard")
    videos = _entry("videos")
    inbox = _entry("inbox")
    live_work = _entry("live.json")
    _lock = _entry("engine.lock")

    def read_task_file(self, name: str) -> bytes:
        """Reads a file of the run's own copy of its task."""
        with explaining_os_errors(f"Cannot read {self.task / name}"):
            return (self.task / name).read_bytes()

    def best_program(self, suffix: str) -> Path:
        """Returns the path of the file that holds the run's best program."""
        return self.path / f"best{suffix}"

    def short_program(self, name: str) -> Path:
        """Returns the path of the file that holds a shorter policy than the best."""
        return self.path / f"{name}.py"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Takes the engine's lock. The kernel releases it however the process ends."""
        descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o644)
        with os.fdopen(descriptor, "r+b", buffering=0) as lock:
            self._take_lock(descriptor)
            lock.write(b"%10d\n" % os.getpid())
            yield

    def _take_lock(self, descriptor: int) -> None:
        deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:  # A call of `engine_pid` also holds it for a moment.
                if time.monotonic() > deadline:
                    owner = f"an engine (process {self.engine_pid()})"
                    raise UsageError(f"{self.path} already has {owner}.") from None
                time.sleep(0.01)
            except OSError as error:
                raise UsageError(
                    f"The file system of {self.path} has no locks ({error.strerror}), and a "
                    "run needs them. Put the run on a local disk, with --out."
                ) from error

    def engine_pid(self) -> int | None:
        """Returns the id of the process that holds the lock, or None if none does."""
        with contextlib.suppress(OSError), self._lock.open("rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read().strip() or 0)
        return None

    def last_opened(self) -> int:
        """Returns a time stamp that changes whenever an engine takes the lock."""
        with contextlib.suppress(OSError):
            return self._lock.stat().st_mtime_ns
        return 0

    def is_live(self) -> bool:
        """Says whether an engine is working on the run now."""
        return self.engine_pid() is not None
