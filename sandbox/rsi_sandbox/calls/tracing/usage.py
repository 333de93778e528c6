"""Writes down which of the repository's files a process runs and reads, and its use of clocks.

Each line of the output is one of these:

    {"loaded": path, "by": path}   a file's code ran, and that other file imported it
    {"opened": path, "by": path}   a file was opened for reading, by code in that other file
    {"clock": true}                the process may be timing something
    {"clock_reads": count}         how often the repository's own code, or timeit, read a clock
"""

from __future__ import annotations

import atexit
import os
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..common.process import append_line
from ..common.repository import LIBRARY, Repository

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime")
_OTHER_CLOCKS = {"datetime", "resource", "times"}  # Their functions cannot be wrapped.
_STARTS_PROCESS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "ctypes.dlopen"}
_MAX_FILES_OPENED = 500


class Usage:
    """Listens to Python's audit events, which costs next to nothing."""

    def __init__(self, repository: Repository, output: str) -> None:
        self._repository = repository
        self._output = output
        self._seen: set[str] = set()
        self._opened = 0
        self._has_clock = False
        self._clock_reads = 0

    def install(self) -> None:
        """Starts to listen."""
        for name in (*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS)):
            if hasattr(time, name):
                setattr(time, name, _Clock(getattr(time, name), self._read_clock))
        atexit.register(lambda: append_line(self._output, {"clock_reads": self._clock_reads}))
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._note_code(arguments[0])
        elif event == "open":
            self._note_file(arguments[0], flags=arguments[2])
        elif event in _STARTS_PROCESS:
            self._note_clock()

    def _note_code(self, code: Any) -> None:
        path = self._new_path(getattr(code, "co_filename", ""))
        if path:
            append_line(self._output, {"loaded": path, "by": self._caller()})
            if not _OTHER_CLOCKS.isdisjoint(code.co_names):
                self._note_clock()

    def _note_file(self, file: Any, flags: int) -> None:
        if isinstance(file, int) or flags & (os.O_WRONLY | os.O_TRUNC):
            return
        name = os.fsdecode(file)
        if name.endswith((".py", ".pyc")) or self._opened >= _MAX_FILES_OPENED:
            return
        # A large ignored file is a link, which must not be followed.
        path = os.path.relpath(name, self._repository.root)
        if not path.startswith("..") and "-packages/" not in path and path not in self._seen:
            self._seen.add(path)
            self._opened += 1
            append_line(self._output, {"opened": path, "by": self._caller()})

    def _new_path(self, filename: str) -> str | None:
        path = self._repository.path_of(filename)
        if path is None or path in self._seen:
            return None
        self._seen.add(path)
        return path

    def _caller(self) -> str:
        """Returns the repository's file that is nearest on the stack."""
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            filename = frame.f_code.co_filename
            if self._repository.kind_of(filename) != LIBRARY:
                return self._repository.path_of(filename) or ""
            frame = frame.f_back
        return ""

    def _read_clock(self, filename: str) -> None:
        self._note_clock()
        if self._repository.kind_of(filename) != LIBRARY or filename.endswith("/timeit.py"):
            self._clock_reads += 1

    def _note_clock(self) -> None:
        if not self._has_clock:
            self._has_clock = True
            append_line(self._output, {"clock": True})


class _Clock:
    """Stands in for a function of `time`. Like that, it does not become a method in a class."""

    def __init__(self, clock: Callable[..., Any], on_read: Callable[[str], None]) -> None:
        self._clock = clock
        self._on_read = on_read
        self.__name__ = clock.__name__

    def __call__(self, *arguments: Any) -> Any:
        caller = sys._getframe().f_back
        self._on_read(caller.f_code.co_filename if caller else "")
        return self._clock(*arguments)
