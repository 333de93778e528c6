"""Shows what a run has found of its settings: a table of them, and the score against each."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from rsi_engine.analysis.parameters import SettingResult, axis_marks, trials_of
from rsi_engine.config.space import Setting, Value, spelt
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.util.stats import worst_to_draw
from rsi_tui.rendering import text
from rsi_tui.rendering.plot import GREY, Point, Series, plot
from rsi_tui.rendering.text import Palette, one_line

_MAX_DOTS = 300
_COLUMNS_FOR_A_MARK = 12


def value_text(value: Value) -> Text:
    return one_line(spelt(value), limit=60)


def importance_bar(importance: float | None, width: int, colours: Palette) -> Text:
    """Shows an importance as a percentage, and as a bar of up to `width` columns."""
    if importance is None:
        return Text("   –", colours.muted)
    return Text.assemble(f"{importance:4.0%} ", ("▆" * round(importance * width), colours.accent))


def by_importance(results: Sequence[SettingResult]) -> list[SettingResult]:
    return sorted(results, key=lambda each: -(each.importance or 0.0))


def settings_table(results: Sequence[SettingResult]) -> Table:
    rows = text.table("Setting", ">Start", ">Best", "Values tried", "Importance")
    for setting, best, importance in by_importance(results):
        rows.add_row(
            one_line(setting.name),
            value_text(setting.start),
            value_text(best),
            one_line(str(setting.domain), limit=40),
            importance_bar(importance, 10, Palette()),
        )
    return rows


def setting_plot(
    state: RunState,
    setting: Setting,
    size: tuple[int, int],
    colours: Palette,
    selected: Candidate | None,
) -> Text:
    """Plots each trial's score against one setting, on that setting's own scale."""
    width, height = size
    trials = trials_of(state)
    if not trials:
        return Text("The first score will appear here.", "dim")
    worst = worst_to_draw([each.candidate.fitness for each in trials])
    points: dict[str, Point] = {}
    for candidate, values in trials:
        score = state.task.sign * max(candidate.fitness, worst)
        points[candidate.id] = (setting.domain.position_of(values[setting.name]), score)

    def marked(candidate: Candidate | None) -> list[Point]:
        return [points[candidate.id]] if candidate and candidate.id in points else []

    series = [
        Series(list(points.values())[:: len(points) // _MAX_DOTS + 1], GREY, "·"),
        Series(marked(state.candidates[START]), colours.warn, "◆"),
        Series(marked(selected), colours.accent, "◉"),
        Series(marked(state.best), colours.good, "●"),
    ]
    legend = Text.assemble(("● best  ", colours.good), ("◆ start  ", colours.warn))
    legend.append("· each  ", GREY)
    if any(each.candidate.fitness < worst for each in trials):
        legend.append("the worst are drawn at the edge", colours.muted)
    legend.truncate(width, overflow="ellipsis")
    marks = axis_marks(setting, max(width // _COLUMNS_FOR_A_MARK, 2))
    labels = {position: one_line(label, limit=14).plain for position, label in marks.items()}
    return Text("\n", no_wrap=True).join([legend, plot(series, width, height - 1, x_marks=labels)])
