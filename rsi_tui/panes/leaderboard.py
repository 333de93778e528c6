"""Scored candidates, best first; then those that failed."""

import bisect

from rich.text import Text

from rsi_engine.core.candidates import Candidate, rank_key
from rsi_engine.core.state import RunState
from rsi_tui import text
from rsi_tui.panes import caption, cell, verdict
from rsi_tui.panes.rows import Rows
from rsi_tui.text import Palette


class Leaderboard(Rows):
    empty = "No candidate matches. Press / to change the filter, or Esc to drop it."

    def __init__(self, state: RunState) -> None:
        super().__init__("Leaderboard", id="leaderboard")
        self._state = state
        self._ranked: list[Candidate] = []
        self._filter = ""
        self._shown: list[Candidate] = []
        self._taken = (0, 0)

    def update(self) -> None:
        state = self._state
        new = [
            *state.candidates.scored[self._taken[0] :],
            *state.candidates.failed[self._taken[1] :],
        ]
        self._taken = (len(state.candidates.scored), len(state.candidates.failed))
        for rows, added in ((self._ranked, new), (self._shown, list(filter(self._matches, new)))):
            if len(added) > 500:
                rows += added
                rows.sort(key=rank_key)
            else:
                for candidate in added:
                    bisect.insort(rows, candidate, key=rank_key)
        self.border_subtitle = (
            f"{len(state.candidates.scored):,} scored · {len(state.candidates.failed):,} failed"
        )
        self.rows_changed()

    def set_filter(self, words: str) -> None:
        self._filter = words.strip().casefold()
        self._shown = list(filter(self._matches, self._ranked))
        self.rows_changed()

    def _matches(self, candidate: Candidate) -> bool:
        if not self._filter:
            return True
        order = candidate.order
        facts = (
            candidate.id,
            candidate.name,
            candidate.status,
            order.operator,
            order.model,
            order.group,
        )
        return self._filter in " ".join(filter(None, facts)).casefold()

    def count(self) -> int:
        return len(self._shown)

    def key_at(self, index: int) -> str:
        return self._shown[index].id

    def index_of(self, key: str) -> int | None:
        return _place(self._shown, self._state.candidates[key])

    def heading(self, width: int) -> Text:
        return self._row("#", "id", "score", "held-out", "by", Text("name"))

    def draw(self, index: int, width: int, colours: Palette) -> Text:
        candidate = self._shown[index]
        heldout = self._state.leaders.heldout.get(candidate.id)
        is_best = candidate is self._state.best
        rank = str((_place(self._ranked, candidate) or 0) + 1) if candidate.result else ""
        row = self._row(
            Text("★") if is_best else Text(rank, colours.muted),
            candidate.id,
            verdict(candidate, colours),
            ("fails" if heldout.error else text.score(heldout.score)) if heldout else "",
            Text(candidate.order.operator, colours.accent),
            caption(candidate, colours),
        )
        if is_best:
            row.stylize_before(f"bold {colours.good}")
        return row

    def _row(
        self, rank: Text | str, id: str, score: Text | str, heldout: str, by: Text | str, name: Text
    ) -> Text:
        digits = len(str(len(self._state.candidates)))
        has_heldout = bool(self._state.spec.evaluation.heldout_seeds)
        return Text.assemble(
            cell(rank, digits, right=True),
            cell(id, digits + 1),
            cell(score, 10, right=True),
            cell(heldout, 9, right=True) if has_heldout else "",
            " ",
            cell(by, 7),
            name,
        )


def _place(rows: list[Candidate], candidate: Candidate) -> int | None:
    place = bisect.bisect_left(rows, rank_key(candidate), key=rank_key)
    return place if place < len(rows) and rows[place] is candidate else None
