"""Plots a search: each score as a dot, and the best so far as a line in its band of noise."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from rsi_engine.runs.state.candidates import Candidate, Spent
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util.stats import bounded
from rsi_tui.rendering import estimates
from rsi_tui.rendering.plot import GREY, Point, Series, plot
from rsi_tui.rendering.terms import terms_of
from rsi_tui.rendering.text import Palette, one_line

_MAX_DOTS = 120
_MAX_STEPS = 50
_MAX_BAND_POINTS = 400
_EARLY_SHARE = 1 / 3  # What the search gained in this first share of it may be left off the plot.


@dataclass
class SearchCurve:
    """Plots scores against one kind of spending, for the whole search or one island or family."""

    state: SearchState
    axis: str = "proposals"
    group: str | None = None

    def draw(self, width: int, height: int, colours: Palette, selected: Candidate | None) -> Text:
        """Returns a legend, and under it the plot."""
        state = self.state
        sign = state.task.sign
        scored, leaders = self._scored_and_leaders()
        if not scored:
            return Text("The first score will appear here.", "dim")
        best = self._points(leaders)
        scores = [y for _, y in best]
        margins = [estimates.margin_of(each, state) or 0.0 for each in leaders]
        starts = list(itertools.accumulate((x for x, _ in best), max))
        end = max(self._x(state.spent), starts[-1])
        floor = lowest_shown(starts, [sign * score for score in scores], end, margins[-1])

        def shown(points: Iterable[Point]) -> list[Point]:
            return [(x, y) for x, y in points if sign * y >= floor]

        steps = zip(scores, starts, [*starts[1:], end], strict=True)
        line = shown((x, score) for score, *ends in steps for x in ends)
        is_cut = sign * scores[0] < floor
        if is_cut:  # The line comes up from beyond the edge.
            line.insert(0, (line[0][0], sign * floor))
        row = (sign * scores[-1] + margins[-1] - floor) / max(height - 4, 1)
        left = line[0][0]  # What is cut off at the bottom is also cut off at the left.
        columns = [left + (end - left) * n / width for n in range(width)]
        band = shown(_band(columns, starts, scores, margins, row))
        heldout = shown(self._heldout())
        dots = scored[:: math.ceil(len(scored) / _MAX_DOTS)]
        series = [
            Series(band, GREY, "░"),
            Series(shown(self._points(dots)), GREY, "·"),
            Series(line, colours.good),
            Series(shown(best), colours.good, "●"),
            Series(heldout, colours.warn, "◆"),
            Series(shown(self._points(filter(None, [selected]))), colours.accent, "◉"),
        ]
        legend = Text.assemble(("● new best  ", colours.good), ("· each  ", GREY))
        if band:
            legend.append("░ noise  ", GREY)
        if heldout:
            legend.append("◆ held-out  ", colours.warn)
        if is_cut:
            arrow = "↓" if sign > 0 else "↑"
            legend.append(f"{arrow} start {estimates.score_text(leaders[0], state)}", colours.muted)
        legend.truncate(width, overflow="ellipsis")
        picture = plot(series, width, height - 1, whole_x=self.axis in ("proposals", "episodes"))
        return Text("\n", no_wrap=True).join([legend, picture])

    def caption(self) -> Text:
        """Names both axes, and says which way is better."""
        terms = terms_of(self.state)
        nouns = {"proposals": f"{terms.proposal}s", "episodes": f"{terms.evaluation}s"}
        unit = f" in {self.state.unit}" if self.state.unit else ""
        group = f" in {self.group}" if self.group else ""
        better = "higher" if self.state.task.maximise else "lower"
        axes = f"{terms.measure}{unit} by {nouns.get(self.axis, self.axis)}{group}"
        return one_line(f"{axes} · {better} is better")

    def _heldout(self) -> Iterator[Point]:
        for id, measured in self.state.leaders.heldout.items():
            candidate = self.state.candidates[id]
            if measured.score is not None and self.group in (None, candidate.order.group):
                yield self._x(candidate.spent), measured.score

    def _scored_and_leaders(self) -> tuple[Sequence[Candidate], list[Candidate]]:
        state = self.state
        if self.group is None:
            return state.candidates.scored, _thinned(state.leaders.history)
        scored = [each for each in state.candidates.scored if each.order.group == self.group]
        leaders = scored[:1]
        for each in scored:
            if each.fitness > leaders[-1].fitness:
                leaders.append(each)
        return scored, _thinned(leaders)

    def _points(self, candidates: Iterable[Candidate]) -> list[Point]:
        return [(self._x(c.spent), bounded(c.score)) for c in candidates if c.score is not None]

    def _x(self, spent: Spent) -> float:
        return spent.seconds / 60 if self.axis == "minutes" else float(getattr(spent, self.axis))


def lowest_shown(starts: list[float], fitnesses: list[float], end: float, margin: float) -> float:
    """Picks the plot's worst fitness, so that an early leap does not flatten all that follows."""
    top = fitnesses[-1]
    early = max(bisect.bisect(starts, _EARLY_SHARE * end) - 1, 0)
    behind = [top - each for each in fitnesses[:-1] if top > each]
    # However early the first leap came, a later gain is worth seeing.
    span = max(top - fitnesses[min(max(early, 1), len(fitnesses) - 1)], 3 * margin)
    span = span or min(behind, default=math.inf)
    return fitnesses[0] - 0.1 * span if behind and behind[0] < 3 * span else top - 1.25 * span


def _band(
    columns: list[float], starts: list[float], ys: list[float], margins: list[float], row: float
) -> list[Point]:
    """Fills each column of the plot with the 95% interval of the score that was best there."""
    points = []
    for x in columns if 0 < row < math.inf else ():
        n = max(bisect.bisect(starts, x) - 1, 0)
        # An early, wide interval must not stretch the plot beyond the latest.
        limit = min(_MAX_BAND_POINTS // len(columns), 2 * int(margins[-1] / row + 1))
        reach = min(int(margins[n] / row + 0.5), limit)
        points += [(x, ys[n] + row * k) for k in range(-reach, reach + 1) if reach]
    return points


def _thinned(leaders: Sequence[Candidate]) -> list[Candidate]:
    """Samples the leaders evenly, keeping the last, because each point slows the plot."""
    return [*leaders[: -1 : len(leaders) // _MAX_STEPS + 1], *leaders[-1:]]
