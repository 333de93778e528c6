"""Shows a search's family tree, and lets the user unfold its branches."""

import re

from rich.text import Text
from textual.binding import Binding

from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_tui.app.widgets.family_rows import FamilyRows, Row
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering import text
from rsi_tui.rendering.candidates import caption, score_or_status
from rsi_tui.rendering.text import Palette, cell, number_cell, one_line

_ROWS_PER_UNFOLD = 50
_RECENT_ANCESTORS = 150  # A candidate further up than this becomes the trunk's tip when chosen.
_MARKS = {"migration": "⇄", "reseed": "⇄", "cull": "✂", "eviction": "✂"}
_TRUNK_LINES = re.compile("[┃┠┗━]+")


class FamilyTree(RowList[Row]):
    """Lists the ancestors of the best or selected candidate, and then each island or family."""

    BINDINGS = [
        Binding("right,l,space", "unfold", "Unfold", show=False),
        Binding("left,h", "fold", "Fold", show=False),
    ]
    has_heading = False

    def __init__(self, state: SearchState) -> None:
        super().__init__("Family tree", id="family")
        self._state = state
        self._layout = FamilyRows(state)
        self._tip: Candidate | None = None  # Where the trunk ends, if not at the best candidate.
        self._indexes: dict[str, int] = {}
        self._marks: dict[str, str] = {}
        self._decisions_seen = 0
        self._ancestry: list[Candidate] = []
        self._ancestors: set[Candidate] = set()
        self._node_width = 0

    def update(self) -> None:
        state = self._state
        self._take_in_decisions()
        if state.best and self._ancestry[-1:] != [state.best]:
            self._ancestry = state.candidates.ancestry(state.best)
            self._ancestors = set(self._ancestry)
            self._layout.rankings.clear()
        trunk = state.candidates.ancestry(self._tip) if self._tip else self._ancestry
        self.rows = self._layout.build(trunk)
        self._indexes = {row.key: n for n, row in reversed(list(enumerate(self.rows)))}
        indent = max((len(row.prefix) for row in self.rows if row.candidate), default=0)
        self._node_width = indent + len(f"● c{len(state.candidates)}")
        steps = text.counted(max(len(self._ancestry) - 1, 0), "step")
        self.border_subtitle = f"{steps} to the best · → unfolds"
        self.rows_changed()

    def _take_in_decisions(self) -> None:
        for decision in self._state.decisions[self._decisions_seen :]:
            self._layout.decisions.setdefault(decision.group, []).append(decision)
            if decision.kind in _MARKS:
                self._marks |= dict.fromkeys(decision.candidates, _MARKS[decision.kind])
        self._decisions_seen = len(self._state.decisions)

    @property
    def subject(self) -> str:
        return super().subject if super().subject in self._state.candidates else ""

    def follow_best(self) -> None:
        if self._state.best:
            self.select(self._state.best.id)

    def select(self, key: str) -> None:
        if key not in self._indexes:
            candidate = self._state.candidates[key]
            is_recent = candidate in self._ancestry[-_RECENT_ANCESTORS:]
            self._tip = None if is_recent else candidate
            self._layout.kept = candidate
            self.update()
        super().select(key)

    def action_unfold(self) -> None:
        key = self.current
        if key is None:
            return
        if self.subject and not self.rows[self._cursor].is_trunk:
            key = self.cursor_key = self.subject
            self._tip = self._state.candidates[key]
        branch = key.removeprefix("+")
        unfolded = self._layout.unfolded
        unfolded[branch] = unfolded.get(branch, 0) + _ROWS_PER_UNFOLD
        self.update()

    def action_fold(self) -> None:
        self._tip = None
        self._layout.unfolded.clear()
        self.update()

    def action_open(self) -> None:
        if self.subject:
            super().action_open()
        else:
            self.action_unfold()

    def key_of(self, row: Row) -> str:
        return row.key

    def index_of(self, key: str) -> int | None:
        if 0 <= self._cursor < len(self.rows) and self.rows[self._cursor].key == key:
            return self._cursor  # A candidate may stand both in the trunk and in its group.
        return self._indexes.get(key)

    def draw(self, row: Row, width: int, colours: Palette) -> Text:
        line = Text.assemble((row.prefix, colours.muted))
        trunk_colour = colours.good if self._tip is None else colours.accent
        line.highlight_regex(_TRUNK_LINES, f"not dim {trunk_colour}")
        candidate = row.candidate
        if candidate is None:
            if row.is_trunk:
                return line + one_line(row.label)
            return line + one_line(row.label, colours.muted if row.prefix else "bold")
        line += self._node(row, candidate, colours)
        return Text.assemble(
            cell(line, self._node_width),
            number_cell(score_or_status(candidate, self._state, colours), 9),
            cell(candidate.order.operator, 7, colours.accent),
            self._notes(candidate, colours),
            caption(candidate, colours),
        )

    def _node(self, row: Row, candidate: Candidate, colours: Palette) -> Text:
        if "@" in row.key:  # It is another parent of the merge below it.
            return Text(f"◇ {candidate.id}")
        if candidate in self._ancestors:
            glyph = "★" if candidate is self._state.best else "●"
            return one_line(f"{glyph} {candidate.id}", f"bold {colours.good}")
        glyph = "✗" if candidate.status == "failed" else "○"
        return Text(f"{glyph} {candidate.id}")

    def _notes(self, candidate: Candidate, colours: Palette) -> Text:
        """Marks a migration or a cull, other parents, and where an optimiser began or dipped."""
        order = candidate.order
        notes = Text()
        if candidate.id in self._marks:
            notes.append(f"{self._marks[candidate.id]} ", colours.warn)
        unnamed = [id for id in order.parents[1:] if id not in candidate.title]
        if unnamed:
            notes.append(f"with {', '.join(unnamed)} ", colours.muted)
        parent = self._state.candidates.first_parent(candidate)
        if order.move and order.move != "continue":
            notes.append(f"{order.move} · ", colours.muted)
        elif order.chain and candidate in self._ancestors and candidate.fitness < parent.fitness:
            notes.append("its chain dips · ", colours.muted)
        return notes
