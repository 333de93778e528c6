"""Works out how much better one program's scores are than another's, and how sure that is.

The interval is Student's. With ten or more pairs of timings it is Yuen's, which leaves out the
fifth at each end, since a busy machine spoils a few runs. A winner must then be better in the plain
mean too.
"""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rsi_engine.util import stats
from rsi_engine.util.stats import ONE_SIDED, bounded
from rsi_sandbox.outcomes import mean_of

_TRIMMED_SHARE = 0.2
_MIN_PAIRS_TO_TRIM = 10
_MAX_LOG = 300.0

Scale = Literal["difference", "ratio", "timing"]
"""Says how scores compare. A timing is a ratio that the machine now and then disturbs."""
Scores = Sequence[tuple[float, float]]


class Gain(NamedTuple):
    """Holds two programs' mean scores, and the gain of the second, which is positive if better.

    `low` and `high` are the gain's interval, and `n` counts the pairs of scores. If they were
    compared as ratios, `ratios` is the same interval, as how many times better the second is.
    """

    start: float
    best: float
    size: float
    low: float
    high: float
    n: int
    ratios: tuple[float, float] | None = None


def exact_gain(start: Sequence[float], candidate: Sequence[float], sign: int) -> Gain:
    """Compares scores that are taken as they are, so that the interval has no width."""
    before = mean_of(start)
    after = mean_of(candidate)
    size = bounded(sign * after) - bounded(sign * before)
    return Gain(before, after, size, size, size, len(candidate))


def paired_gain(
    pairs: Scores, sign: int, chance: float = ONE_SIDED, scale: Scale = "difference"
) -> Gain:
    """Compares noisy scores pair by pair, with Student's interval. One pair gives no interval.

    `chance` is how often the true gain may lie below the interval, and as often above it.
    """
    plain = _gain_by_difference(pairs, sign, chance)
    if scale == "difference" or len(pairs) < 2 or min(map(min, pairs)) <= 0:
        return plain
    gain = _gain_by_ratio(pairs, sign, chance, trims=scale == "timing")
    # A program that is mostly a little better, and sometimes far worse, is not better in all.
    if gain.low > 0 >= plain.size:
        return plain
    return gain


def _gain_by_difference(pairs: Scores, sign: int, chance: float) -> Gain:
    before = [bounded(start) for start, _ in pairs]
    after = [bounded(candidate) for _, candidate in pairs]
    gains = [sign * (new - old) for old, new in zip(before, after, strict=True)]
    size, low, high, count = stats.estimate(gains, chance)
    if low is None or high is None:
        low = high = size
    return Gain(statistics.fmean(before), statistics.fmean(after), size, low, high, count)


def _gain_by_ratio(pairs: Scores, sign: int, chance: float, *, trims: bool) -> Gain:
    """Compares logarithms. The means are geometric, and of the pairs that trimming keeps."""
    logs = [(math.log(bounded(old)), math.log(bounded(new))) for old, new in pairs]
    logs.sort(key=lambda pair: pair[1] - pair[0])
    count = len(logs)
    cut = int(_TRIMMED_SHARE * count) if trims and count >= _MIN_PAIRS_TO_TRIM else 0
    kept = logs[cut : count - cut]
    start = math.exp(statistics.fmean(old for old, _ in kept))
    best = math.exp(statistics.fmean(new for _, new in kept))
    gains = [sign * (new - old) for old, new in logs]
    ends = [
        min(max(end, -_MAX_LOG), _MAX_LOG) for end in stats.trimmed_interval(gains, cut, chance)
    ]
    low, high = (sign * start * math.expm1(sign * end) for end in ends)
    ratios = math.exp(ends[0]), math.exp(ends[1])
    return Gain(start, best, sign * (best - start), low, high, count, ratios)
