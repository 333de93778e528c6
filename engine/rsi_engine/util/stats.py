"""Intervals and tests, for comparing runs and arms."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

SIGNIFICANT = 0.05


class Estimate(NamedTuple):
    """A mean and its 95% interval. One value gives no interval."""

    mean: float
    low: float | None
    high: float | None
    n: int


def estimate(values: Sequence[float]) -> Estimate:
    """Student's interval."""
    mean, count = statistics.mean(values), len(values)
    if count < 2:
        return Estimate(mean, None, None, count)
    from scipy.special import stdtrit

    margin = float(stdtrit(count - 1, 0.975)) * statistics.stdev(values) / math.sqrt(count)
    return Estimate(mean, mean - margin, mean + margin, count)


def rank_test(first: Sequence[float], second: Sequence[float]) -> float:
    """Two-sided Mann-Whitney p. Scores that hit a ceiling or a floor are far from normal."""
    from scipy import stats

    if len({*first, *second}) == 1:
        return 1.0
    is_small = math.comb(len(first) + len(second), len(first)) <= 20_000
    method = stats.PermutationMethod(n_resamples=20_000) if is_small else "auto"
    return min(1.0, float(stats.mannwhitneyu(first, second, method=method).pvalue))


def signed_rank_test(differences: Sequence[float]) -> float:
    """Two-sided Wilcoxon p, for pairs. Ties with zero say nothing, and are dropped."""
    from scipy import stats

    telling = [difference for difference in differences if abs(difference) > 1e-12]
    return float(stats.wilcoxon(telling).pvalue) if len(telling) > 1 else 1.0


def fewest_p(pairs: int) -> float:
    """The least that `signed_rank_test` can give."""
    return 2.0 ** (1 - pairs)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for having made all of these tests."""
    corrected, floor = [0.0] * len(p_values), 0.0
    for done, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = corrected[place] = max(floor, min(1.0, (len(p_values) - done) * p_values[place]))
    return corrected
