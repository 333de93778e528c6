"""Shows the activity stream: one line for each of a run's recent events, the newest last."""

import time
from collections import deque
from typing import NamedTuple

from rich.text import Text

from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering.narration import describe_event
from rsi_tui.rendering.run_kinds import view_of
from rsi_tui.rendering.terms import terms_of
from rsi_tui.rendering.text import Palette, one_line

_MAX_EVENTS = 500
_FOLDING_REACH = 30  # A skipped proposal joins the last such line, if it is among so many.


class Entry(NamedTuple):
    """Holds an event, and for a skipped proposal, how many of those its line stands for."""

    event: events.Event
    skipped: int = 0


class RecentEvents:
    """Keeps the latest events that get a line. Free proposals that were skipped share one."""

    def __init__(self) -> None:
        self.entries = deque[Entry](maxlen=_MAX_EVENTS)

    def add(self, event: events.Event, state: RunState) -> None:
        """Takes in one event."""
        if not view_of(state).is_in_activity(event):
            return
        if isinstance(event, events.Skipped) and not state.candidates[event.candidate].order.model:
            self.entries.append(Entry(event, 1 + self._take_skipped()))
        else:
            self.entries.append(Entry(event))

    def _take_skipped(self) -> int:
        """Removes the latest line of skipped proposals if it is recent, and returns its count."""
        for back in range(1, min(len(self.entries), _FOLDING_REACH) + 1):
            skipped = self.entries[-back].skipped
            if skipped:
                del self.entries[-back]
                return skipped
        return 0


class Activity(RowList[Entry]):
    """Lists the recent events. From the last row, the cursor follows new ones."""

    has_heading = False
    empty_message = "Nothing has happened yet."

    def __init__(self, state: RunState, recent: RecentEvents) -> None:
        super().__init__("Activity", id="activity")
        self._state = state
        self._recent = recent

    def update(self) -> None:
        follows = not self.rows or self._cursor == len(self.rows) - 1
        self.rows = list(self._recent.entries)
        if follows and self.rows:
            self.select(self.key_of(self.rows[-1]))
        else:
            self.rows_changed()

    def key_of(self, row: Entry) -> str:
        return f"{getattr(row.event, 'candidate', None) or ''}@{row.event.seq}"

    def draw(self, row: Entry, width: int, colours: Palette) -> Text:
        event = row.event
        clock = time.strftime("%H:%M:%S ", time.localtime(event.time))
        if isinstance(event, events.Skipped) and row.skipped > 1:
            count = f"{row.skipped:,} {terms_of(self._state).proposal}s"
            line = one_line(f"– {count} skipped. The last: {event.reason}", colours.muted)
        else:
            line = describe_event(event, self._state, colours)
        return Text.assemble((clock, colours.muted), line)
