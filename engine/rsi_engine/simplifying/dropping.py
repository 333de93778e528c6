"""Drops the numbers and the branches that a policy misses least."""

import ast
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from rsi_engine.files.source import Source, source_of
from rsi_engine.files.tidy import Edit, edited
from rsi_engine.proposing.operators.base import OperatorContext
from rsi_engine.simplifying.dead_code import removal
from rsi_engine.simplifying.rewriting import as_literal
from rsi_engine.simplifying.weights import Weights
from rsi_engine.tuning.constants import Constant, rounded

_SPARE_CUTS = 14  # So many more cuts are scored than twice the number to be made.
_MAX_SCORED_CUTS = 48
_RECOVERABLE = 2  # Tuning can usually make up for this many times the allowed loss.
_SIZE_OF_A_BRANCH = 0.5


class Cut(NamedTuple):
    """Describes one thing to drop. Its `size` is about 1 for a typical weight."""

    edit: Edit
    size: float
    place: int | None = None  # The index of the number, if it is one.


class Dropped(NamedTuple):
    """Holds a program with less in it, and the offsets in its parent at which cuts were made."""

    code: str
    offsets: tuple[int, ...]


async def drop(
    context: OperatorContext,
    weights: Weights,
    count: int,
    seeds: Sequence[int],
    allowed: float,
    spared: Collection[int],
) -> Dropped:
    """Scores the smallest cuts one by one, and makes up to `count` of those that lose least."""
    cuts = [cut for cut in _cuts(weights) if cut.edit.start not in spared]
    context.rng.shuffle(cuts)
    cuts.sort(key=lambda cut: cut.size)
    unscored = max(count - _MAX_SCORED_CUTS // 2, 0)  # In a large policy, the smallest just go.
    chosen = cuts[:unscored]
    count -= unscored
    scored = cuts[unscored : unscored + 2 * count + _SPARE_CUTS]
    alone = await _losses(context, weights, [[cut] for cut in scored], seeds)
    losses = dict(zip(scored, alone, strict=True))
    # On so few seeds small losses are noise, so a cut's size decides among them.
    scored.sort(key=lambda cut: losses[cut] + allowed * cut.size)
    harmless = [cut for cut in scored if losses[cut] <= allowed][:count]
    # Two cuts that each lose nothing may lose much together, if one stood in for the other.
    choices = [chosen + harmless[:length] for length in range(len(harmless), 1, -1)]
    chosen += scored[:1]
    if choices:
        other_seeds = context.state.draw_seeds(context.rng, len(seeds))
        together = await _losses(context, weights, choices, other_seeds)
        for choice, loss in zip(choices, together, strict=True):
            if loss <= _RECOVERABLE * allowed:
                chosen = choice
                break
    return Dropped(_after(weights, chosen), tuple(cut.edit.start for cut in chosen))


async def _losses(
    context: OperatorContext, weights: Weights, choices: list[list[Cut]], seeds: Sequence[int]
) -> list[float]:
    """Returns what each list of cuts loses, which is infinite if the program then fails."""
    codes = [weights.code, *(_after(weights, cuts) for cuts in choices)]
    whole, *outcomes = await context.evaluate(codes, seeds)
    losses = []
    for outcome in outcomes:
        if whole.score is None or outcome.score is None:
            losses.append(math.inf)
        else:
            losses.append(max(context.state.task.sign * (whole.score - outcome.score), 0.0))
    return losses


def _cuts(weights: Weights) -> list[Cut]:
    source = source_of(weights.code)
    cuts = []
    for place, constant in enumerate(weights.constants):
        neutral = int(_is_divisor(source, constant))
        size = abs(constant.value) / weights.units[place]
        cuts.append(Cut(as_literal(constant, neutral), float(size), place))
    for node in source.editable:
        if isinstance(node, ast.If) and not node.orelse:
            edit = removal(source, node)
            if edit:
                cuts.append(Cut(edit, _SIZE_OF_A_BRANCH))
    return cuts


def _is_divisor(source: Source, constant: Constant) -> bool:
    return source.code[: constant.start].rstrip(" (").endswith("/")


def _after(weights: Weights, cuts: list[Cut]) -> str:
    """Makes the cuts. A sum's offset takes over from an input that hardly varies."""
    values = weights.values.copy()
    places = {cut.place for cut in cuts if cut.place is not None}
    for place in sorted(places):
        mean, mean_square = weights.moments[place]
        if 2 * mean**2 > mean_square:
            column = weights.basis[:, place]
            values -= column * weights.values[place] / column[place]
    short_values = rounded(values, weights.units / 100)
    edits = [cut.edit for cut in cuts]
    for place, constant in enumerate(weights.constants):
        if place not in places and values[place] != constant.value:
            edits.append(
                Edit(constant.start, constant.end, constant.write(float(short_values[place])))
            )
    return edited(weights.code, edits)
