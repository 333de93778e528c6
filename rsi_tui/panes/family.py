"""The family tree: one line of descent as a trunk, with its branches folded.

A trunk is not indented, so that a line thousands deep reads as well as a short one.
"""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding

from rsi_engine import events
from rsi_engine.records import Candidate, rank_key
from rsi_engine.state import State
from rsi_tui import text
from rsi_tui.panes import caption, cell, verdict
from rsi_tui.panes.rows import Rows
from rsi_tui.text import Palette, one_line

_SHORT_TRUNK = 12
_MORE_AT_A_TIME = 50
_LATEST_DECISIONS = 5
_MARKS = {"migration": "⇄", "reseed": "⇄", "cull": "✂", "eviction": "✂"}


class _Row(NamedTuple):
    key: str
    """A candidate's id; `+` and a branch's name, for a row that unfolds it; or a note's."""
    stem: str
    candidate: Candidate | None = None
    words: str = ""


class FamilyTree(Rows):
    BINDINGS = [
        Binding("right,l,space", "unfold", "Unfold"),
        Binding("left,h", "fold", "Fold", show=False),
    ]
    has_heading = False

    def __init__(self, state: State) -> None:
        super().__init__("Family tree", id="family")
        self._state = state
        self._tip: Candidate | None = None
        """Where the trunk ends, if not at the best."""
        self._unfolded: dict[str, int] = {}
        self._rows: list[_Row] = []
        self._places: dict[str, int] = {}
        self._winners_line: set[Candidate] = set()
        self._marks: dict[str, str] = {}
        self._decisions: dict[str | None, list[events.Decided]] = {}
        self._decisions_taken = 0

    def update(self) -> None:
        state = self._state
        for decision in state.decisions[self._decisions_taken :]:
            self._decisions.setdefault(decision.group, []).append(decision)
            if mark := _MARKS.get(decision.kind):
                self._marks |= dict.fromkeys(decision.candidates, mark)
        self._decisions_taken = len(state.decisions)
        line = state.line_of_descent(state.best) if state.best else []
        self._winners_line = set(line)
        self._rows = list(self._lay_out(state.line_of_descent(self._tip) if self._tip else line))
        self._places = {row.key: n for n, row in reversed(list(enumerate(self._rows)))}
        self.border_subtitle = f"{text.counted(max(len(line) - 1, 0), 'step')} to the best"
        self.rows_changed()

    def select(self, key: str) -> None:
        if key not in self._places:
            candidate = self._state.candidates[key]
            self._tip = None if candidate in self._winners_line else candidate
            self.update()
        super().select(key)

    def action_unfold(self) -> None:
        if (key := self.current) is None:
            return
        if key in self._state.candidates and self._rows[self._places[key]].stem:
            self._tip = self._state.candidates[key]
        branch = key.removeprefix("+")
        self._unfolded[branch] = self._unfolded.get(branch, 0) + _MORE_AT_A_TIME
        self.update()

    def action_fold(self) -> None:
        self._tip, self._unfolded = None, {}
        self.update()

    def action_open(self) -> None:
        if self.current in self._state.candidates:
            super().action_open()
        else:
            self.action_unfold()

    def _lay_out(self, trunk: list[Candidate]) -> Iterator[_Row]:
        state, shown = self._state, 2 if len(trunk) <= _SHORT_TRUNK else 0
        for node, heir in zip(trunk, [*trunk[1:], None], strict=False):
            yield _Row(node.id, "", node)
            if shown or node.id in self._unfolded or not heir:
                others = [child for child in node.children if child is not heir]
                yield from self._branch(node.id, others, shown if heir else 4, goes_on=bool(heir))
        founders = [founder for founder in state.founders if trunk and founder is not trunk[0]]
        sections = state.groups or {"Other ideas": founders}
        for name, members in sections.items():
            if members or name in state.groups:
                best = min(members, key=rank_key).score if members else None
                words = (
                    f"{name} · {text.counted(len(members), 'program')} · best {text.score(best)}"
                )
                yield _Row(f"#{name}", "", words=words)
                yield from self._notes(name)
                yield from self._branch(f"#{name}", members, 2, goes_on=False)
        if state.groups:
            yield from self._notes(None)
        if state.stopped:
            yield _Row("#end", "", words=f"■ {state.stopped.status}: {state.stopped.reason}")

    def _notes(self, group: str | None) -> Iterator[_Row]:
        decisions = self._decisions.get(group, [])
        for decision in decisions[-(_LATEST_DECISIONS + self._unfolded.get(f"#{group}", 0)) :]:
            yield _Row(f"#{decision.seq}", "│ » " if group else "» ", words=decision.text)

    def _branch(
        self, name: str, members: Sequence[Candidate], count: int, *, goes_on: bool, stem: str = ""
    ) -> Iterator[_Row]:
        count += self._unfolded.get(name, 0)
        best = heapq.nsmallest(count + (len(members) == count + 1), members, key=rank_key)
        hidden = (
            members if not best else [] if len(best) == len(members) else set(members) - set(best)
        )
        for member in best:
            is_last = member is best[-1] and not (hidden or goes_on)
            yield _Row(member.id, stem + ("└─" if is_last else "├─"), member)
            if not (stem or name.startswith("#")) and member.children:
                under = "  " if is_last else "│ "
                yield from self._branch(member.id, member.children, 1, goes_on=False, stem=under)
        if hidden:
            failed = sum(member.status == "failed" for member in hidden)
            words = f"{len(hidden):,} more" + f", {failed:,} failed" * bool(failed)
            yield _Row(f"+{name}", stem + ("├─▸ " if goes_on else "└─▸ "), words=words)

    def count(self) -> int:
        return len(self._rows)

    def key_at(self, index: int) -> str:
        return self._rows[index].key

    def index_of(self, key: str) -> int | None:
        if 0 <= self._cursor < len(self._rows) and self._rows[self._cursor].key == key:
            return self._cursor  # A candidate may stand both in the trunk and in its group.
        return self._places.get(key)

    def draw(self, index: int, width: int, colours: Palette) -> Text:
        _, stem, candidate, words = self._rows[index]
        if candidate is None:
            return Text.assemble(
                (stem, colours.muted), one_line(words, colours.muted if stem else "bold")
            )
        glyph, style = "○", ""
        if candidate in self._winners_line:
            glyph, style = "★" if candidate is self._state.best else "●", f"bold {colours.good}"
        order = candidate.order
        node = Text.assemble((stem, colours.muted), (f"{glyph} {candidate.id}", style))
        mates = f"with {', '.join(order.parents[1:])} " * (len(order.parents) > 1)
        return Text.assemble(
            cell(node, 7 + len(str(len(self._state.candidates)))),
            cell(verdict(candidate, colours), 10, right=True),
            " ",
            cell(order.operator, 7, colours.accent),
            (f"{mark} ", colours.warn) if (mark := self._marks.get(candidate.id)) else "",
            (mates, colours.muted),
            caption(candidate, colours),
        )
