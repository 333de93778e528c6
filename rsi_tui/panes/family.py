"""The family tree: one line of descent as a trunk, with its branches folded.

A trunk is not indented, so that a line thousands deep reads as well as a short one.
"""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding

from rsi_engine.core import events
from rsi_engine.core.candidates import Candidate, rank_key
from rsi_engine.core.state import RunState
from rsi_tui import text
from rsi_tui.panes import caption, cell, verdict
from rsi_tui.panes.rows import Rows
from rsi_tui.text import Palette, one_line

_SHORT_TRUNK, _LATEST_STEPS = 12, 150
_EARLIER = "earlier"
_LARGE_BROOD, _NOTABLE_GROWTH = 1000, 1.01
_MORE_AT_A_TIME = 50
_LATEST_DECISIONS = 5
_MARKS = {"migration": "⇄", "reseed": "⇄", "cull": "✂", "eviction": "✂"}


class _Row(NamedTuple):
    key: str
    """A candidate's id; `+` and a branch's name, for a row that unfolds it; or a note's."""
    stem: str
    candidate: Candidate | None = None
    words: str = ""


class _Brood(NamedTuple):
    size: int
    best: list[Candidate]
    other_failures: int


class FamilyTree(Rows):
    BINDINGS = [
        Binding("right,l,space", "unfold", "Unfold"),
        Binding("left,h", "fold", "Fold", show=False),
    ]
    has_heading = False

    def __init__(self, state: RunState) -> None:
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
        self._line: list[Candidate] = []
        self._broods: dict[str, _Brood] = {}

    def update(self) -> None:
        state = self._state
        for decision in state.decisions[self._decisions_taken :]:
            self._decisions.setdefault(decision.group, []).append(decision)
            if mark := _MARKS.get(decision.kind):
                self._marks |= dict.fromkeys(decision.candidates, mark)
        self._decisions_taken = len(state.decisions)
        if state.best and self._line[-1:] != [state.best]:
            self._line = state.candidates.ancestry(state.best)
            self._winners_line, self._broods = set(self._line), {}
        line = self._line
        self._rows = list(
            self._lay_out(state.candidates.ancestry(self._tip) if self._tip else line)
        )
        self._places = {row.key: n for n, row in reversed(list(enumerate(self._rows)))}
        self.border_subtitle = f"{text.counted(max(len(line) - 1, 0), 'step')} to the best"
        self.rows_changed()

    def select(self, key: str) -> None:
        if key not in self._places:
            candidate = self._state.candidates[key]
            is_in_view = candidate in self._line[-_LATEST_STEPS:]
            self._tip = None if is_in_view else candidate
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
        earlier = 0 if _EARLIER in self._unfolded else max(0, len(trunk) - _LATEST_STEPS)
        if earlier:
            yield _Row(f"+{_EARLIER}", "▸ ", words=text.counted(earlier, "earlier step"))
        for node, heir in zip(trunk[earlier:], [*trunk[earlier + 1 :], None], strict=False):
            yield _Row(node.id, "", node)
            if shown or node.id in self._unfolded or not heir:
                others = [child for child in node.children if child is not heir]
                yield from self._branch(node.id, others, shown if heir else 4, goes_on=bool(heir))
        founders = [
            founder for founder in state.candidates.founders if trunk and founder is not trunk[0]
        ]
        sections = state.candidates.groups or {"Other ideas": founders}
        for name, members in sections.items():
            if members or name in state.candidates.groups:
                best = self._brood(f"best of {name}", members, 1).best[0].score if members else None
                words = (
                    f"{name} · {text.counted(len(members), 'program')} · best {text.score(best)}"
                )
                yield _Row(f"#{name}", "", words=words)
                yield from self._notes(name)
                yield from self._branch(f"#{name}", members, 2, goes_on=False)
        if state.candidates.groups:
            yield from self._notes(None)
        if state.engine.stopped:
            yield _Row(
                "#end", "", words=f"■ {state.engine.stopped.status}: {state.engine.stopped.reason}"
            )

    def _notes(self, group: str | None) -> Iterator[_Row]:
        decisions = self._decisions.get(group, [])
        for decision in decisions[-(_LATEST_DECISIONS + self._unfolded.get(f"#{group}", 0)) :]:
            yield _Row(f"#{decision.seq}", "│ » " if group else "» ", words=decision.text)

    def _branch(
        self, name: str, members: Sequence[Candidate], count: int, *, goes_on: bool, stem: str = ""
    ) -> Iterator[_Row]:
        count += self._unfolded.get(name, 0)
        _, best, failed = self._brood(name, members, count + (len(members) == count + 1))
        hidden = len(members) - len(best)
        for member in best:
            is_last = member is best[-1] and not (hidden or goes_on)
            yield _Row(member.id, stem + ("└─" if is_last else "├─"), member)
            if not (stem or name.startswith("#")) and member.children:
                under = "  " if is_last else "│ "
                yield from self._branch(member.id, member.children, 1, goes_on=False, stem=under)
        if hidden:
            words = f"{hidden:,} more" + f", {failed:,} failed" * bool(failed)
            yield _Row(f"+{name}", stem + ("├─▸ " if goes_on else "└─▸ "), words=words)

    def _brood(self, name: str, members: Sequence[Candidate], count: int) -> _Brood:
        """A large one is ranked again only once it has grown, or the run has a new best."""
        known = self._broods.get(name)
        if known and len(known.best) == count and len(members) < known.size * _NOTABLE_GROWTH:
            return known
        best = heapq.nsmallest(count, members, key=rank_key)
        failures = [sum(each.status == "failed" for each in some) for some in (members, best)]
        brood = _Brood(len(members), best, failures[0] - failures[1])
        if len(members) > _LARGE_BROOD:
            self._broods[name] = brood
        return brood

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
