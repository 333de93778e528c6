"""Lays out a family tree as rows: one line of descent as a staircase, with its side branches.

Only the last few steps are indented, so that a line thousands deep reads as well as a short one.
"""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate, Status, score_key
from rsi_engine.runs.state.search_state import SearchState
from rsi_tui.rendering import estimates, text

_EARLIER = "earlier"
_MAX_STAIRS = 7
_MAX_STEPS_READ = 150
_MIN_FOLDED_STEPS = 3
_LATEST_STEPS = 2  # These are never folded.
_MAX_BRANCH_DEPTH = 2
_MAX_DECISIONS = 5
_MIN_CACHED_BRANCH = 1000
_RERANK_GROWTH = 1.01
_STATUS_NAMES: dict[Status, str] = {
    "scored": "more scored",
    "failed": "failed",
    "skipped": "skipped",
    "pending": "at work",
}


class Row(NamedTuple):
    """Holds one row, which shows a candidate or else a label."""

    key: str  # A candidate's id, `+name` for a row that unfolds a branch, or `#name` for a note.
    prefix: str
    candidate: Candidate | None = None
    label: str = ""
    is_trunk: bool = False


class _Stair(NamedTuple):
    """Holds one step of the trunk, or several that are folded into one row."""

    nodes: list[Candidate]
    fold: str = ""  # The name that unfolds it, if it is folded.


class _Ranking(NamedTuple):
    size: int
    best: list[Candidate]
    rest: str  # The others, counted in words.


