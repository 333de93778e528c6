"""Times calls when they are first made, and when they are made again."""

from __future__ import annotations

import contextlib
import gc
from typing import Any

from ..common.steps import Case
from .clock import Stopwatch
from .running import Performer, Runner


def time_cases(runner: Runner, warm_up: list[Case], cases: list[Case]) -> dict[str, Any]:
    """Returns the seconds that each case's last call takes at `first`, and `again`.

    Other inputs go first, so that one-off work such as compiling is not taken for a first call's.
    """
    for case in warm_up:
        runner.observe(case, 0, is_fresh=True, shows=False)
    gc.disable()
    timed = [_Timed(runner, case) for case in cases]
    first = [each.seconds() for each in timed]
    again = [each.seconds() for each in timed]
    return {"first": first, "again": again}


class _Timed:
    def __init__(self, runner: Runner, case: Case) -> None:
        self._repository = runner.repository
        self._performer = performer = Performer(runner.loader)
        for step in case[:-1]:
            performer.results.append(performer.perform(step, performer.prepare(step)))
        self._step = case[-1]
        self._arguments = performer.prepare(self._step)

    def seconds(self) -> float:
        stopwatch = Stopwatch()
        with contextlib.suppress(Exception):
            result = self._performer.perform(self._step, self._arguments)
            self._performer.drain(result, self._repository)
        return stopwatch.seconds()
