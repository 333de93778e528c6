"""Shows the leaderboard of a run that only tunes, with a column for each setting and metric."""

from rich.text import Text
from textual.binding import Binding

from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.tuned import params_of, tuned_settings
from rsi_tui.app.widgets.leaderboard import Leaderboard
from rsi_tui.rendering.candidates import caption
from rsi_tui.rendering.settings import value_text
from rsi_tui.rendering.text import Palette, cell, one_line

_SCORE_WIDTH = 9
_MIN_WIDTH = 6
_MAX_WIDTH = 14
_ROOM_FOR_AN_ERROR = 20


class TrialBoard(Leaderboard):
    """Has more columns than may fit, so the left and right keys move through them."""

    BINDINGS = [
        Binding("left,h", "shift(-1)", "Earlier columns", show=False),
        Binding("right,l", "shift(1)", "Later columns", show=False),
    ]

    _first_column = 0

    def action_shift(self, step: int) -> None:
        last = len(self._columns()) - 1
        self._first_column = max(0, min(self._first_column + step, last))
        self.rows_changed()

    def heading(self, width: int) -> Text:
        row = self._lead_heading()
        cells = [one_line(name) for name, _ in self._columns()]
        return self._with_columns(row, cells, width, marks_more=True)

    def draw(self, candidate: Candidate, width: int, colours: Palette) -> Text:
        state = self._state
        row = self._lead(candidate, colours)
        params = params_of(state, candidate)
        names = [each.name for each in tuned_settings(state)]
        cells = [value_text(params[name]) if name in params else Text() for name in names]
        if candidate.error:  # The error takes the room of the metrics, and more if it needs to.
            row = self._with_columns(row, cells, width - _ROOM_FOR_AN_ERROR)
            return row + caption(candidate, colours)
        row = self._with_columns(row, [*cells, *self._results(candidate)], width)
        if candidate is state.best:
            row.stylize_before(f"bold {colours.good}")
        return row

    def _columns(self) -> list[tuple[str, int]]:
        """Returns the name and the width of each column that follows the score."""
        columns = []
        for setting in tuned_settings(self._state):
            examples = (setting.domain.value_at(step / 7) for step in range(8))
            longest = max(value_text(value).cell_len for value in (setting.start, *examples))
            columns.append((setting.name, longest))
        columns += [(name, _SCORE_WIDTH) for name in self._metrics]
        if self._state.spec.evaluation.heldout_seeds:
            columns.append(("held-out", _SCORE_WIDTH))
        return [(name, min(max(len(name), size, _MIN_WIDTH), _MAX_WIDTH)) for name, size in columns]

    def _results(self, candidate: Candidate) -> list[Text]:
        metrics = candidate.metrics
        cells = [f"{metrics[name]:.4g}" if name in metrics else "" for name in self._metrics]
        return [Text(each) for each in (*cells, self._heldout(candidate))]

    def _with_columns(
        self, row: Text, cells: list[Text], width: int, *, marks_more: bool = False
    ) -> Text:
        """Adds the cells that fit. The heading has an arrow on each side that has more."""
        row += "←" if marks_more and self._first_column else " "
        columns = list(zip(cells, self._columns(), strict=False))[self._first_column :]
        for content, (_, size) in columns:
            if row.cell_len + size + 2 > width:
                return row + "→" if marks_more else row
            row += cell(content, size, right=True)
        return row
