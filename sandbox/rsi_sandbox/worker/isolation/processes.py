"""Finds, measures and ends the processes below this one."""

import contextlib
import os
import resource
import signal
import time
from pathlib import Path
from typing import NamedTuple

_GRACE_SECONDS = 1.0  # Helpers, such as those of `multiprocessing`, end just after their parent.


class Process(NamedTuple):
    pid: int
    name: str


def descendants() -> list[Process]:
    """Lists the living processes below this one, which adopts any that lose their parent."""
    children: dict[int, list[Process]] = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            head, _, tail = path.read_text(errors="replace").rpartition(") ")
            process = Process(int(path.parent.name), head.partition("(")[2])
            children.setdefault(int(tail.split()[1]), []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def memory_mb(pid: int) -> float:
    """Returns the memory that a process holds, less what is mapped from files or shared."""
    with contextlib.suppress(OSError, ValueError):
        _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
        return (resident - shared) * resource.getpagesize() / 2**20
    return 0.0


def _has_children() -> bool:
    """Reaps the children that have ended, and says whether any is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def outliving_process() -> str | None:
    """Returns the name of a process below this one that does not end within a moment."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while _has_children():
        if time.monotonic() > deadline:
            return next((process.name for process in descendants()), "a process")
        time.sleep(0.005)
    return None


def end_all(group: int) -> None:
    """Kills a process group, and every other process below this one."""
    while True:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
        if not _has_children():
            return
        for process in descendants():
            with contextlib.suppress(OSError):
                os.kill(process.pid, signal.SIGKILL)
        time.sleep(0.002)


def peak_memory_mb(pid: int) -> float | None:
    """Returns the most memory that a live process has held, or None where Linux does not tell."""
    try:
        descriptor = os.open(f"/proc/{pid}/status", os.O_RDONLY)
    except OSError:
        return None
    try:
        status = os.read(descriptor, 4096)
    except OSError:
        return None
    finally:
        os.close(descriptor)
    kilobytes = status.partition(b"VmHWM:")[2].partition(b"kB")[0]
    return round(int(kilobytes) / 1024, 1) if kilobytes else None
