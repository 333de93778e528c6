"""Chooses the lines that `--no-ui` prints, so that a night's run can be read in the morning."""

import collections
import re
from collections.abc import Iterator

from rich.text import Text

from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START
from rsi_tui.rendering.narration import describe_event
from rsi_tui.rendering.run_kinds import view_of
from rsi_tui.rendering.text import Palette, one_line

_SECONDS_BETWEEN_BESTS = 2.0
_MAX_ERRORS_NAMED = 3
_NUMBERS = re.compile(r"-?\d[\d.e-]*")
_COLOURS = Palette()


class PrintedLog:
    """Thins out a quick series of new bests, and counts failures in place of listing them."""

    def __init__(self) -> None:
        self._held_best: Text | None = None
        self._last_best = 0.0
        self._failures = collections.Counter[str]()
        self._examples: dict[str, str] = {}
        self._has_named_a_failure = False

    def lines_for(self, event: events.Event, state: RunState) -> Iterator[Text]:
        if event.time - self._last_best >= _SECONDS_BETWEEN_BESTS and self._held_best:
            self._last_best = event.time
            yield from self._held()
        if isinstance(event, events.Failed):
            yield from self._count(event, state)
        elif view_of(state).is_printed(event):
            line = describe_event(event, state, _COLOURS)
            if not isinstance(event, events.Scored):
                yield from self.due() if isinstance(event, events.Confirming) else self._held()
            elif event.time - self._last_best < _SECONDS_BETWEEN_BESTS:
                self._held_best = line
                return
            elif event.candidate != START and not state.task.change:
                self._last_best = event.time
            yield line

    def due(self) -> Iterator[Text]:
        """Yields what has been held back since the last call."""
        yield from self._held()
        total = self._failures.total()
        if total:
            common = self._failures.most_common(_MAX_ERRORS_NAMED)
            yield Text(f"✗ {total:,} more failed:", _COLOURS.bad)
            yield from (one_line(f"  {n:,}× {self._examples[kind]}") for kind, n in common)
            others = total - sum(count for _, count in common)
            if others:
                yield Text(f"  {others:,} in other ways")
        self._failures.clear()
        self._examples.clear()

    def _count(self, event: events.Failed, state: RunState) -> Iterator[Text]:
        if not self._has_named_a_failure:
            self._has_named_a_failure = True
            yield describe_event(event, state, _COLOURS)
        else:
            kind = _NUMBERS.sub("", event.error)[:80]
            self._failures[kind] += 1
            self._examples.setdefault(kind, event.error)

    def _held(self) -> Iterator[Text]:
        line = self._held_best
        if line:
            self._held_best = None
            yield line
