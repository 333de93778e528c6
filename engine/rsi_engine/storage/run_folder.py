"""A run's folder, the lock on it, and finding runs from anywhere."""

import contextlib
import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from rsi_engine.util.errors import RunError, UsageError

DEFAULT_PARENT = Path("runs")
_LOCK_PATIENCE_SECONDS = 0.5


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "events.db"

    @property
    def engine_log(self) -> Path:
        return self.path / "run.log"

    def best_program(self, suffix: str) -> Path:
        return self.path / f"best{suffix}"

    @property
    def programs(self) -> Path:
        return self.path / "programs"

    @property
    def task(self) -> Path:
        return self.path / "task"

    @property
    def prompts(self) -> Path:
        return self.path / "prompts"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def controller(self) -> Path:
        return self.path / "controller.json"

    @property
    def edits(self) -> Path:
        return self.path / "edits"

    @property
    def results(self) -> Path:
        return self.path / "results"

    @property
    def videos(self) -> Path:
        return self.path / "videos"

    @property
    def inbox(self) -> Path:
        return self.path / "inbox"

    @property
    def _lock(self) -> Path:
        return self.path / "engine.lock"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Held by the one engine that may write. The kernel frees it however that engine ends."""
        deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
        with open(os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o644), "r+b", 0) as lock:  # noqa: PTH123
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:  # Perhaps only someone's `engine_pid`, for a moment.
                    if time.monotonic() > deadline:
                        message = (
                            f"{self.path} already has an engine (process {self.engine_pid()})."
                        )
                        raise UsageError(message) from None
                    time.sleep(0.01)
            lock.write(b"%10d\n" % os.getpid())
            yield

    def engine_pid(self) -> int | None:
        """None unless an engine is alive."""
        try:
            with self._lock.open("rb") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return int(lock.read().strip() or 0)
        except OSError:
            pass
        return None

    def last_opened(self) -> int:
        """Changes whenever an engine takes the lock."""
        try:
            return self._lock.stat().st_mtime_ns
        except OSError:
            return 0

    def is_live(self) -> bool:
        return self.engine_pid() is not None


def _index() -> Path:
    """One link per run, so that writers never contend."""
    return platformdirs.user_state_path("rsi-tui") / "runs"


def _index_entry(folder: RunFolder) -> Path:
    return _index() / hashlib.sha256(os.fsencode(folder.path)).hexdigest()[:16]


def remember(folder: RunFolder) -> None:
    with contextlib.suppress(OSError):  # Known already, or a read-only home; the run still works.
        _index().mkdir(parents=True, exist_ok=True)
        _index_entry(folder).symlink_to(folder.path)


def forget(folder: RunFolder) -> None:
    with contextlib.suppress(OSError):
        _index_entry(folder).unlink()


def known_runs() -> list[RunFolder]:
    """Those in `./runs` and those in the per-user index."""
    places = (*DEFAULT_PARENT.glob("*"), *_index().glob("*"))
    folders = dict.fromkeys(RunFolder(place.resolve()) for place in places)
    return [folder for folder in folders if os.path.isfile(folder.database)]  # noqa: PTH113


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def write_file(path: Path, data: bytes) -> None:
    """Whole or not at all, with any folders that it needs, and a clear error."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from error
