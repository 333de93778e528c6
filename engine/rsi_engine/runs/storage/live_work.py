"""Tells viewers what the engine is doing this moment, through a file that is no part of the log."""

import contextlib
import time
from collections.abc import Callable, Iterator

import msgspec

from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.files import write_atomically

_MAX_JOBS = 64


class Job(msgspec.Struct):
    """Describes one piece of work in flight."""

    subject: str  # A candidate's id, or the topic of a question.
    stage: str
    began: float
    done: float | None = None  # The share of the stage that is done, if that is known.
    text: str = ""  # The end of a reply, as far as it has arrived.


class LiveWork:
    """Holds the engine's jobs. Each subject shows the stage that it entered last."""

    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.live_work
        self._jobs: dict[int, tuple[Job, Callable[[], str]]] = {}
        self._saved = b""

    @contextlib.contextmanager
    def doing(self, subject: str, stage: str, text: Callable[[], str] = str) -> Iterator[Job]:
        """Shows a job while the block runs. `text` gives the end of its reply so far."""
        job = Job(subject, stage, time.time())
        self._jobs[id(job)] = job, text
        try:
            yield job
        finally:
            del self._jobs[id(job)]

    def save(self) -> None:
        """Writes the latest job of each subject to the file, if anything has changed."""
        by_subject = {job.subject: (job, text) for job, text in self._jobs.values()}
        shown = list(by_subject.values())[:_MAX_JOBS]
        jobs = [msgspec.structs.replace(job, text=text()) for job, text in shown]
        data = msgspec.json.encode(jobs)
        if data == self._saved:
            return
        with contextlib.suppress(OSError):  # A full disk is reported when the log is saved.
            write_atomically(self._path, data)
        self._saved = data

    def close(self) -> None:
        """Deletes the file, since no work is in flight any more."""
        with contextlib.suppress(OSError):
            self._path.unlink()


def read_jobs(folder: RunFolder) -> list[Job]:
    """Returns the jobs that a run's engine has in flight, or none if it has no engine."""
    try:
        return msgspec.json.decode(folder.live_work.read_bytes(), type=list[Job])
    except (OSError, msgspec.MsgspecError):
        return []
