"""Shows a study (a training run or an experiment) in three panes. An arm is one of its methods."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text

from rsi_engine.runs import events
from rsi_engine.runs.state.study_state import StudyState, TrainingState
from rsi_tui.app.widgets.plot_pane import PlotPane
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering import text
from rsi_tui.rendering.candidates import caption, score_or_status
from rsi_tui.rendering.plot import GREY, SERIES_COLOURS, Series, plot
from rsi_tui.rendering.study_results import interval, published
from rsi_tui.rendering.text import Palette, cell, one_line

_MAX_ARMS_WITH_QUARTILES = 2  # On a chart with more, only the selected arm shows them.
_NUMBER_COLUMNS = 32  # The width taken by the mean, its interval and the published value.


class _Row(NamedTuple):
    key: str  # An arm's name or a candidate's id, then `@` and a suffix that makes the key unique.
    cells: tuple[str, ...]


def _arms(state: StudyState) -> list[str]:
    drawn = (arm for arms in state.results.curves.values() for arm in arms)
    return list(dict.fromkeys([*drawn, *(result.arm for result in state.results.conclusions)]))


def _colour(state: StudyState, arm: str) -> str:
    return SERIES_COLOURS[_arms(state).index(arm) % len(SERIES_COLOURS)]


class _StudyRows(RowList[_Row]):
    empty_message = "The first measurements will appear here."

    def __init__(self, state: StudyState, title: str, id: str) -> None:
        super().__init__(title, id=id)
        self._state, self._filter = state, ""

    def build_rows(self) -> Iterator[_Row]:
        raise NotImplementedError

    def update(self) -> None:
        self.rows = [r for r in self.build_rows() if self._filter in " ".join(r.cells).casefold()]
        self.rows_changed()

    def set_filter(self, words: str) -> None:
        self._filter = words.strip().casefold()
        self.update()

    def key_of(self, row: _Row) -> str:
        return row.key

    def index_of(self, key: str) -> int | None:
        names = ((row.key, row.key.partition("@")[0]) for row in self.rows)
        return next((index for index, pair in enumerate(names) if key in pair), None)


class ArmTable(_StudyRows):
    """Lists each arm's results, or the latest point of each curve until there are results."""

    def __init__(self, state: StudyState) -> None:
        super().__init__(state, "Leaderboard", "leaderboard")

    def build_rows(self) -> Iterator[_Row]:
        results = self._state.results
        for each in results.conclusions:
            cells = (each.arm, each.metric, text.score(each.mean), interval(each), published(each))
            yield _Row(f"{each.arm}@{each.metric}", cells)
        if not results.conclusions:
            for chart, arms in results.curves.items():
                for arm, points in arms.items():
                    latest = text.score(points[-1].mean)
                    yield _Row(f"{arm}@{chart}", (arm, chart, latest, "so far", ""))

    def heading(self, width: int) -> Text:
        return self._format(("arm", "metric", "mean", "95%", "published"), width, "")

    def draw(self, row: _Row, width: int, colours: Palette) -> Text:
        return self._format(row.cells, width, _colour(self._state, row.cells[0]))

    def _format(self, cells: tuple[str, ...], width: int, colour: str) -> Text:
        arm, metric, mean, margin, from_paper = cells
        arm_width = min(max(map(len, _arms(self._state))), (width - _NUMBER_COLUMNS) // 2)
        metric_width = max(min(width - _NUMBER_COLUMNS - arm_width, 26), 1)
        labels = (cell(arm, max(arm_width, 3), colour), cell(metric, metric_width))
        estimate = (cell(mean, 9, "bold", right=True), cell(margin, 9, "dim", right=True))
        return Text.assemble(*labels, *estimate, cell(from_paper, 9, right=True))


class SeedTree(_StudyRows):
    """Lists a lab's example programs, if any, and then each arm with its value on each seed."""

    has_heading = False

    def __init__(self, state: StudyState) -> None:
        super().__init__(state, "Family tree", "family")

    def build_rows(self) -> Iterator[_Row]:
        state, results, seeds = self._state, self._state.results, self._state.study.seeds
        for name, members in state.candidates.groups.items():
            yield _Row(f"@{name}", (name,))
            yield from (_Row(each.id, ()) for each in members)
        for arm in _arms(state):
            result = next((each for each in results.conclusions if each.arm == arm), None)
            latest = result or next(c[arm][-1] for c in results.curves.values() if arm in c)
            metric = latest.metric if isinstance(latest, events.Concluded) else latest.chart
            yield _Row(f"{arm}@", (arm, f"{metric} {text.score(latest.mean)}"))
            if len(latest.values) == len(seeds):
                for n, (seed, value) in enumerate(zip(seeds, latest.values, strict=True)):
                    prefix = "└─" if n == len(seeds) - 1 else "├─"
                    agents = state.agents if isinstance(state, TrainingState) else []
                    subject = agents[n].id if len(agents) == len(seeds) else arm
                    yield _Row(
                        f"{subject}@seed {seed}", (prefix, f"seed {seed}", text.score(value))
                    )

    def draw(self, row: _Row, width: int, colours: Palette) -> Text:
        match row.cells:
            case (name,):
                return one_line(name, "bold")
            case (arm, words):
                return Text.assemble((f"● {arm}  ", f"bold {_colour(self._state, arm)}"), words)
            case (prefix, seed, value):
                columns = (cell(seed, 9), cell(value, 10, right=True))
                return Text.assemble((f"{prefix} ", colours.muted), *columns)
        edit = self._state.candidates[row.key]  # A row with no cells is one of CodeLab's edits.
        prefix = "○ " if not edit.order.parents else "● " if edit.result else "├─ "
        speedup = f"{edit.score:.3g}×" if edit.score else score_or_status(edit, colours)
        label = cell(prefix + edit.order.operator, 20 if width < 80 else 30, colours.accent)
        return Text.assemble(label, cell(speedup, 9, right=True), caption(edit, colours))


class StudyCharts(PlotPane):
    """Plots one chart at a time, with each arm's mean and quartiles and any reference levels."""

    def __init__(self, state: StudyState) -> None:
        super().__init__()
        self._state, self._chart_number = state, 0

    def next_view(self) -> None:
        self._chart_number += 1
        self.redraw()

    def select(self, key: str) -> None:
        if (chart := key.partition("@")[2]) in (charts := [*self._state.results.curves]):
            self._chart_number = charts.index(chart)
        super().select(key)

    def _seed_curve(self, points: list[events.Observed], name: str) -> list[tuple[float, float]]:
        names = [f"seed {seed}" for seed in self._state.study.seeds]
        listed = (p for p in points if name in names and len(p.values) == len(names))
        return [(p.x, y) for p in listed if (y := p.values[names.index(name)]) is not None]

    def draw(self, width: int, height: int) -> Text:
        results = self._state.results
        if not results.curves:
            return Text("The first measurements will appear here.", "dim")
        chart, arms = list(results.curves.items())[self._chart_number % len(results.curves)]
        all_points = [point for points in arms.values() for point in points]
        ends = (min(point.x for point in all_points), max(point.x for point in all_points))
        references = results.references.get(chart, {})
        series = [Series([(x, value) for x in ends], GREY) for value in references.values()]
        subject, _, seed = self.selected.partition("@")
        highlighted = subject if subject in arms else next(iter(arms))
        for arm in sorted(arms, key=lambda arm: arm == subject):  # The last is drawn on top.
            points, colour = arms[arm], _colour(self._state, arm)
            if len(arms) <= _MAX_ARMS_WITH_QUARTILES or arm == highlighted:
                quartiles = [(p.x, y) for p in points for y in (p.low, p.high)]
                series.append(Series(quartiles, colour, "·"))
            series.append(Series([(p.x, p.mean) for p in points], colour))
        levels = ", ".join(f"{name} {value:.4g}" for name, value in references.items())
        legend = one_line(f"{chart} by {all_points[0].axis}  ", "bold")
        if own := self._seed_curve(arms[highlighted], seed):
            series.append(Series(own, palette(self.app).warn))
            legend.append(f"── {seed}  ", palette(self.app).warn)
        legend.append("· quartiles  " + (f"── {levels}" if levels else ""), palette(self.app).muted)
        legend.truncate(width, overflow="ellipsis")
        return Text("\n", no_wrap=True).join([legend, plot(series, width, height - 1)])
