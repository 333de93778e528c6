"""Measures work in a way that other programs on the machine cannot sway."""

from __future__ import annotations

import resource
import time

_WALL_FACTOR = 4


class Stopwatch:
    """Times some work by the processor, unless the work itself has waited for something."""

    def __init__(self) -> None:
        self._waits = _waits()
        self._wall = time.perf_counter()
        self._processor = time.process_time()

    def seconds(self) -> float:
        """Returns the time since this was made."""
        processor = time.process_time() - self._processor
        wall = time.perf_counter() - self._wall
        return wall if _waits() > self._waits else min(wall, processor)


class Allowance:
    """Gives a task so many seconds of work, so that a busy machine tries as much as an idle one."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._wall = time.perf_counter()
        self._processor = time.process_time()
        self._elsewhere = 0.0

    def charge(self, seconds: float) -> None:
        """Counts work that another process has done."""
        self._elsewhere += seconds

    def is_spent(self, share: float = 1.0) -> bool:
        """Says whether so much of the allowance is used."""
        worked = time.process_time() - self._processor + self._elsewhere
        waited = (time.perf_counter() - self._wall) / _WALL_FACTOR
        return max(worked, waited) > share * self._seconds


def _waits() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
