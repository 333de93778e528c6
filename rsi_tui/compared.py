"""A comparison of runs, as text."""

import statistics
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from rsi_engine.analysis.comparison import HELDOUT, Comparison
from rsi_engine.util import stats
from rsi_tui import text
from rsi_tui.plot import SERIES_COLOURS, Series, plot
from rsi_tui.text import one_line, table

_POINTS = 100
_FEWEST_USEFUL_REPEATS = 4


def describe(comparison: Comparison, axis: str, width: int) -> Iterator[RenderableType]:
    budgets, arms = comparison.budgets(), comparison.arms
    colours = [SERIES_COLOURS[n % len(SERIES_COLOURS)] for n in range(len(arms))]
    if axis != HELDOUT:
        yield one_line(f"{comparison.task.name}: the best score so far, by {axis}", "bold")
        marks = [budgets[axis] * n / _POINTS for n in range(_POINTS + 1)]
        series = [
            Series([(x, statistics.mean(arm.best_at(axis, x))) for x in marks], colour)
            for arm, colour in zip(arms, colours, strict=True)
        ]
        yield plot(series, min(width, 100), 16)

    rows = table(
        "Arm",
        ">Runs",
        *(f">At {_amount(a, b)}" for a, b in budgets.items()),
        ">Final held-out",
        ">Steps used",
    )
    for arm, colour in zip(arms, colours, strict=True):
        cells = [*(arm.best_at(*budget) for budget in budgets.items()), arm.heldout()]
        name = Text.assemble(("━ ", colour), one_line(arm.name))
        rows.add_row(
            name, str(len(arm.runs)), *map(_estimate, cells), text.compact(round(arm.steps()))
        )
    yield rows
    yield Text()
    verdicts = comparison.tests(axis)
    for each in verdicts:
        other = each.second if each.better == each.first else each.first
        outcome = (
            f"{each.better} beats {other}"
            if each.better
            else f"{each.first} and {each.second} cannot be told apart"
        )
        basis = "on held-out seeds, whatever each spent" if axis == HELDOUT else f"at equal {axis}"
        yield one_line(f"{outcome} {basis} (p = {each.p:.2g}).")
    if verdicts:
        yield Text("Means with 95% intervals. Mann-Whitney tests, with Holm's correction.", "dim")
    if min(max(len(arm.runs), len(arm.heldout())) for arm in arms) < _FEWEST_USEFUL_REPEATS:
        yield Text(
            "To tell luck from merit, repeat each run five times or more with other --seed values.",
            "dim",
        )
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
