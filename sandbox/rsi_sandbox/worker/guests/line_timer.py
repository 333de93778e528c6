"""Finds the lines on which a program spends its time."""

import collections
import linecache
import sys
import time
from types import FrameType
from typing import Any

from rsi_sandbox.worker.guests.runtime import FILENAME

# Timing each line is slow, so it stops after `_MAX_SECONDS`.
_MIN_SECONDS = 0.05
_MAX_SECONDS = 3.0
_MAX_LINES = 6
_MIN_SHARE = 0.03


class LineTimer:
    """Charges the time between two of the program's lines to the first, libraries included."""

    def __init__(self) -> None:
        self._seconds = collections.defaultdict[int, float](float)
        self._total = self._since = 0.0
        self._line = 0  # It is 0 while none of the program's functions is running.
        sys.settrace(self._on_event)

    def report(self) -> str:
        """Lists the slowest lines, or nothing if the program was too quick to matter."""
        sys.settrace(None)
        if self._total < _MIN_SECONDS:
            return ""
        slowest = sorted(self._seconds.items(), key=lambda pair: -pair[1])[:_MAX_LINES]
        rows = [
            f"{seconds / self._total:4.0%}  line {line}: {_source(line)}"
            for line, seconds in slowest
            if seconds >= _MIN_SHARE * self._total
        ]
        part = f"its first {_MAX_SECONDS:g} s" if self._total > _MAX_SECONDS else "its time"
        return "\n".join([f"Where {part} went:", *rows])

    def _on_event(self, frame: FrameType, event: str, _: object) -> Any:
        if frame.f_code.co_filename != FILENAME:
            return None
        if self._line:
            seconds = time.perf_counter() - self._since
            self._seconds[self._line] += seconds
            self._total += seconds
        running = frame.f_back if event == "return" else frame
        while running and running.f_code.co_filename != FILENAME:
            running = running.f_back
        self._line = (running.f_lineno or 0) if running else 0
        if self._total > _MAX_SECONDS:
            sys.settrace(None)
        self._since = time.perf_counter()
        return self._on_event


def _source(line: int) -> str:
    return linecache.getline(FILENAME, line).strip()[:120]
