"""Shows a training run's two tables: its seeds by their best return, and its latest metrics."""

import math
from collections.abc import Iterator

from rich.text import Text

from rsi_engine.runs.state.study_state import RETURN_CHARTS, TrainingState
from rsi_engine.util.amounts import amount
from rsi_tui.app.widgets.study_rows import StudyRow, StudyRows
from rsi_tui.rendering import text
from rsi_tui.rendering.text import Palette, cell, number_cell

_NUMBER_WIDTH = 9
_METRIC_WIDTH = 22
_TREND_POINTS = 16


def _figure(value: float | None) -> str:
    return "–" if value is None else amount(value, None, 3)


class SeedBoard(StudyRows):
    """Ranks the seeds by the return of the best policy that each has had."""

    _state: TrainingState

    def __init__(self, state: TrainingState) -> None:
        super().__init__(state, "Leaderboard", "leaderboard")
        self.border_subtitle = "returns · ↑ ↓ draw one seed's curve"

    def build_rows(self) -> Iterator[StudyRow]:
        state = self._state
        seeds = state.study.seeds
        if not state.results.curves:
            return
        training, greedy, best = map(self._latest, RETURN_CHARTS)
        agents = state.agents if state.results.conclusions else []

        def rank_key(place: int) -> tuple[bool, float]:
            is_kept = bool(agents) and agents[place] is state.best
            score = best[place]
            return not is_kept, math.inf if score is None else -score

        for rank, place in enumerate(sorted(range(len(seeds)), key=rank_key), 1):
            subject = agents[place].id if agents else state.study.name
            measured = state.leaders.heldout.get(subject)
            mark = "★" if agents and agents[place] is state.best else str(rank)
            returns = [_figure(each[place]) for each in (best, greedy, training)]
            heldout = _figure(measured.score) if measured else ""
            name = f"seed {seeds[place]}"
            yield StudyRow(f"{subject}@{name}", (mark, name, *returns, heldout))

    def _latest(self, chart: str) -> list[float | None]:
        """Returns each seed's last value on a chart."""
        latest: list[float | None] = [None] * self._state.repeats
        for point in self._state.results.curves.get(chart, {}).get(self._state.study.name, []):
            for place, value in enumerate(point.values):
                if value is not None:
                    latest[place] = value
        return latest

    def heading(self, width: int) -> Text:
        return self._format(("#", "", "best", "greedy", "training", "held-out"))

    def draw(self, row: StudyRow, width: int, colours: Palette) -> Text:
        line = self._format(row.cells)
        if row.cells[0] == "★":
            line.stylize(f"bold {colours.good}")
        return line

    def _format(self, cells: tuple[str, ...]) -> Text:
        rank, name, *returns = cells
        numbers = (number_cell(each, _NUMBER_WIDTH) for each in returns)
        longest = len(f"seed {max(self._state.study.seeds)}")
        return Text.assemble(cell(rank, 3, right=True), cell(name, longest), *numbers)


class MetricTable(StudyRows):
    """Lists the latest point of each chart, as the mean over the seeds, with its trend."""

    def __init__(self, state: TrainingState) -> None:
        super().__init__(state, "Metrics", "family")
        self.border_subtitle = "↑ ↓ draw one"

    def select(self, key: str) -> None:
        """Ignores the seed that is chosen in another pane, since no row is about one."""

    def build_rows(self) -> Iterator[StudyRow]:
        for chart, arms in self._state.results.curves.items():
            for arm, points in arms.items():
                places = (n * len(points) // _TREND_POINTS for n in range(_TREND_POINTS))
                trend = text.sparkline([points[place].mean for place in places])
                yield StudyRow(f"{arm}@{chart}", (chart, _figure(points[-1].mean), trend))

    def heading(self, width: int) -> Text:
        return _metric_row(("mean of the seeds", "now", "so far"), "")

    def draw(self, row: StudyRow, width: int, colours: Palette) -> Text:
        return _metric_row(row.cells, colours.accent)


def _metric_row(cells: tuple[str, ...], style: str) -> Text:
    chart, latest, trend = cells
    return Text.assemble(
        cell(chart, _METRIC_WIDTH), number_cell(latest, _NUMBER_WIDTH), " ", (trend, style)
    )
