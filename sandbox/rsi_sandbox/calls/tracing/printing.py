"""Writes down where a process prints its metric, and which function computed the value.

Each line of the output has the fields `printer`, `scorer`, `data` and `rows` of a `CommandTrace`.
"""

from __future__ import annotations

import re
import sys
from decimal import Decimal
from types import FrameType
from typing import Any

from ..common.process import append_line
from .returns import Returns

_NUMBER = r"[-+]?(?:\d[\d,]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MAX_LINE = 5000
_SCALES = (1, 100, 1000, -1)  # A value may be printed as a percentage, in milliseconds or negated.
_OUTSIDE = ("", "outside the repository's code")


class Printing:
    """Watches both of Python's output streams."""

    def __init__(self, metric: str, returns: Returns, output: str) -> None:
        name = re.sub(r"\\ |_", "[ _]", re.escape(metric.rpartition(".")[2]))
        self._pattern = re.compile(rf"(?<![\w/@-]){name}\b[^\d\n]{{0,20}}?(?:\d\d\()?({_NUMBER})")
        self._returns = returns
        self._output = output
        self._line = ""

    def install(self) -> None:
        """Starts to watch."""
        for stream in (sys.stdout, sys.stderr):
            if stream is not None:
                self._watch(stream)

    def _watch(self, stream: Any) -> None:
        write = stream.write

        def watched_write(text: str) -> Any:
            written = write(text)
            self._take(text, sys._getframe().f_back)
            return written

        stream.write = watched_write

    def _take(self, text: str, frame: FrameType | None) -> None:
        *lines, rest = re.split(r"[\r\n]", self._line + text)
        self._line = rest[-_MAX_LINE:]
        for line in lines:
            printed = self._pattern.findall(re.sub(r"\x1b\[[\d;]*m", "", line[-_MAX_LINE:]))
            if printed:
                self._report(Decimal(printed[-1].replace(",", "")), self._place(frame))

    def _place(self, frame: FrameType | None) -> tuple[str, str]:
        while frame is not None:
            place = self._returns.place_of(frame)
            if place:
                return place
            frame = frame.f_back
        return _OUTSIDE

    def _report(self, printed: Decimal, printer: tuple[str, str]) -> None:
        _, digits, exponent = printed.as_tuple()
        value = float(printed)
        rounding = max(0.501 * 10.0 ** min(int(exponent), 300), 1e-7 * abs(value))
        is_whole = exponent == 0

        def is_match(number: float) -> bool:
            if is_whole and len(digits) < 3:  # Too many numbers would round to it.
                return number == value
            return any(abs(number * scale - value) <= rounding for scale in _SCALES)

        call = self._returns.source_of(is_match, len(digits))
        line: dict[str, Any] = {"printer": printer, "scorer": printer, "data": [], "rows": None}
        if call:
            line |= {"scorer": call.place, "data": call.data, "rows": call.rows}
        append_line(self._output, line)
