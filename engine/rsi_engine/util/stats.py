"""Computes the confidence intervals and significance tests that compare runs."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

SIGNIFICANT = 0.05
ONE_SIDED = SIGNIFICANT / 2  # The chance that a 95% interval lies wholly above the truth.


class Estimate(NamedTuple):
    """Holds the mean of `n` values and its 95% interval, which is None for a single value."""

    mean: float
    low: float | None
    high: float | None
    n: int


def estimate(values: Sequence[float], chance: float = ONE_SIDED) -> Estimate:
    """Returns the mean with its 95% confidence interval, from Student's t distribution.

    A lower `chance` that the truth lies beyond each end gives a wider one.
    """
    mean = statistics.mean(values)
    count = len(values)
    if count < 2:
        return Estimate(mean, None, None, count)
    margin = _t(count, 1 - chance) * statistics.stdev(values) / math.sqrt(count)
    return Estimate(mean, mean - margin, mean + margin, count)


def trimmed_interval(values: Sequence[float], cut: int, chance: float) -> tuple[float, float]:
    """Returns the interval of the mean without the `cut` lowest and the `cut` highest values.

    This is Tukey and McLaughlin's interval, which is Student's if nothing is cut.
    """
    kept = sorted(values)[cut : len(values) - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    squares = statistics.pvariance(winsorised) * len(winsorised)
    margin = _t(len(kept), 1 - chance) * math.sqrt(squares / len(kept) / (len(kept) - 1))
    mean = statistics.fmean(kept)
    return mean - margin, mean + margin


def chance_of_excess(failures: int, runs: int, other_failures: int, other_runs: int) -> float:
    """Returns the chance that, at equal rates, the first side has so many of the failures or more.

    This is Fisher's exact test, one-sided.
    """
    total = failures + other_failures
    counts = range(failures, total + 1)
    ways = sum(math.comb(runs, count) * math.comb(other_runs, total - count) for count in counts)
    return ways / math.comb(runs + other_runs, total)


def detectable_difference(deviation: float, pairs: int) -> float:
    """Returns the difference that so many independent pairs of scores show 8 times in 10."""
    return (_t(pairs, 1 - ONE_SIDED) + _t(pairs, 0.8)) * deviation * math.sqrt(2 / pairs)


def _t(count: int, probability: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, probability))


def bounded(score: float) -> float:
    """Clips a score so that sums and squares of scores cannot overflow."""
    return min(max(score, -1e150), 1e150)


def rank_test(first: Sequence[float], second: Sequence[float]) -> float:
    """Returns the two-sided Mann-Whitney p-value. Ranks suit scores that pile up at a limit."""
    from scipy import stats

    if len({*first, *second}) == 1:
        return 1.0
    is_small = math.comb(len(first) + len(second), len(first)) <= 20_000
    method = stats.PermutationMethod(n_resamples=20_000) if is_small else "auto"
    return min(1.0, float(stats.mannwhitneyu(first, second, method=method).pvalue))


def signed_rank_test(differences: Sequence[float]) -> float:
    """Returns the two-sided Wilcoxon p-value of paired differences, leaving out the zeros."""
    from scipy import stats

    nonzero = [difference for difference in differences if abs(difference) > 1e-12]
    return float(stats.wilcoxon(nonzero).pvalue) if len(nonzero) > 1 else 1.0


def fewest_p(pairs: int) -> float:
    """Returns the smallest p-value that `signed_rank_test` can give for this many pairs."""
    return 2.0 ** (1 - pairs)


def holm(p_values: Sequence[float]) -> list[float]:
    """Returns the p-values after Holm's correction for multiple comparisons."""
    corrected = [0.0] * len(p_values)
    floor = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = corrected[index] = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return corrected


def worst_to_draw(fitnesses: Sequence[float]) -> float:
    """Says where a plot of fitnesses should end, so that a few dreadful ones do not flatten it."""
    ordered = sorted(fitnesses)
    best = ordered[-1]
    lower_quartile = ordered[len(ordered) // 4]
    if lower_quartile == best:
        return ordered[0]
    return max(ordered[0], best - 3 * (best - lower_quartile))
