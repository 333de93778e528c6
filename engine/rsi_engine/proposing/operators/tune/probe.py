"""Measures the input that each weight of a policy multiplies, by playing a few episodes."""

import asyncio
import json
from collections.abc import Sequence

import numpy as np

from rsi_engine.proposing.operators.base import OperatorContext
from rsi_engine.tuning.constants import Constant, rewrite
from rsi_engine.tuning.optimiser import Vector
from rsi_engine.tuning.terms import Term

_MARK = "_rsi_moments"
_PROBE = f"""

{_MARK} = {{}}


def _rsi_seen(place, value):
    if isinstance(value, (int, float, __import__("numbers").Real)):
        sums = {_MARK}.setdefault(place, [0, 0.0, 0.0])
        sums[:] = sums[0] + 1, sums[1] + float(value), sums[2] + float(value) ** 2
    return value


Solution.close = lambda self: print(
    "{_MARK}", [[k, *(float(f"{{v:.6g}}") for v in sums)] for k, sums in {_MARK}.items()]
)
"""


async def measure(
    context: OperatorContext,
    code: str,
    constants: Sequence[Constant],
    terms: dict[int, Term],
    trials: Sequence[tuple[Sequence[float], int]],
    max_steps: int | None,
) -> Vector:
    """Returns each factor's mean and mean square, or NaN where it was never computed.

    It plays one episode for each pair of values and seed, with a policy that prints its sums.
    """
    factors = {place: term.factor for place, term in terms.items() if term.factor}
    wraps = [(start, f"_rsi_seen({place}, ") for place, (start, _) in factors.items()]
    wraps += [(end, ")") for _, end in factors.values()]
    if not factors:
        return np.full((len(constants), 2), np.nan)
    played = (
        context.evaluate([rewrite(code, constants, values, wraps) + _PROBE], [seed], max_steps)
        for values, seed in trials
    )
    sums = np.zeros((len(constants), 3))  # A row holds a count, a sum and a sum of squares.
    for [outcome] in await asyncio.gather(*played):
        try:
            for place, *moments in json.loads(outcome.output.rpartition(_MARK)[2]):
                sums[place] += moments
        except (ValueError, TypeError, LookupError):  # It failed, or printed too much itself.
            continue
    moments = sums[:, 1:] / np.maximum(sums[:, :1], 1)
    is_sound = (sums[:, 0] > 1) & (np.abs(moments) < 1e18).all(1)
    return np.where(is_sound[:, None], moments, np.nan)
