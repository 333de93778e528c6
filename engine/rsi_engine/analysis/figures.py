"""Draws a run's figures, for files and reports. No other module uses matplotlib."""

import io
import math
import re
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsi_engine.core.candidates import Candidate
from rsi_engine.core.state import RunState
from rsi_engine.core.study_state import StudyState

_MAX_DOTS = 2000
_MAX_VALUE = 1e150
_GREY, _GREEN, _ORANGE, _BLUE = "#808080", "#2e9e5b", "#e8833a", "#3b9ae1"
# Without the first setting, matplotlib would read a `$` in a label as the start of a formula.
matplotlib.rcParams.update({"text.parse_math": False, "font.size": 9, "legend.frameon": False})


def of_search(state: RunState) -> dict[str, Figure]:
    costs = ["proposals", "episodes", "seconds", *(["dollars"] if state.spent.dollars else [])]
    return {f"score-by-{cost}": _progress(state, cost) for cost in costs}


def family_tree(state: RunState) -> Figure:
    """Draws each scored program joined to its first parent. A long run is thinned out."""
    figure, axes = _new_figure("proposal", "score")
    ancestry = state.candidates.ancestry(state.best) if state.best else []
    styles = ((_GREY, 0.3, "others"), (_GREEN, 1.6, "the winner's line"))
    for members, (colour, width, label) in zip((_thinned(state), ancestry), styles, strict=True):
        xs, ys = list[float](), list[float]()
        for child in members:
            parent = state.candidates[next(iter(child.order.parents), child.id)]
            xs += [parent.number, child.number, math.nan]
            ys += [_or_nan(parent.score), _or_nan(child.score), math.nan]
        axes.plot(xs, ys, ".-", color=colour, lw=width, ms=2 + width * 2, label=label)
    scores = [score for each in ancestry if not math.isnan(score := _or_nan(each.score))]
    if scores and (span := max(scores) - min(scores)):
        axes.set_ylim(min(scores) - span / 4, max(scores) + span / 10)
    axes.legend()
    return figure


def of_study(state: StudyState) -> dict[str, Figure]:
    names = {chart: re.sub(r"\W+", "-", chart) for chart in state.results.curves}
    charts = {f"curve-{name}": _study_chart(state, chart) for chart, name in names.items()}
    return ({"results": _results(state)} if state.results.conclusions else {}) | charts


def png(figure: Figure) -> bytes:
    return _saved(figure, format="png", dpi=140)


def svg(figure: Figure) -> bytes:
    return _saved(figure, format="svg", metadata=dict.fromkeys(("Date", "Creator")))


def _saved(figure: Figure, **options: object) -> bytes:
    with warnings.catch_warnings(action="ignore"):  # About glyphs that the font lacks.
        figure.savefig(file := io.BytesIO(), **options)  # type: ignore[arg-type]
    return file.getvalue()


def _new_figure(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _thinned(state: RunState) -> list[Candidate]:
    return state.candidates.scored[:: len(state.candidates.scored) // _MAX_DOTS + 1]


def _or_nan(value: float | None) -> float:
    return value if value is not None and abs(value) < _MAX_VALUE else math.nan


def _progress(state: RunState, axis: str) -> Figure:
    figure, axes = _new_figure(axis, "score")

    def points(pairs: list[tuple[str, float | None]]) -> tuple[list[float], list[float]]:
        xs = [getattr(state.candidates[id].spent, axis) for id, _ in pairs]
        return xs, [_or_nan(score) for _, score in pairs]

    xs, ys = points([(each.id, each.score) for each in state.leaders.history])
    if xs:
        xs = [*sorted(xs), max(*xs, getattr(state.spent, axis))]
        axes.step(xs, [*ys, ys[-1]], where="post", color=_GREEN, label="best so far", zorder=3)
    if measured := [(id, each.score) for id, each in state.leaders.heldout.items()]:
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
    figure, axes = _new_figure(next(iter(arms.values()))[0].axis, f"{chart} (mean and quartiles)")
    for arm, points in arms.items():
        xs = [point.x for point in points]
        [line] = axes.plot(xs, [_or_nan(point.mean) for point in points], label=arm)
        lows, highs = ([_or_nan(getattr(p, end)) for p in points] for end in ("low", "high"))
        axes.fill_between(xs, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)
    for number, (name, value) in enumerate(state.results.references.get(chart, {}).items()):
        axes.axhline(value, color=_GREY, lw=1, linestyle=("--", ":", "-.")[number % 3], label=name)
    figure.legend(loc="outside right upper")
    return figure


def _results(state: StudyState) -> Figure:
    metric = state.results.conclusions[0].metric
    results = [result for result in state.results.conclusions if result.metric == metric][::-1]
    figure, axes = _new_figure(f"{metric} (mean, 95% interval, and each seed)", "")
    for row, result in enumerate(results):
        axes.plot([*map(_or_nan, result.values)], [row] * len(result.values), "|", color=_GREY)
        axes.plot([_or_nan(result.low), _or_nan(result.high)], [row, row], color=_BLUE, lw=3)
        axes.plot(_or_nan(result.mean), row, "o", color=_BLUE)
    axes.set_yticks(range(len(results)), [result.arm for result in results])
    return figure
