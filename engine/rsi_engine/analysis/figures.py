"""Draws a run's figures, for files and reports. No other module uses matplotlib."""

import io
import itertools
import math
import re
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsi_engine.analysis.parameters import ScoredValues, axis_marks, trials_of
from rsi_engine.config.space import Setting
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.study_state import StudyState
from rsi_engine.runs.state.tuned import tuned_settings
from rsi_engine.util.stats import worst_to_draw

_MAX_DOTS = 2000
_MAX_VALUE = 1e150
_AXIS_MARKS = 6
_MAX_LABEL = 60
_GREY = "#808080"
_GREEN = "#2e9e5b"
_ORANGE = "#e8833a"
_BLUE = "#3b9ae1"
# Without the first setting, matplotlib would read a `$` in a label as the start of a formula.
matplotlib.rcParams.update({"text.parse_math": False, "font.size": 9, "legend.frameon": False})


def of_search(state: RunState) -> dict[str, Figure]:
    """Draws a search's scores against each kind of cost. Returns the figures by file name."""
    costs = ["proposals", "episodes", "seconds"]
    if state.spent.dollars:
        costs.append("dollars")
    return {f"score-by-{cost}": _progress(state, cost) for cost in costs}


def of_settings(state: RunState) -> dict[str, Figure]:
    """Draws the trials' scores against each setting. Returns the figures by the setting's name."""
    trials = trials_of(state)
    settings = tuned_settings(state) if trials else ()
    return {each.name: _against_setting(state, each, trials) for each in settings}


