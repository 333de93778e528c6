"""Each seed's numbers, as the events of a study."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from rsi_engine.core import events
from rsi_engine.util import stats

_MOST_SEEDS_LISTED = 64


def observed(
    chart: str, axis: str, arm: str, x: float, values: ArrayLike, done: float
) -> list[events.Event]:
    """Nothing, if no seed has a value yet."""
    numbers = np.asarray(values, float)
    if not len(known := numbers[np.isfinite(numbers)]):
        return []
    low, high = np.percentile(known, [25, 75]).tolist()
    each = _listed(numbers) if len(numbers) <= _MOST_SEEDS_LISTED else ()
    point = events.Observed(
        chart=chart,
        axis=axis,
        arm=arm,
        x=float(x),
        mean=float(known.mean()),
        low=low,
        high=high,
        values=each,
        done=done,
    )
    return [point]


def concluded(
    arm: str, metric: str, values: ArrayLike, published: float | None = None
) -> events.Concluded:
    numbers = np.atleast_1d(np.asarray(values, float))
    mean, low, high, count = stats.estimate(numbers.tolist())
    each = _listed(numbers) if count <= _MOST_SEEDS_LISTED else ()
    return events.Concluded(
        arm=arm,
        metric=metric,
        mean=mean,
        low=low,
        high=high,
        n=count,
        values=each,
        published=published,
    )


def exceeds(claim: str, larger: ArrayLike, smaller: ArrayLike) -> events.Claimed:
    """By the 95% interval of the difference, paired by seed."""
    mean, low, high, count = stats.estimate((np.array(larger) - np.array(smaller)).tolist())
    if low is None or high is None:
        return events.Claimed(text=claim, held=None, evidence=f"{mean:+.4g} on one seed")
    held = True if low > 0 else False if high < 0 else None
    return events.Claimed(
        text=claim, held=held, evidence=f"{mean:+.4g} ({low:+.4g} to {high:+.4g}, {count} seeds)"
    )


def beats(
    leads: Mapping[str, np.ndarray], in_words: Callable[[float], str]
) -> Iterator[events.Claimed]:
    """Each claim has a lead for each seed. They are tested together, with Holm's correction."""
    corrected = stats.holm([stats.signed_rank_test(each.tolist()) for each in leads.values()])
    for (claim, lead), p in zip(leads.items(), corrected, strict=True):
        # By signed ranks, as the test is: one outlier can turn the mean the other way.
        is_ahead = bool(np.sign(lead) @ np.abs(lead).argsort().argsort() > 0)
        yield events.Claimed(
            text=claim,
            held=is_ahead if p < stats.SIGNIFICANT else None,
            evidence=f"{in_words(float(lead.mean()))}, p = {p:.2g}, {len(lead)} seeds",
            p=p,
        )


def limit(text: str) -> events.Noticed:
    return events.Noticed(text=text, level="limit")


def _listed(numbers: np.ndarray) -> tuple[float | None, ...]:
    return tuple(float(f"{value:.6g}") if np.isfinite(value) else None for value in numbers)
