"""Follows a metric that a command prints as it goes, and says when the command is far behind."""

import math
from collections.abc import Sequence

from rsi_sandbox.worker.commands import metric

_GROWTH = 1.25
_TIMES_BEHIND = 2  # One bad epoch is no reason to stop.


def next_checkpoint(count: int) -> int:
    """Says at which printing the next value is kept: each of the first, and then ever fewer."""
    return max(count + 1, math.floor(count * _GROWTH))


class Curve:
    """Keeps the metric's value at each checkpoint, for as long as that is a number."""

    def __init__(
        self, name: str, unit: str | None, bars: Sequence[float | None] = (), sign: int = 1
    ) -> None:
        """`jobs.ChangeJob` explains `bars` and `sign`."""
        self.values: list[float] = []
        self.printings = 0
        self.is_hopeless = False
        self._name = name
        self._unit = unit
        self._bars = bars
        self._sign = sign
        self._checkpoint = 1
        self._times_behind = 0
        self._is_broken = False

    def take(self, lines: str) -> bool:
        """Reads more whole lines of output, and says whether to stop the command."""
        for line, places in metric.printings(lines, self._name):
            if places and not (self.is_hopeless or self._is_broken):
                self.printings += 1
                if self.printings == self._checkpoint:
                    self._checkpoint = next_checkpoint(self._checkpoint)
                    self._keep(line)
        return self.is_hopeless

    def _keep(self, line: str) -> None:
        try:
            reading = metric.read_metric(line, self._name)
            value = reading.value if self._unit is None else reading.in_unit(self._unit)
        except metric.NoMetric:
            self._is_broken = True
            return
        place = len(self.values)
        self.values.append(value)
        bar = self._bars[place] if place < len(self._bars) else None
        is_behind = bar is not None and self._sign * value < self._sign * bar
        self._times_behind = self._times_behind + 1 if is_behind else 0
        self.is_hopeless = self._times_behind >= _TIMES_BEHIND