def _against_setting(state: RunState, setting: Setting, trials: list[ScoredValues]) -> Figure:
    figure, axes = _new_figure(_label(setting.name), _label(state.task.measure))
    worst = worst_to_draw([each.candidate.fitness for each in trials])
    start = state.candidates[START]
    shown = trials[:: len(trials) // _MAX_DOTS + 1]
    groups = {
        "each": (".", _GREY, [each for each in shown if each.candidate.fitness >= worst]),
        "worse still": ("x", _GREY, [each for each in shown if each.candidate.fitness < worst]),
        "start": ("D", _ORANGE, [each for each in trials if each.candidate is start]),
        "best": ("o", _GREEN, [each for each in trials if each.candidate is state.best]),
    }
    for label, (marker, colour, members) in groups.items():
        xs = [setting.domain.position_of(each.values[setting.name]) for each in members]
        ys = [_or_nan(state.task.sign * max(each.candidate.fitness, worst)) for each in members]
        if members:
            axes.plot(xs, ys, marker, color=colour, ms=5, label=label)
    marks = axis_marks(setting, _AXIS_MARKS)
    axes.set_xticks(list(marks), [_label(each) for each in marks.values()])
    figure.legend(loc="outside upper right", ncols=len(groups))
    return figure


def _label(text: str) -> str:
    """Shortens a user's text, and drops the characters that would make an SVG file invalid."""
    return "".join(filter(str.isprintable, text[:_MAX_LABEL]))


def family_tree(state: RunState) -> Figure:
    """Draws each scored program joined to its first parent. A long run is thinned out."""
    figure, axes = _new_figure("proposal", "score")
    ancestry = state.candidates.ancestry(state.best) if state.best else []
    _draw_links(axes, state, _thinned(state), _GREY, 0.3, "others")
    _draw_links(axes, state, ancestry, _GREEN, 1.6, "the winner's line")
    scores = [_or_nan(each.score) for each in ancestry]
    scores = [score for score in scores if not math.isnan(score)]
    if len(set(scores)) > 1:
        span = max(scores) - min(scores)
        axes.set_ylim(min(scores) - span / 4, max(scores) + span / 10)
    axes.legend()
    return figure


def _draw_links(
    axes: Axes, state: RunState, children: list[Candidate], colour: str, width: float, label: str
) -> None:
    """Joins each child to its first parent. NaNs break the one line between the pairs."""
    xs: list[float] = []
    ys: list[float] = []
    for child in children:
        parents = child.order.parents
        parent = state.candidates[parents[0]] if parents else child
        xs += [parent.number, child.number, math.nan]
        ys += [_or_nan(parent.score), _or_nan(child.score), math.nan]
    axes.plot(xs, ys, ".-", color=colour, lw=width, ms=2 + width * 2, label=label)


def of_study(state: StudyState) -> dict[str, Figure]:
    """Draws a study's main result and each of its charts. Returns the figures by file name."""
    figures = {}
    if state.results.conclusions:
        figures["results"] = _results(state)
    for chart in state.results.curves:
        name = re.sub(r"\W+", "-", chart)
        figures[f"curve-{name}"] = _study_chart(state, chart)
    return figures


def png(figure: Figure) -> bytes:
    """Returns the figure as the bytes of a PNG file."""
    return _saved(figure, format="png", dpi=140)


def svg(figure: Figure) -> bytes:
    """Returns the figure as the bytes of an SVG file, which are the same each time."""
    return _saved(figure, format="svg", metadata=dict.fromkeys(("Date", "Creator")))


def _saved(figure: Figure, **options: object) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # About glyphs that the font lacks.
        figure.savefig(file, **options)  # type: ignore[arg-type]
    return file.getvalue()


def _new_figure(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _thinned(state: RunState) -> list[Candidate]:
    scored = state.candidates.scored
    stride = len(scored) // _MAX_DOTS + 1
    return scored[::stride]


def _or_nan(value: float | None) -> float:
    """Returns NaN, which is not drawn, for a missing value or one too large to draw."""
    if value is not None and abs(value) < _MAX_VALUE:
        return value
    return math.nan


def _progress(state: RunState, axis: str) -> Figure:
    """Draws the best score so far, the held-out scores and every score, against one cost."""
    figure, axes = _new_figure(axis, "score")

    def points(pairs: list[tuple[str, float | None]]) -> tuple[list[float], list[float]]:
        xs = [getattr(state.candidates[id].spent, axis) for id, _ in pairs]
        return xs, [_or_nan(score) for _, score in pairs]

    xs, ys = points([(each.id, each.score) for each in state.leaders.history])
    if xs:
        end = max(*xs, getattr(state.spent, axis))
        xs = [*sorted(xs), end]
        ys.append(ys[-1])
        axes.step(xs, ys, where="post", color=_GREEN, label="best so far", zorder=3)
    measured = [(id, each.score) for id, each in state.leaders.heldout.items()]
    if measured:
        axes.plot(*points(measured), "D", color=_ORANGE, ms=4, label="held-out", zorder=4)
    limits = axes.get_ylim()  # A few dreadful scores would flatten the curve.
    dots = points([(each.id, each.score) for each in _thinned(state)])
    axes.plot(*dots, ".", color=_GREY, ms=2, label="each")
    if len(state.leaders.history) > 1:
        axes.set_ylim(limits)
    axes.legend()
    return figure


def _study_chart(state: StudyState, chart: str) -> Figure:
    arms = state.results.curves[chart]
    first_curve = next(iter(arms.values()))
    figure, axes = _new_figure(first_curve[0].axis, f"{chart} (mean and quartiles)")
    for arm, points in arms.items():
        xs = [point.x for point in points]
        [line] = axes.plot(xs, [_or_nan(point.mean) for point in points], label=arm)
        lows = [_or_nan(point.low) for point in points]
        highs = [_or_nan(point.high) for point in points]
        axes.fill_between(xs, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)
    styles = itertools.cycle(("--", ":", "-."))
    for name, value in state.results.references.get(chart, {}).items():
        axes.axhline(value, color=_GREY, lw=1, linestyle=next(styles), label=name)
    figure.legend(loc="outside right upper")
    return figure


def _results(state: StudyState) -> Figure:
    metric = state.results.conclusions[0].metric
    results = [result for result in state.results.conclusions if result.metric == metric]
    results.reverse()  # Rows count from the bottom.
    figure, axes = _new_figure(f"{metric} (mean, 95% interval, and each seed)", "")
    for row, result in enumerate(results):
        values = [_or_nan(value) for value in result.values]
        axes.plot(values, [row] * len(values), "|", color=_GREY)
        axes.plot([_or_nan(result.low), _or_nan(result.high)], [row, row], color=_BLUE, lw=3)
        axes.plot(_or_nan(result.mean), row, "o", color=_BLUE)
    axes.set_yticks(range(len(results)), [result.arm for result in results])
    return figure
