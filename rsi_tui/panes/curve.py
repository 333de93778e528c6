"""The learning curve: every score as a dot, the best so far as a line."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from rich.text import Text

from rsi_engine.core.candidates import Candidate, Spent
from rsi_engine.core.state import RunState
from rsi_tui.panes import palette
from rsi_tui.panes.plotted import Plotted
from rsi_tui.plot import GREY, Point, Series, plot
from rsi_tui.text import one_line

_AXES: dict[str, Callable[[Spent], float]] = {
    "proposals": lambda spent: spent.proposals,
    "episodes": lambda spent: spent.episodes,
    "minutes": lambda spent: spent.seconds / 60,
    "dollars": lambda spent: spent.dollars,
}
_MOST_DOTS, _MOST_STAIRS = 150, 60
T = TypeVar("T")


class LearningCurve(Plotted):
    def __init__(self, state: RunState) -> None:
        super().__init__()
        self._state = state
        self.axis = "proposals"
        self.group: str | None = None

    def next_axis(self) -> None:
        names = [name for name in _AXES if name != "dollars" or self._state.usage.total.dollars]
        self.axis = names[(names.index(self.axis) + 1) % len(names)]
        self.redraw()

    def next_group(self) -> None:
        names = [None, *self._state.candidates.groups]
        self.group = names[(names.index(self.group) + 1) % len(names)]
        self.redraw()

    def draw(self, width: int, height: int) -> Text:
        state, colours = self._state, palette(self.app)
        scored, leaders = self._scored_and_leaders()
        if not scored:
            return Text("The first score will appear here.", "dim")
        best = self._points(leaders)
        heldout = [
            (self._x(state.candidates[id]), measured.score)
            for id, measured in state.leaders.heldout.items()
            if measured.score is not None and self.group in (None, state.candidates[id].order.group)
        ]
        series = [
            Series(self._dots(scored, best), GREY, "·"),
            Series(_staircase(best, _AXES[self.axis](state.spent)), colours.good),
            Series(heldout, colours.warn, "◆"),
            Series(
                self._points([state.candidates[self.selected]] if self.selected else []),
                colours.accent,
                "◉",
            ),
        ]
        legend = Text.assemble(
            ("── best  ", colours.good),
            ("· each  ", GREY),
            ("◆ held-out  " * bool(heldout), colours.warn),
            (f"by {self.axis}", colours.muted),
            one_line(f" in {self.group}" if self.group else "", colours.muted),
        )
        legend.align("center", width)
        return Text("\n", no_wrap=True).join([legend, plot(series, width, height - 1)])

    def _scored_and_leaders(self) -> tuple[Sequence[Candidate], list[Candidate]]:
        state = self._state
        if self.group is None:
            return state.candidates.scored, list(_thinned(state.leaders.history))
        scored = [each for each in state.candidates.scored if each.order.group == self.group]
        leaders = scored[:1]
        for each in scored:
            if each.fitness > leaders[-1].fitness:
                leaders.append(each)
        return scored, _thinned(leaders)

    def _dots(self, scored: Sequence[Candidate], best: list[Point]) -> list[Point]:
        """A few dreadful scores would flatten the curve, so those far below it are left out."""
        dots = self._points(scored[:: -(-len(scored) // _MOST_DOTS)])
        (_, first), (_, last) = best[0], best[-1]
        reach = 2 * abs(last - first)
        return [(x, y) for x, y in dots if not reach or abs(last - y) <= reach]

    def _points(self, candidates: Iterable[Candidate]) -> list[Point]:
        return [(self._x(each), each.score) for each in candidates if each.score is not None]

    def _x(self, candidate: Candidate) -> float:
        return _AXES[self.axis](candidate.spent)


def _thinned(leaders: Sequence[T]) -> list[T]:
    return [*leaders[: -1 : len(leaders) // _MOST_STAIRS + 1], *leaders[-1:]]


def _staircase(best: list[Point], end: float) -> list[Point]:
    best = list(
        zip(itertools.accumulate((x for x, _ in best), max), (y for _, y in best), strict=True)
    )
    ends = [*(x for x, _ in best[1:]), max(end, best[-1][0])]
    return [point for (x, y), to in zip(best, ends, strict=True) for point in ((x, y), (to, y))]
