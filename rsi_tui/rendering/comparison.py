"""Formats a comparison of runs as a plot, a table and the outcomes of significance tests."""

import statistics
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from rsi_engine.analysis.comparison import HELDOUT, Comparison
from rsi_engine.util import stats
from rsi_tui.rendering import text
from rsi_tui.rendering.plot import SERIES_COLOURS, Series, plot
from rsi_tui.rendering.text import one_line, table

_POINTS = 100
_MIN_USEFUL_REPEATS = 4
_ADVICE = "To tell luck from merit, repeat each run five times or more with other --seed values."


def describe_comparison(comparison: Comparison, axis: str, width: int) -> Iterator[RenderableType]:
    budgets = comparison.budgets()
    arms = comparison.arms
    colours = [SERIES_COLOURS[n % len(SERIES_COLOURS)] for n in range(len(arms))]
    if axis != HELDOUT:
        yield one_line(f"{comparison.task.name}: the best score so far, by {axis}", "bold")
        marks = [budgets[axis] * n / _POINTS for n in range(_POINTS + 1)]
        curves = ([(x, statistics.mean(arm.best_at(axis, x))) for x in marks] for arm in arms)
        yield plot(list(map(Series, curves, colours)), min(width, 100), 16)

    at_budgets = (f">At {_amount(*budget)}" for budget in budgets.items())
    rows = table("Arm", ">Runs", *at_budgets, ">Final held-out", ">Steps used")
    for arm, colour in zip(arms, colours, strict=True):
        cells = [*(arm.best_at(*budget) for budget in budgets.items()), arm.heldout()]
        name = Text.assemble(("━ ", colour), one_line(arm.name))
        steps = text.compact(round(arm.steps()))
        rows.add_row(name, str(len(arm.runs)), *map(_estimate, cells), steps)
    yield from (rows, Text())
    verdicts = comparison.tests(axis)
    basis = "on held-out seeds, whatever each spent" if axis == HELDOUT else f"at equal {axis}"
    for each in verdicts:
        outcome = f"{each.first} and {each.second} cannot be told apart"
        if each.better:
            worse = each.second if each.better == each.first else each.first
            outcome = f"{each.better} beats {worse}"
        yield one_line(f"{outcome} {basis} (p = {each.p:.2g}).")
    if verdicts:
        yield Text("Means with 95% intervals. Mann-Whitney tests, with Holm's correction.", "dim")
    if min(max(len(arm.runs), len(arm.heldout())) for arm in arms) < _MIN_USEFUL_REPEATS:
        yield Text(_ADVICE, "dim")
    yield from (one_line(caution, "yellow") for caution in comparison.cautions())


def _amount(axis: str, budget: float) -> str:
    if axis == "seconds":
        return text.duration(budget)
    return text.dollars(budget) if axis == "dollars" else f"{budget:,} {axis}"


def _estimate(values: Sequence[float]) -> str:
    if not values:
        return "–"
    mean, low, _, _ = stats.estimate(values)
    return f"{mean:.5g}" + ("" if low is None else f" ± {mean - low:.3g}")
