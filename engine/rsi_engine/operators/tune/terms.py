"""Finds the weights in a policy's sums, and measures the input that each weight multiplies."""

import ast
import asyncio
import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsi_engine.operators.base import OperatorContext
from rsi_engine.operators.tune.optimiser import Vector
from rsi_engine.programs.constants import Constant, rewrite
from rsi_engine.programs.source import Source, is_sum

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


class Term(NamedTuple):
    """Describes a constant in a sum: a weight of the text at `factor`, or else the sum's offset."""

    total: ast.AST
    factor: tuple[int, int] | None


def find_terms(source: Source, constants: Sequence[Constant]) -> dict[int, Term]:
    places = {constant.end: place for place, constant in enumerate(constants)}
    terms = {}
    for node in source.editable:
        place = places.get(source.span(node)[1])
        if isinstance(node, ast.Constant) and place is not None:
            up = source.parent[node]
            weight: ast.expr = up if isinstance(up, ast.UnaryOp) else node
            term = weight
            while isinstance(up := source.parent[term], ast.BinOp) and isinstance(up.op, ast.Mult):
                if up.left is not term:
                    break
                term = up
            total: ast.AST = term
            while is_sum(source.parent[total]):
                total = source.parent[total]
            end, term_end = source.span(weight)[1], source.span(term)[1]
            if term is weight and total is not term:
                terms[place] = Term(total, None)
            elif source.code.startswith(" * ", end) and term is not weight:
                terms[place] = Term(total, (end + 3, term_end))
    return terms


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
    played = (
        context.evaluate([rewrite(code, constants, values, wraps) + _PROBE], [seed], max_steps)
        for values, seed in (trials if factors else ())
    )
    sums = np.zeros((len(constants), 3))
    for [outcome] in await asyncio.gather(*played):
        try:
            for place, *moments in json.loads(outcome.output.rpartition(_MARK)[2]):
                sums[place] += moments
        except (ValueError, TypeError, LookupError):  # It failed, or printed too much itself.
            continue
    moments = sums[:, 1:] / np.maximum(sums[:, :1], 1)
    is_sound = (sums[:, 0] > 1) & (np.abs(moments) < 1e18).all(1)
    return np.where(is_sound[:, None], moments, np.nan)
