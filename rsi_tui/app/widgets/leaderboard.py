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
from rsi_tui.rendering import estimates, text
from rsi_tui.rendering.candidates import caption, score_or_status
from rsi_tui.rendering.text import Palette, cell

_MAX_INSERTIONS = 500  # With more new rows than this, sorting the whole list is quicker.
_COLUMNS = {"rank": 0, "id": 0, "score": 9, "margin": 6, "gain": 10, "heldout": 9, "by": 7}
_MIN_DESCRIPTION, _MAX_METRICS = 20, 6


class Leaderboard(RowList[Candidate]):
    """Lists candidates in the order of `Leaders.ranking`, without sorting all on each update."""

    empty_message = "No candidate matches. Press / to change the filter, or Esc to drop it."

    def __init__(self, state: SearchState) -> None:
        super().__init__("Leaderboard", id="leaderboard")
        self._state = state
        self._ranked: list[Candidate] = []  # All candidates; `rows` holds those that match.
        self._filter, self._metrics = "", list[str]()
        self._best: Candidate | None = None
        self._scored_seen = self._failed_seen = 0
        self._refused = 0  # So many candidates are among both the scored and the failed.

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
        legend = " · ? may be noise" if self._state.is_noisy else ""
        standing = len(scored) - self._refused
        counts = f"{standing:,} scored · {len(failed):,} failed"
        skipped = self._state.usage.total.settled - standing - len(failed)
        self.border_subtitle = f"{counts} · {skipped:,} skipped{legend}"
        self._metrics = [*self._best.metrics] if self._best else []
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
        fields = (candidate.id, candidate.name, candidate.description, candidate.status, *origin)
        return self._filter in " ".join(filter(None, fields)).casefold()

    def key_of(self, candidate: Candidate) -> str:
        return candidate.id

    def index_of(self, key: str) -> int | None:
        return self._find(self.rows, self._state.candidates[key])

    def heading(self, width: int) -> Text:
        names = {"rank": "#", "gain": "vs parent ", "margin": "± 95%", "heldout": "held-out"}
        cells: dict[str, Text | str] = {key: names.get(key, key) for key in _COLUMNS}
        headings = {name: name for name in self._data_columns()}
        return self._row(cells, headings, Text("what changed"), width)

    def draw(self, candidate: Candidate, width: int, colours: Palette) -> Text:
        state, is_best = self._state, candidate is self._best
        measured = state.leaders.heldout.get(candidate.id)
        gain = estimates.gain_of(candidate, state.candidates.first_parent(candidate), state)
        margin = estimates.margin_text(estimates.margin_of(candidate, state))
        cells: dict[str, Text | str] = {
            "rank": self._rank(candidate, colours),
            "id": candidate.id,
            "score": score_or_status(candidate, colours),
            "margin": Text(margin, colours.muted),
            "gain": gain.styled(colours) if gain else "",
            "heldout": ("fails" if measured.error else text.score(measured.score))
            if measured
            else "",
            "by": Text(candidate.order.operator, colours.accent),
        }
        metrics = {name: f"{value:.4g}" for name, value in candidate.metrics.items()}
        metrics |= {name: spelt(value) for name, value in params_of(state, candidate).items()}
        row = self._row(cells, metrics, caption(candidate, colours), width)
        if is_best:
            row.stylize_before(f"bold {colours.good}")
        return row

    def _rank(self, candidate: Candidate, colours: Palette) -> Text:
        if candidate is self._best:
            return Text("★")
        rank = str((self._find(self._ranked, candidate) or 0) + 1) if candidate.result else ""
        return Text(rank, colours.muted)

    def _data_columns(self) -> list[str]:
        settings = [each.name for each in tuned_settings(self._state)]
        return list(dict.fromkeys([*self._metrics[:_MAX_METRICS], *settings]))

    def _row(
        self, cells: dict[str, Text | str], metrics: dict[str, str], last: Text, width: int
    ) -> Text:
        """Lays out a row. Metrics, settings and held-out scores get what room the rest spares."""
        digits = len(str(len(self._state.candidates)))
        widths = _COLUMNS | {"rank": digits, "id": digits + 1}
        by, heldout = cell(cells["by"], widths.pop("by")), widths.pop("heldout")
        row = Text.assemble(
            *(cell(cells[key], size, right=key != "id") for key, size in widths.items())
        )
        spare = width - row.cell_len - by.cell_len - max(_MIN_DESCRIPTION, width // 3)
        for name in self._data_columns():
            if (spare := spare - (size := min(max(len(name), 7), 12)) - 1) >= 0:
                row += cell(text.one_line(metrics.get(name, "")), size, right=True)
        if self._state.spec.evaluation.heldout_seeds and spare > 2 * heldout:
            row += cell(cells["heldout"], heldout, right=True)
        return Text.assemble(row, by, last)
