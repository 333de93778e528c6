"""Shows what the selected candidate changed, against its parent or against the start."""

from collections.abc import Iterator

from rich.text import Text
from textual.timer import Timer

from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_engine.util.errors import RunError
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering import estimates
from rsi_tui.rendering.candidates import diff_lines
from rsi_tui.rendering.diffs import coloured_diff
from rsi_tui.rendering.text import Palette, one_line, safe

_DELAY_SECONDS = 0.08
_MAX_LINES = 300
_MAX_METRICS = 8
_MAX_ERROR_CHARS = 1000


class ChangePane(RowList[tuple[int, Text]]):
    """Follows the other panes' cursors. Each row is one line of text, already wrapped."""

    has_heading = has_cursor = False
    empty_message = "The selected program's change will appear here."

    def __init__(self, state: SearchState, task: Task) -> None:
        super().__init__("Change", id="change")
        self._state = state
        self._kind = task
        self._candidate: Candidate | None = None
        self._is_against_start = False
        self._drawn: tuple[object, ...] = ()
        self._timer: Timer | None = None

    @property
    def subject(self) -> str:
        return self._candidate.id if self._candidate else ""

    def show(self, id: str) -> None:
        """Shows a candidate in a moment, so that a held key is not slowed by each diff."""
        self._candidate = self._state.candidates.get(id, self._candidate)
        self._timer = self._timer or self.set_timer(_DELAY_SECONDS, self.update)

    def toggle_base(self) -> None:
        self._is_against_start = not self._is_against_start
        self.update()

    def on_resize(self) -> None:
        self.update()

    def update(self) -> None:
        self._timer = None
        candidate = self._candidate
        candidates = self._state.candidates
        width = self.content_size.width - 1
        if candidate is None or width < 1:
            return
        base = candidates[START] if self._is_against_start else candidates.first_parent(candidate)
        key = (candidate, candidate.status, candidate.code, base, width, self.app.theme)
        if key == self._drawn:
            return
        self._drawn = key
        self.cursor_key = "0"
        against = f"the start, {START}" if base.id == START else f"its parent, {base.id}"
        self.border_title = (
            "Starting program" if candidate is base else f"{candidate.id} against {against}"
        )
        self.border_subtitle = (
            f"d: against {'its parent' if self._is_against_start else 'the start'}"
        )
        lines = (part for line in self._lines(candidate, base) for part in _folded(line, width))
        self.rows = list(enumerate(lines))
        self.rows_changed()
        self.scroll_home(animate=False, immediate=True)

    def _lines(self, candidate: Candidate, base: Candidate) -> Iterator[Text]:
        colours = palette(self.app)
        state = self._state
        if candidate.error:
            opening = "Refused: " if candidate.is_refused else ""
            style = colours.bad if candidate.status == "failed" else colours.muted
            error = one_line(opening + candidate.error, style, _MAX_ERROR_CHARS)
            yield from error.wrap(self.app.console, self.content_size.width - 1)
        gain = estimates.gain_of(candidate, base, state)
        if gain:
            scores = " → ".join(estimates.score_text(each, state) for each in (base, candidate))
            margin = (f" {estimates.margin_text(gain.margin, state)}", colours.muted)
            yield Text.assemble((f"{scores}  ", "bold"), gain.styled(state, colours), margin)
        if candidate.order.model and not self._is_against_start:
            yield one_line(candidate.title)
        metrics = [f"{name} {value:.4g}" for name, value in candidate.metrics.items()]
        if metrics:
            yield one_line("  ".join(metrics[:_MAX_METRICS]), colours.muted)
        if candidate is base:
            source = candidate.code or "The repository as it was."
            yield from map(safe, source.split("\n")[:_MAX_LINES])
        elif candidate.code is not None:
            yield from self._diff(candidate, base, colours)

    def _diff(self, candidate: Candidate, base: Candidate, colours: Palette) -> Iterator[Text]:
        try:
            lines = diff_lines(self._kind, base, candidate)
        except (RunError, InvalidProgram) as error:
            yield one_line(str(error), colours.bad)
            return
        names_files = bool(self._state.task.repository)
        yield from coloured_diff(lines[:_MAX_LINES], colours, names_files=names_files, context=1)
        if len(lines) > _MAX_LINES:
            yield Text("… Enter shows all of it.", colours.muted)

    def action_move(self, step: int) -> None:
        self.scroll_relative(y=step, animate=False, immediate=True)

    def key_of(self, row: tuple[int, Text]) -> str:
        return str(row[0])

    def index_of(self, key: str) -> int | None:
        return 0

    def draw(self, row: tuple[int, Text], width: int, colours: Palette) -> Text:
        return row[1]


def _folded(line: Text, width: int) -> list[Text]:
    """Cuts a line into pieces that fit. Cutting at spaces is slower, and no clearer for code."""
    if line.cell_len <= width:
        return [line]
    step = width if line.cell_len == len(line) else width // 2 or 1
    return list(line.divide(range(step, len(line), step)))