class FamilyRows:
    """Remembers what the user has unfolded, and builds the rows for a trunk."""

    def __init__(self, state: SearchState) -> None:
        self._state = state
        self.unfolded: dict[str, int] = {}  # How many more rows each branch or fold shows.
        self.kept: Candidate | None = None  # It is shown even among steps that are folded.
        self.decisions: dict[str | None, list[events.Decided]] = {}
        self.rankings: dict[str, _Ranking] = {}

    def build(self, trunk: list[Candidate]) -> list[Row]:
        """Returns the rows of a line of descent, and then those of each island or family."""
        return [*self._trunk_rows(trunk), *self._group_rows(trunk)]

    def _trunk_rows(self, trunk: list[Candidate]) -> Iterator[Row]:
        stairs = self._stairs(trunk)
        first_indented = max(len(stairs) - _MAX_STAIRS, 0)
        for number, stair in enumerate(stairs):
            depth = max(number - first_indented, 0)
            prefix = "  " * (depth - 1) + "┗━" if depth else ""
            if stair.fold:
                yield Row(f"+{stair.fold}", f"{prefix}▸ ", None, self._fold_label(stair), True)
                continue
            [node] = stair.nodes
            for id in node.order.parents[1:]:
                beside = "  " * (depth - 1) + "┃ " if depth else "┃ "
                yield Row(f"{id}@{node.id}", beside, self._state.candidates[id])
            yield Row(node.id, prefix, node, is_trunk=True)
            following = stairs[number + 1].nodes[0] if number + 1 < len(stairs) else None
            others = [child for child in node.children if child is not following]
            indent = "  " * depth
            if following:
                yield from self._branch_rows(node.id, others, 0, indent, goes_on=True)
            else:
                yield from self._branch_rows(node.id, others, 3, indent)

    def _stairs(self, trunk: list[Candidate]) -> list[_Stair]:
        """Folds each optimiser's chain, and then all but the first step and the latest ones."""
        if _EARLIER in self.unfolded:
            return [_Stair([node]) for node in trunk]
        recent = trunk[1:][-_MAX_STEPS_READ:]
        stairs = list(self._chains_folded(recent))
        has_unread = len(trunk) - 1 > len(recent)
        if has_unread or len(stairs) >= _MAX_STAIRS:
            places = (n for n, stair in enumerate(stairs) if self.kept in stair.nodes)
            first = min(max(len(stairs) - (_MAX_STAIRS - 2), 0), next(places, len(stairs)))
            opened = (n for n, each in enumerate(stairs) if self._is_opened(each.nodes[0]))
            stairs = stairs[min(first, next(opened, first)) :]
            earlier = trunk[1 : len(trunk) - sum(len(stair.nodes) for stair in stairs)]
            if earlier:
                stairs.insert(0, _Stair(earlier, _EARLIER))
        return [_Stair(trunk[:1]), *stairs] if trunk else []

    def _chains_folded(self, nodes: list[Candidate]) -> Iterator[_Stair]:
        shown = {self.kept, *nodes[-_LATEST_STEPS:]}

        def chain_of(node: Candidate) -> str | None:
            return None if node in shown else node.order.chain

        for chain, group in itertools.groupby(nodes, chain_of):
            members = list(group)
            if chain and len(members) >= _MIN_FOLDED_STEPS and not self._is_opened(members[0]):
                yield _Stair(members, f"from {members[0].id}")
            else:
                yield from (_Stair([node]) for node in members)

    def _is_opened(self, node: Candidate) -> bool:
        return f"from {node.id}" in self.unfolded

    def _fold_label(self, stair: _Stair) -> str:
        nodes = stair.nodes
        before = self._state.candidates.first_parent(nodes[0])
        scores = " → ".join(estimates.score_text(each, self._state) for each in (before, nodes[-1]))
        if stair.fold == _EARLIER:
            return f"{text.counted(len(nodes), 'earlier step')}, {scores}"
        label = f"{len(nodes)} steps of one {nodes[0].order.operator} chain, {scores}"
        if any(each.fitness < before.fitness for each in nodes):
            label += ", with dips as it explores"
        return label

    def _group_rows(self, trunk: list[Candidate]) -> Iterator[Row]:
        """Yields a section for each island or family, or else one for the other founders."""
        state = self._state
        groups = state.candidates.groups
        others = [each for each in state.candidates.founders if trunk and each is not trunk[0]]
        for name, members in (groups or {"Other ideas": others}).items():
            if not (members or groups):
                continue
            label = f"{name} · {text.counted(len(members), 'program')}"
            for best in self._rank(f"best of {name}", members, 1).best:
                label += f" · best {estimates.score_text(best, state)}"
            yield Row(f"#{name}", "", label=label)
            yield from self._decision_rows(name)
            yield from self._branch_rows(f"#{name}", members, 2, "")
        if groups:
            yield from self._decision_rows(None)
        stopped = state.engine.stopped
        if stopped:
            yield Row("#end", "", label=f"■ {stopped.status}: {stopped.reason}")

    def _decision_rows(self, group: str | None) -> Iterator[Row]:
        count = _MAX_DECISIONS + self.unfolded.get(f"#{group}", 0)
        for decision in self.decisions.get(group, [])[-count:]:
            yield Row(f"#{decision.seq}", "│ » " if group else "» ", label=decision.text)

    def _branch_rows(
        self,
        name: str,
        nodes: list[Candidate],
        count: int,
        indent: str,
        *,
        goes_on: bool = False,
        depth: int = 0,
    ) -> Iterator[Row]:
        """Yields the best `count` nodes, and a row that unfolds the rest.

        `goes_on` says that the trunk passes these rows on its way down.
        """
        count += self.unfolded.get(name, 0)
        _, best, rest = self._rank(name, nodes, count + (len(nodes) == count + 1))
        fork, line = ("┠─", "┃ ") if goes_on else ("├─", "│ ")
        for member in best:
            is_last = member is best[-1] and not (rest or goes_on)
            yield Row(member.id, indent + ("└─" if is_last else fork), member)
            if depth < _MAX_BRANCH_DEPTH and not name.startswith("#"):
                under = indent + ("  " if is_last else line)
                yield from self._branch_rows(member.id, member.children, 1, under, depth=depth + 1)
        if rest:
            yield Row(f"+{name}", indent + ("┠─▸ " if goes_on else "└─▸ "), label=rest)

    def _rank(self, name: str, members: list[Candidate], count: int) -> _Ranking:
        """Ranks a branch. A large one is ranked again only when it grows or the best changes."""
        cached = self.rankings.get(name)
        if cached and len(cached.best) == count and len(members) < cached.size * _RERANK_GROWTH:
            return cached
        is_opened = name in self.unfolded
        listed = (each for each in members if is_opened or each.status != "skipped")
        best = heapq.nsmallest(count, listed, key=score_key)
        ranking = _Ranking(len(members), best, _others_in_words(members, set(best)))
        if len(members) > _MIN_CACHED_BRANCH:
            self.rankings[name] = ranking
        return ranking


def _others_in_words(members: list[Candidate], shown: set[Candidate]) -> str:
    """Counts the members that have no row, as in `3 more scored, 1 failed`."""
    statuses = [each.status for each in members if each not in shown]
    counts = {name: statuses.count(status) for status, name in _STATUS_NAMES.items()}
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
