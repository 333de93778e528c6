"""Shows a search's leaderboard: the best candidate, the rest by score, and then the failures."""

import bisect
import itertools
import math

from rich.text import Text

from rsi_engine.config.space import spelt
from rsi_engine.runs.state.candidates import Candidate, score_key
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.tuned import params_of, tuned_settings
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering import estimates
from rsi_tui.rendering.candidates import caption, score_or_status
from rsi_tui.rendering.terms import terms_of
from rsi_tui.rendering.text import Palette, cell, number_cell, one_line

_MAX_INSERTIONS = 500  # With more new rows than this, sorting the whole list is quicker.
_SCORE_WIDTH = 9
_GAIN_WIDTH = 10
_OPERATOR_WIDTH = 7
_MAX_NAME_WIDTH = 14
_MIN_DESCRIPTION = 20
_MAX_METRICS = 6
_ROWS_MEASURED = 12  # The columns of numbers are as wide as these first rows need.


class Leaderboard(RowList[Candidate]):
    """Lists candidates in the order of `Leaders.ranking`, without sorting all on each update."""

    empty_message = "No candidate matches. Press / to change the filter, or Esc to drop it."

    def __init__(self, state: SearchState) -> None:
        super().__init__("Leaderboard", id="leaderboard")
        self._state = state
        self._ranked: list[Candidate] = []  # All candidates; `rows` holds those that match.
        self._filter = ""
        self._metrics = list[str]()
        self._best: Candidate | None = None
        self._scored_seen = self._failed_seen = 0
        self._refused = 0  # So many candidates are among both the scored and the failed.
        self._score_width = _SCORE_WIDTH
        self._margin_width = len("± 95%")

    def update(self) -> None:
        scored = self._state.candidates.scored
        failed = self._state.candidates.failed
        if any(each.result for each in failed[self._failed_seen :]):  # A refusal changes a rank.
            self._ranked.clear()
            self.rows.clear()
            self._scored_seen = self._failed_seen = self._refused = 0
        self._refused += sum(bool(each.result) for each in failed[self._failed_seen :])
        # The best has a sort key of its own, so the old best and the new one are inserted afresh.
        moved = [each for each in (self._best, self._state.best) if each]
        for rows, candidate in itertools.product((self._ranked, self.rows), moved):
            index = self._find(rows, candidate)
            if index is not None:
                del rows[index]
        new = [*dict.fromkeys(moved + scored[self._scored_seen :] + failed[self._failed_seen :])]
        self._best = self._state.best
        self._scored_seen = len(scored)
        self._failed_seen = len(failed)
        for rows, added in ((self._ranked, new), (self.rows, list(filter(self._matches, new)))):
            if len(added) > _MAX_INSERTIONS:
                rows += added
                rows.sort(key=self._sort_key)
            else:
                for candidate in added:
                    bisect.insort(rows, candidate, key=self._sort_key)
        legend = " · ? may be noise" if self._state.is_noisy else ""
        standing = len(scored) - self._refused
        counts = f"{standing:,} scored · {len(failed):,} failed"
        skipped = self._state.usage.total.settled - standing - len(failed)
        self.border_subtitle = f"{counts} · {skipped:,} skipped{legend}"
        metrics = self._best.metrics if self._best else {}
        self._metrics = [name for name in metrics if name != self._state.task.metric]
        self._widen_columns()
        self.rows_changed()

    def _widen_columns(self) -> None:
        state = self._state
        self._score_width = max(self._score_width, self._score_heading().cell_len)
        for candidate in self._ranked[:_ROWS_MEASURED]:
            score = estimates.score_text(candidate, state)
            margin = estimates.margin_text(estimates.margin_of(candidate, state), state)
            self._score_width = max(self._score_width, len(score))
            self._margin_width = max(self._margin_width, len(margin))

    def follow_best(self) -> None:
        if self._best:
            self.select(self._best.id)

    def _sort_key(self, candidate: Candidate) -> tuple[float, int]:
        return (-math.inf, -1) if candidate is self._best else score_key(candidate)

    def _find(self, rows: list[Candidate], candidate: Candidate) -> int | None:
        index = bisect.bisect_left(rows, self._sort_key(candidate), key=self._sort_key)
        return index if index < len(rows) and rows[index] is candidate else None

    def set_filter(self, words: str) -> None:
        self._filter = words.strip().casefold()
        self.rows = list(filter(self._matches, self._ranked))
        self.rows_changed()

    def _matches(self, candidate: Candidate) -> bool:
        if not self._filter:
            return True
        origin = (candidate.order.operator, candidate.order.model, candidate.order.group)
        fields = (candidate.id, candidate.name, candidate.description, candidate.status, *origin)
        return self._filter in " ".join(filter(None, fields)).casefold()

    def key_of(self, candidate: Candidate) -> str:
        return candidate.id

    def index_of(self, key: str) -> int | None:
        return self._find(self.rows, self._state.candidates[key])

    def heading(self, width: int) -> Text:
        row = self._lead_heading() + cell("vs parent ", _GAIN_WIDTH, right=True)
        names = {name: name for name in self._data_columns()}
        row = self._with_data(row, names, "held-out", width)
        return Text.assemble(row, cell("by", _OPERATOR_WIDTH), "what changed")

    def draw(self, candidate: Candidate, width: int, colours: Palette) -> Text:
        state = self._state
        row = self._lead(candidate, colours)
        if candidate.status == "failed":  # Its error needs all the room that there is.
            return row + caption(candidate, colours)
        gain = estimates.gain_of(candidate, state.candidates.first_parent(candidate), state)
        row += number_cell(gain.styled(state, colours) if gain else "", _GAIN_WIDTH)
        values = {name: f"{value:.4g}" for name, value in candidate.metrics.items()}
        values |= {name: spelt(value) for name, value in params_of(state, candidate).items()}
        row = self._with_data(row, values, self._heldout(candidate), width)
        row += cell(candidate.order.operator, _OPERATOR_WIDTH, colours.accent)
        row += caption(candidate, colours)
        if candidate is self._best:
            row.stylize_before(f"bold {colours.good}")
        return row

    def _score_heading(self) -> Text:
        return one_line(terms_of(self._state).measure, limit=_MAX_NAME_WIDTH)

    def _lead_heading(self) -> Text:
        return self._lead_cells(Text("#"), "id", self._score_heading(), Text("± 95%"))

    def _lead(self, candidate: Candidate, colours: Palette) -> Text:
        """Returns the start of a row: the rank, the id, the score and its margin."""
        state = self._state
        rank = Text("★")
        if candidate is not self._best:
            place = (self._find(self._ranked, candidate) or 0) + 1
            rank = Text(str(place) if candidate.status == "scored" else "", colours.muted)
        margin = estimates.margin_of(candidate, state) if candidate.status == "scored" else None
        score = score_or_status(candidate, state, colours)
        margin_text = Text(estimates.margin_text(margin, state), colours.muted)
        return self._lead_cells(rank, candidate.id, score, margin_text)

    def _lead_cells(self, rank: Text, id: str, score: Text, margin: Text) -> Text:
        digits = len(str(len(self._state.candidates)))
        return Text.assemble(
            cell(rank, digits, right=True),
            cell(id, digits + 1),
            number_cell(score, self._score_width),
            number_cell(margin, self._margin_width),
        )

    def _heldout(self, candidate: Candidate) -> str:
        measured = self._state.leaders.heldout.get(candidate.id)
        return estimates.mean_text(measured, self._state) if measured else ""

    def _data_columns(self) -> list[str]:
        settings = [each.name for each in tuned_settings(self._state)]
        return list(dict.fromkeys([*self._metrics[:_MAX_METRICS], *settings]))

    def _with_data(self, row: Text, values: dict[str, str], heldout: str, width: int) -> Text:
        """Adds the metrics, the settings and the held-out score, as far as there is room."""
        used = self._lead_heading().cell_len + _GAIN_WIDTH + _OPERATOR_WIDTH + 2
        spare = width - used - max(_MIN_DESCRIPTION, width // 3)
        for name in self._data_columns():
            size = min(max(len(name), _SCORE_WIDTH), _MAX_NAME_WIDTH)
            spare -= size + 1
            if spare >= 0:
                row += cell(one_line(values.get(name, "")), size, right=True)
        if self._state.spec.evaluation.heldout_seeds and spare > 2 * _SCORE_WIDTH:
            row += number_cell(heldout, _SCORE_WIDTH)
        return row
