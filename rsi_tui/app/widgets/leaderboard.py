"""Shows a search's leaderboard: the best candidate, the rest by score, and then the failures."""

import bisect
import itertools
import math

from rich.text import Text

from rsi_engine.core.candidates import Candidate, score_key
from rsi_engine.core.search_state import SearchState
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering import text
from rsi_tui.rendering.candidates import caption, score_or_status
from rsi_tui.rendering.text import Palette, cell

_MAX_INSERTIONS = 500  # With more new rows than this, sorting the whole list is quicker.


class Leaderboard(RowList[Candidate]):
    """Lists candidates in the order of `Leaders.ranking`, without sorting all on each update."""

    empty_message = "No candidate matches. Press / to change the filter, or Esc to drop it."

    def __init__(self, state: SearchState) -> None:
        super().__init__("Leaderboard", id="leaderboard")
        self._state = state
        self._ranked: list[Candidate] = []  # All candidates; `rows` holds those that match.
        self._filter = ""
        self._best: Candidate | None = None
        self._scored_seen = self._failed_seen = 0

    def update(self) -> None:
        scored, failed = self._state.candidates.scored, self._state.candidates.failed
        # The best has a sort key of its own, so the old best and the new one are inserted afresh.
        moved = [each for each in (self._best, self._state.best) if each]
        for rows, candidate in itertools.product((self._ranked, self.rows), moved):
            if (index := self._find(rows, candidate)) is not None:
                del rows[index]
        new = [*dict.fromkeys(moved + scored[self._scored_seen :] + failed[self._failed_seen :])]
        self._best = self._state.best
        self._scored_seen, self._failed_seen = len(scored), len(failed)
        for rows, added in ((self._ranked, new), (self.rows, list(filter(self._matches, new)))):
            if len(added) > _MAX_INSERTIONS:
                rows += added
                rows.sort(key=self._sort_key)
            else:
                for candidate in added:
                    bisect.insort(rows, candidate, key=self._sort_key)
        self.border_subtitle = f"{len(scored):,} scored · {len(failed):,} failed"
        self.rows_changed()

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
        fields = (candidate.id, candidate.name, candidate.status, *origin)
        return self._filter in " ".join(filter(None, fields)).casefold()

    def key_of(self, candidate: Candidate) -> str:
        return candidate.id

    def index_of(self, key: str) -> int | None:
        return self._find(self.rows, self._state.candidates[key])

    def heading(self, width: int) -> Text:
        return self._row("#", "id", "score", "held-out", "by", Text("name"))

    def draw(self, candidate: Candidate, width: int, colours: Palette) -> Text:
        measured = self._state.leaders.heldout.get(candidate.id)
        is_best = candidate is self._best
        rank = str((self._find(self._ranked, candidate) or 0) + 1) if candidate.result else ""
        mark = Text("★") if is_best else Text(rank, colours.muted)
        score, name = score_or_status(candidate, colours), caption(candidate, colours)
        heldout = ("fails" if measured.error else text.score(measured.score)) if measured else ""
        operator = Text(candidate.order.operator, colours.accent)
        row = self._row(mark, candidate.id, score, heldout, operator, name)
        if is_best:
            row.stylize_before(f"bold {colours.good}")
        return row

    def _row(
        self, rank: Text | str, id: str, score: Text | str, heldout: str, by: Text | str, name: Text
    ) -> Text:
        digits = len(str(len(self._state.candidates)))
        has_heldout = bool(self._state.spec.evaluation.heldout_seeds)
        labels = (cell(rank, digits, right=True), cell(id, digits + 1))
        heldout_cell = cell(heldout, 9, right=True) if has_heldout else ""
        scores = (cell(score, 10, right=True), heldout_cell)
        return Text.assemble(*labels, *scores, " ", cell(by, 7), name)
