"""Divides a test into stages, so that a clear result ends it early and a small gain goes on.

The test looks at its pairs after each stage. Each look takes a part of the test's chance of a
false gain, and the parts add up to the whole, so the interval holds wherever the test ends.
"""

import math

from rsi_engine.judging.gains import Scale, Scores, paired_gain

_SHARE_OF_AN_EARLY_LOOK = 0.08
_MAX_EARLY_LOOKS = 6
_LATEST_EARLY_LOOK = 0.75  # As a share of the pairs. A later one would save too little.
_CHANCE_OF_GIVING_UP = 0.05  # How often a look may put the hope of a gain too low.
_LAST_MARGIN = 1.3  # The last look's margin, in margins at that chance: about 2.15 / 1.645.
_SMALLEST_RATIO_SOUGHT = 0.01


def looks(first: int, most: int) -> list[int]:
    """Returns the numbers of pairs after which a test looks. Each is twice the one before."""
    early = (first * 2**number for number in range(_MAX_EARLY_LOOKS))
    return [*(count for count in early if count <= _LATEST_EARLY_LOOK * most), most]


def share_of_look(earlier_looks: int, *, is_last: bool) -> float:
    """Returns the part of a test's chance of error that one look takes."""
    if is_last:
        return 1 - earlier_looks * _SHARE_OF_AN_EARLY_LOOK
    return _SHARE_OF_AN_EARLY_LOOK


def is_settled(pairs: Scores, sign: int, chance: float, scale: Scale, pairs_left: int) -> bool:
    """Says whether a gain is shown at this `chance`, or the pairs left could hardly show one."""
    if paired_gain(pairs, sign, chance, scale).low > 0:
        return True
    hope = paired_gain(pairs, sign, _CHANCE_OF_GIVING_UP, scale)
    narrowing = math.sqrt(len(pairs) / (len(pairs) + pairs_left))
    needed = _LAST_MARGIN * (hope.high - hope.size) * narrowing
    if hope.ratios:
        needed = max(needed, _SMALLEST_RATIO_SOUGHT * hope.start)
    return hope.high < needed
