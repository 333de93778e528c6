"""Plots the curves of a training run or a lab."""

from rich.text import Text

from rsi_engine.runs import events
from rsi_engine.runs.state.study_state import StudyState
from rsi_tui.app.widgets.plot_pane import PlotPane
from rsi_tui.app.widgets.study_rows import colour_of
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering.plot import GREY, Series, plot
from rsi_tui.rendering.text import one_line

_MAX_ARMS_WITH_QUARTILES = 2  # On a chart with more, only the selected arm shows them.


class StudyCharts(PlotPane):
    """Plots one chart at a time, with each arm's mean and quartiles and any reference levels."""

    def __init__(self, state: StudyState) -> None:
        super().__init__()
        self._state = state
        self._chart_number = 0

    def next_view(self) -> None:
        self._chart_number += 1
        self.redraw()

    def select(self, key: str) -> None:
        chart = key.partition("@")[2]
        charts = list(self._state.results.curves)
        if chart in charts:
            self._chart_number = charts.index(chart)
        super().select(key)

    def _seed_curve(self, points: list[events.Observed], name: str) -> list[tuple[float, float]]:
        names = [f"seed {seed}" for seed in self._state.study.seeds]
        if name not in names:
            return []
        place = names.index(name)
        values = ((each.x, each.values[place]) for each in points if len(each.values) == len(names))
        return [(x, y) for x, y in values if y is not None]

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
            points = arms[arm]
            colour = colour_of(self._state, arm)
            if len(arms) <= _MAX_ARMS_WITH_QUARTILES or arm == highlighted:
                quartiles = [(p.x, y) for p in points for y in (p.low, p.high)]
                series.append(Series(quartiles, colour, "·"))
            series.append(Series([(p.x, p.mean) for p in points], colour))
        levels = ", ".join(f"{name} {value:.4g}" for name, value in references.items())
        self.border_subtitle = one_line(f"{chart} by {all_points[0].axis} · x: next chart")
        legend = one_line("── mean  ", colour_of(self._state, highlighted))
        own = self._seed_curve(arms[highlighted], seed)
        if own:
            series.append(Series(own, palette(self.app).warn))
            legend.append(f"── {seed}  ", palette(self.app).warn)
        legend.append("· quartiles  " + (f"── {levels}" if levels else ""), palette(self.app).muted)
        legend.truncate(width, overflow="ellipsis")
        return Text("\n", no_wrap=True).join([legend, plot(series, width, height - 1)])
