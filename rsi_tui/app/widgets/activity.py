"""Shows the activity stream: one line for each of a run's recent events, the newest last."""

import time
from collections import deque

from rich.text import Text

from rsi_engine.core.events import Event
from rsi_engine.core.state import RunState
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering.narration import describe_event
from rsi_tui.rendering.text import Palette

MAX_EVENTS = 500


class Activity(RowList):
    """Lists the events that the screen adds to `recent`. From the last row, it follows them."""

    has_heading = False
    empty_message = "Nothing has happened yet."

    def __init__(self, state: RunState, recent: deque[Event]) -> None:
        super().__init__("Activity", id="activity")
        self._state, self._recent = state, recent
        self._events: list[Event] = []

    def update(self) -> None:
        follows = not self._events or self._cursor == len(self._events) - 1
        self._events = list(self._recent)
        if follows and self._events:
            self.select(self.key_at(-1))
        else:
            self.rows_changed()

    def count(self) -> int:
        return len(self._events)

    def key_at(self, index: int) -> str:
        event = self._events[index]
        return f"{getattr(event, 'candidate', None) or ''}@{event.seq}"

    def index_of(self, key: str) -> int | None:
        return next((n for n in reversed(range(self.count())) if self.key_at(n) == key), None)

    def draw(self, index: int, width: int, colours: Palette) -> Text:
        event = self._events[index]
        clock = time.strftime("%H:%M:%S ", time.localtime(event.time))
        return Text.assemble((clock, colours.muted), describe_event(event, self._state, colours))
