"""Shows a search's family tree: one line of descent as a trunk, with its dead ends folded.

The trunk is not indented, so that a line thousands deep reads as well as a short one.
"""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding

from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate, score_key
from rsi_engine.runs.state.search_state import SearchState
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering import text
from rsi_tui.rendering.candidates import caption, score_or_status
from rsi_tui.rendering.text import Palette, cell, one_line

_SHORT_TRUNK, _MAX_TRUNK_ROWS = 12, 150
_EARLIER = "earlier"
_MIN_FOLDED_STEPS, _LATEST_STEPS, _MAX_DEPTH = 3, 3, 2
_MIN_CACHED_BRANCH, _RERANK_GROWTH = 1000, 1.01
_ROWS_PER_UNFOLD = 50
_MAX_DECISIONS = 5
_MARKS = {"migration": "⇄", "reseed": "⇄", "cull": "✂", "eviction": "✂"}


class _Row(NamedTuple):
    key: str  # A candidate's id, `+name` for a row that unfolds a branch, or `#name` for a note.
    prefix: str
    candidate: Candidate | None = None
    label: str = ""
    joint: str = ""  # It stands between a candidate's mark and its id.


class _Ranking(NamedTuple):
    size: int
    best: list[Candidate]
    other_failures: int


class FamilyTree(RowList[_Row]):
    """Lists the ancestors of the best or selected candidate, and then each island or family."""

    BINDINGS = [
        Binding("right,l,space", "unfold", "Unfold", show=False),
        Binding("left,h", "fold", "Fold", show=False),
    ]
    has_heading = False

    def __init__(self, state: SearchState) -> None:
        super().__init__("Family tree", id="family")
        self._state = state
        self._tip: Candidate | None = None  # Where the trunk ends, if not at the best candidate.
        self._kept: Candidate | None = None  # It is shown even among steps that are folded.
        self._unfolded: dict[str, int] = {}
        self._indexes: dict[str, int] = {}
        self._ancestry_set: set[Candidate] = set()
        self._marks: dict[str, str] = {}
        self._decisions: dict[str | None, list[events.Decided]] = {}
        self._decisions_seen = 0
        self._ancestry: list[Candidate] = []
        self._rankings: dict[str, _Ranking] = {}

    def update(self) -> None:
        state = self._state
        for decision in state.decisions[self._decisions_seen :]:
            self._decisions.setdefault(decision.group, []).append(decision)
            if mark := _MARKS.get(decision.kind):
                self._marks |= dict.fromkeys(decision.candidates, mark)
        self._decisions_seen = len(state.decisions)
        if state.best and self._ancestry[-1:] != [state.best]:
            self._ancestry = state.candidates.ancestry(state.best)
            self._ancestry_set, self._rankings = set(self._ancestry), {}
        trunk = state.candidates.ancestry(self._tip) if self._tip else self._ancestry
        self.rows = [*self._trunk_rows(trunk), *self._group_rows(trunk)]
        self._indexes = {row.key: n for n, row in reversed(list(enumerate(self.rows)))}
        steps = text.counted(max(len(self._ancestry) - 1, 0), "step")
        self.border_subtitle = f"● {steps} to the best"
        self.rows_changed()

    @property
    def subject(self) -> str:
        return super().subject if super().subject in self._state.candidates else ""

    def follow_best(self) -> None:
        if self._state.best:
            self.select(self._state.best.id)

    def select(self, key: str) -> None:
        if key not in self._indexes:
            candidate = self._state.candidates[key]
            is_in_view = candidate in self._ancestry[-_MAX_TRUNK_ROWS:]
            self._tip, self._kept = None if is_in_view else candidate, candidate
            self.update()
        super().select(key)

    def action_unfold(self) -> None:
        if (key := self.current) is None:
            return
        if self.subject and self.rows[self._indexes[key]].prefix:
            key = self.cursor_key = self.subject
            self._tip = self._state.candidates[key]
        branch = key.removeprefix("+")
        self._unfolded[branch] = self._unfolded.get(branch, 0) + _ROWS_PER_UNFOLD
        self.update()

    def action_fold(self) -> None:
        self._tip, self._unfolded = None, {}
        self.update()

    def action_open(self) -> None:
        if self.subject:
            super().action_open()
        else:
            self.action_unfold()

    def _trunk_rows(self, trunk: list[Candidate]) -> Iterator[_Row]:
        earlier = 0 if _EARLIER in self._unfolded else max(0, len(trunk) - _MAX_TRUNK_ROWS)
        if earlier:
            yield _Row(f"+{_EARLIER}", "▸ ", label=text.counted(earlier, "earlier step"))
        steps = list(itertools.zip_longest(trunk[earlier:], trunk[earlier + 1 :]))
        shown = 2 if sum(len(node.children) > 1 for node, _ in steps) <= _SHORT_TRUNK else 0
        plain = {node for node, _ in steps[:-_LATEST_STEPS] if self._is_plain(node)}
        for is_plain, group in itertools.groupby(steps, lambda step: step[0] in plain):
            nodes = list(group)
            first, last = nodes[0][0], nodes[-1][0]
            if (
                is_plain
                and len(nodes) >= _MIN_FOLDED_STEPS
                and f"from {first.id}" not in self._unfolded
            ):
                scores = f"{text.score(first.score)} → {text.score(last.score)}"
                operators = ", ".join(dict.fromkeys(node.order.operator for node, _ in nodes))
                yield _Row(
                    f"+from {first.id}",
                    "┋ ▸ ",
                    label=f"{len(nodes)} steps of {operators}, {scores}",
                )
            else:
                for node, next_node in nodes:
                    yield from self._step_rows(node, next_node, shown)

    def _is_plain(self, node: Candidate) -> bool:
        """Says whether a step only leads from the one before to the next, with no branch."""
        return len(node.order.parents) == len(node.children) == 1 and node is not self._kept

    def _step_rows(
        self, node: Candidate, next_node: Candidate | None, shown: int
    ) -> Iterator[_Row]:
        mates = [self._state.candidates[id] for id in node.order.parents[1:]]
        for mate in mates:
            yield _Row(f"{mate.id}@{node.id}", "┃ ", mate)
        yield _Row(node.id, "", node, joint="━╯" if mates else "")
        others = [child for child in node.children if child is not next_node]
        if others and next_node and not (shown or node.id in self._unfolded):
            yield _Row(f"+{node.id}", "┠─▸ ", label=text.counted(len(others), "dead end"))
        else:
            count = shown if next_node else 3
            yield from self._branch_rows(node.id, others, count, goes_on=bool(next_node))

    def _group_rows(self, trunk: list[Candidate]) -> Iterator[_Row]:
        """Yields a section for each island or family, or else one for the other founders."""
        groups, founders = self._state.candidates.groups, self._state.candidates.founders
        others = [founder for founder in founders if trunk and founder is not trunk[0]]
        for name, members in (groups or {"Other ideas": others}).items():
            if members or groups:
                best = self._rank(f"best of {name}", members, 1).best[0].score if members else None
                size = text.counted(len(members), "program")
                yield _Row(f"#{name}", "", label=f"{name} · {size} · best {text.score(best)}")
                yield from self._decision_rows(name)
                yield from self._branch_rows(f"#{name}", members, 2)
        if groups:
            yield from self._decision_rows(None)
        if stopped := self._state.engine.stopped:
            yield _Row("#end", "", label=f"■ {stopped.status}: {stopped.reason}")

    def _decision_rows(self, group: str | None) -> Iterator[_Row]:
        decisions = self._decisions.get(group, [])
        for decision in decisions[-(_MAX_DECISIONS + self._unfolded.get(f"#{group}", 0)) :]:
            yield _Row(f"#{decision.seq}", "│ » " if group else "» ", label=decision.text)

    def _branch_rows(
        self, name: str, nodes: list[Candidate], count: int, prefix: str = "", goes_on: bool = False
    ) -> Iterator[_Row]:
        """Yields the best `count` nodes, and a row that unfolds the rest."""
        count += self._unfolded.get(name, 0)
        _, best, failed = self._rank(name, nodes, count + (len(nodes) == count + 1))
        hidden, fork, line = len(nodes) - len(best), *(("┠─", "┃ ") if goes_on else ("├─", "│ "))
        for member in best:
            is_last = member is best[-1] and not (hidden or goes_on)
            yield _Row(member.id, prefix + ("└─" if is_last else fork), member)
            if len(prefix) < 2 * _MAX_DEPTH and not name.startswith("#") and member.children:
                under = prefix + ("  " if is_last else line)
                yield from self._branch_rows(member.id, member.children, 1, prefix=under)
        if hidden:
            label = f"{hidden:,} more" + (f", {failed:,} failed" if failed else "")
            yield _Row(f"+{name}", prefix + ("┠─▸ " if goes_on else "└─▸ "), label=label)

    def _rank(self, name: str, members: list[Candidate], count: int) -> _Ranking:
        """Ranks a branch. A large one is ranked again only when it grows or the best changes."""
        cached = self._rankings.get(name)
        if cached and len(cached.best) == count and len(members) < cached.size * _RERANK_GROWTH:
            return cached
        best = heapq.nsmallest(count, members, key=score_key)
        failures = [sum(each.status == "failed" for each in some) for some in (members, best)]
        ranking = _Ranking(len(members), best, failures[0] - failures[1])
        if len(members) > _MIN_CACHED_BRANCH:
            self._rankings[name] = ranking
        return ranking

    def key_of(self, row: _Row) -> str:
        return row.key

    def index_of(self, key: str) -> int | None:
        if 0 <= self._cursor < len(self.rows) and self.rows[self._cursor].key == key:
            return self._cursor  # A candidate may stand both in the trunk and in its group.
        return self._indexes.get(key)

    def draw(self, row: _Row, width: int, colours: Palette) -> Text:
        key, prefix, candidate, label, joint = row
        trunk = colours.good if self._tip is None else colours.accent
        lines = Text.assemble((prefix, colours.muted))
        if prefix[:1] in "┃┠┋":
            lines = Text.assemble((prefix[:1], trunk), (prefix[1:], colours.muted))
        if candidate is None:
            return lines + one_line(label, colours.muted if prefix else "bold")
        glyph, style = "✗" if candidate.status == "failed" else "○", ""
        if "@" in key:  # It is another parent of the merge below it.
            glyph = "◇"
        elif candidate in self._ancestry_set:
            glyph, style = "★" if candidate is self._state.best else "●", f"bold {colours.good}"
        order = candidate.order
        node = Text.assemble(lines, (f"{glyph}{joint} {candidate.id}", style))
        unnamed = [id for id in order.parents[1:] if id not in candidate.title]
        other_parents = f"with {', '.join(unnamed)} " if unnamed else ""
        node_cell = cell(node, 5 + 2 * _MAX_DEPTH + len(str(len(self._state.candidates))))
        score = cell(score_or_status(candidate, colours), 9, right=True)
        columns = (node_cell, score, " ", cell(order.operator, 7, colours.accent))
        badge = (f"{mark} ", colours.warn) if (mark := self._marks.get(candidate.id)) else ""
        notes = (badge, (other_parents, colours.muted), caption(candidate, colours))
        return Text.assemble(*columns, *notes)
