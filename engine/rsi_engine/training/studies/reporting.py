"""Turns each seed's numbers into a study's curve points, results, tested claims and report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct, json
from numpy.typing import ArrayLike

from rsi_engine.runs import events
from rsi_engine.util import stats
from rsi_engine.util.files import write_file

MAX_SEEDS_LISTED = 64


def curve_point(
    chart: str, axis: str, arm: str, x: float, values: ArrayLike, done: float
) -> Iterator[events.Event]:
    """Yields the seeds' mean and quartiles, if any has a value. `done` is the study's progress."""
    numbers = np.asarray(values, float)
    known = numbers[np.isfinite(numbers)]
    if not len(known):
        return
    low, high = np.percentile(known, [25, 75]).tolist()
    yield events.Observed(
        chart=chart,
        axis=axis,
        arm=arm,
        x=float(x),
        done=done,
        mean=float(known.mean()),
        low=low,
        high=high,
        values=listed(numbers),
    )


def reference_lines(chart: str, levels: Mapping[str, float]) -> list[events.Event]:
    """Returns a chart's horizontal lines, such as the optimum or a random policy's score."""
    return [events.Referenced(chart=chart, name=name, value=y) for name, y in levels.items()]


def result(
    arm: str, metric: str, values: ArrayLike, published: float | None = None
) -> events.Concluded:
    """Summarises one metric of one arm as its mean over the seeds, with a 95% interval."""
    numbers = np.atleast_1d(np.asarray(values, float))
    mean, low, high, count = stats.estimate(numbers.tolist())
    return events.Concluded(
        arm=arm,
        metric=metric,
        mean=mean,
        low=low,
        high=high,
        n=count,
        values=listed(numbers),
        published=published,
    )


def results(
    arm: str, metrics: Mapping[str, ArrayLike], published: Mapping[str, float]
) -> list[events.Event]:
    """Summarises each of an arm's metrics, beside the published figure if there is one."""
    return [result(arm, name, values, published.get(name)) for name, values in metrics.items()]


def claim_greater(text: str, larger: ArrayLike, smaller: ArrayLike) -> events.Claimed:
    """Judges the claim `larger > smaller` by the 95% interval of the difference, paired by seed."""
    mean, low, high, count = stats.estimate(np.subtract(larger, smaller).tolist())
    if low is None or high is None:
        return events.Claimed(text=text, held=None, evidence=f"{mean:+.4g} on one seed")
    held = None  # An interval that holds 0 tells nothing.
    if low > 0:
        held = True
    elif high < 0:
        held = False
    evidence = f"{mean:+.4g} ({low:+.4g} to {high:+.4g}, {count} seeds)"
    return events.Claimed(text=text, held=held, evidence=evidence)


def claims_positive(
    differences: Mapping[str, np.ndarray], describe: Callable[[float], str]
) -> Iterator[events.Claimed]:
    """Tests that each claim's differences are positive, by Wilcoxon with Holm's correction."""
    p_values = [stats.signed_rank_test(each.tolist()) for each in differences.values()]
    for (text, values), p in zip(differences.items(), stats.holm(p_values), strict=True):
        # The direction comes from signed ranks too, since one outlier can flip the mean.
        ranks = np.abs(values).argsort().argsort()
        is_positive = bool(np.sign(values) @ ranks > 0)
        held = is_positive if p < stats.SIGNIFICANT else None
        evidence = f"{describe(float(values.mean()))}, p = {p:.2g}, {len(values)} seeds"
        yield events.Claimed(text=text, held=held, evidence=evidence, p=p)


def limitation(text: str) -> events.Noticed:
    """Returns a notice of something that the study does not show."""
    return events.Noticed(text=text, level="limit")


def listed(numbers: np.ndarray) -> tuple[float | None, ...]:
    """Rounds each seed's value for an event, or gives none if there are too many to list."""
    if len(numbers) > MAX_SEEDS_LISTED:
        return ()
    return tuple(float(f"{value:.6g}") if np.isfinite(value) else None for value in numbers)


def save_report(
    folder: Path, settings: Struct, seeds: Sequence[int], emitted: list[events.Event]
) -> None:
    """Writes a lab's results, claims and limitations to `report.json`."""
    report = {
        "settings": settings,
        "seeds": seeds,
        "results": [events.content(e) for e in emitted if isinstance(e, events.Concluded)],
        "claims": [events.content(e) for e in emitted if isinstance(e, events.Claimed)],
        "limits": [e.text for e in emitted if isinstance(e, events.Noticed)],
    }
    write_file(folder / "report.json", json.format(json.encode(report)))
