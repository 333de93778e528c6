"""Defines what the tables of a training run and of a lab share. An arm is one of their methods."""

from collections.abc import Iterator
from typing import NamedTuple

from rsi_engine.runs.state.study_state import StudyState
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering.plot import SERIES_COLOURS


class StudyRow(NamedTuple):
    """Holds one row's text."""

    key: str  # An arm's name or a candidate's id, then `@` and a suffix that makes the key unique.
    cells: tuple[str, ...]


def arms_of(state: StudyState) -> list[str]:
    """Names each arm that has a curve or a result, in the order in which they came."""
    drawn = (arm for arms in state.results.curves.values() for arm in arms)
    return list(dict.fromkeys([*drawn, *(result.arm for result in state.results.conclusions)]))


def colour_of(state: StudyState, arm: str) -> str:
    """Returns the colour that an arm has in every pane."""
    return SERIES_COLOURS[arms_of(state).index(arm) % len(SERIES_COLOURS)]


class StudyRows(RowList[StudyRow]):
    """Lists the rows that a subclass builds, and filters them by their text."""

    empty_message = "The first measurements will appear here."

    def __init__(self, state: StudyState, title: str, id: str) -> None:
        super().__init__(title, id=id)
        self._state = state
        self._filter = ""

    def build_rows(self) -> Iterator[StudyRow]:
        raise NotImplementedError

    def update(self) -> None:
        self.rows = [r for r in self.build_rows() if self._filter in " ".join(r.cells).casefold()]
        self.rows_changed()

    def set_filter(self, words: str) -> None:
        self._filter = words.strip().casefold()
        self.update()

    def key_of(self, row: StudyRow) -> str:
        return row.key

    def index_of(self, key: str) -> int | None:
        names = ((row.key, row.key.partition("@")[0]) for row in self.rows)
        return next((index for index, pair in enumerate(names) if key in pair), None)
