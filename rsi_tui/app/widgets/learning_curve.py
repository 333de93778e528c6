"""Shows a search's learning curve: each score as a dot, and the best so far as a line."""

import itertools
import math
from collections.abc import Iterable, Sequence

from rich.text import Text

from rsi_engine.core.candidates import Candidate, Spent
from rsi_engine.core.search_state import SearchState
from rsi_tui.app.widgets.plot_pane import PlotPane
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering.plot import GREY, Point, Series, plot
from rsi_tui.rendering.text import one_line

_AXES = ("proposals", "episodes", "minutes", "dollars")
_MAX_DOTS, _MAX_STEPS = 150, 60


class LearningCurve(PlotPane):
    """Plots scores against one kind of spending, for the whole search or one island or family."""

    def __init__(self, state: SearchState) -> None:
        super().__init__()
        self._state = state
        self.axis = "proposals"
        self.group: str | None = None

    def next_view(self) -> None:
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
            (self._x(state.candidates[id].spent), measured.score)
            for id, measured in state.leaders.heldout.items()
            if measured.score is not None and self.group in (None, state.candidates[id].order.group)
        ]
        selected = [state.candidates[self.selected]] if self.selected else []
        series = [
            Series(self._dots(scored, best), GREY, "·"),
            Series(_staircase(best, self._x(state.spent)), colours.good),
            Series(heldout, colours.warn, "◆"),
            Series(self._points(selected), colours.accent, "◉"),
        ]
        legend = Text.assemble(("── best  ", colours.good), ("· each  ", GREY))
        legend.append("◆ held-out  " if heldout else "", colours.warn)
        legend.append(f"by {self.axis}", colours.muted)
        legend.append(one_line(f" in {self.group}" if self.group else "", colours.muted))
        legend.align("center", width)
        return Text("\n", no_wrap=True).join([legend, plot(series, width, height - 1)])

    def _scored_and_leaders(self) -> tuple[Sequence[Candidate], list[Candidate]]:
        state = self._state
        if self.group is None:
            return state.candidates.scored, _thinned(state.leaders.history)
        scored = [each for each in state.candidates.scored if each.order.group == self.group]
        leaders = scored[:1]
        for each in scored:
            if each.fitness > leaders[-1].fitness:
                leaders.append(each)
        return scored, _thinned(leaders)

    def _dots(self, scored: Sequence[Candidate], best: list[Point]) -> list[Point]:
        """Samples the scores, without those so far below the best that they flatten the curve."""
        dots = self._points(scored[:: math.ceil(len(scored) / _MAX_DOTS)])
        (_, first), (_, last) = best[0], best[-1]
        reach = 2 * abs(last - first)
        return [(x, y) for x, y in dots if not reach or abs(last - y) <= reach]

    def _points(self, candidates: Iterable[Candidate]) -> list[Point]:
        return [(self._x(each.spent), each.score) for each in candidates if each.score is not None]

    def _x(self, spent: Spent) -> float:
        return spent.seconds / 60 if self.axis == "minutes" else float(getattr(spent, self.axis))


def _thinned(leaders: Sequence[Candidate]) -> list[Candidate]:
    """Samples the leaders evenly, keeping the last, because each point slows the plot."""
    return [*leaders[: -1 : len(leaders) // _MAX_STEPS + 1], *leaders[-1:]]


def _staircase(best: list[Point], end: float) -> list[Point]:
    """Returns the corners of a line that holds each best score until the next, or until `end`."""
    starts = list(itertools.accumulate((x for x, _ in best), max))
    ends = [*starts[1:], max(end, starts[-1])]
    return [(x, y) for (_, y), *xs in zip(best, starts, ends, strict=True) for x in xs]
