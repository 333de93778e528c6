"""Shows the activity stream: one line for each of a run's recent events, the newest last."""

import time
from collections import deque

from rich.text import Text

from rsi_engine.runs.events import Event
from rsi_engine.runs.state.base import RunState
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering.narration import describe_event
from rsi_tui.rendering.text import Palette

MAX_EVENTS = 500


class Activity(RowList[Event]):
    """Lists the events that the screen adds to `recent`. From the last row, it follows them."""

    has_heading = False
    empty_message = "Nothing has happened yet."

    def __init__(self, state: RunState, recent: deque[Event]) -> None:
        super().__init__("Activity", id="activity")
        self._state, self._recent = state, recent

    def update(self) -> None:
        follows = not self.rows or self._cursor == len(self.rows) - 1
        self.rows = list(self._recent)
        if follows and self.rows:
            self.select(self.key_of(self.rows[-1]))
        else:
            self.rows_changed()

    def key_of(self, event: Event) -> str:
        return f"{getattr(event, 'candidate', None) or ''}@{event.seq}"

    def draw(self, event: Event, width: int, colours: Palette) -> Text:
        clock = time.strftime("%H:%M:%S ", time.localtime(event.time))
        return Text.assemble((clock, colours.muted), describe_event(event, self._state, colours))
