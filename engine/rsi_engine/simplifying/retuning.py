"""Tunes a policy's numbers briefly, so that they make up for those that were dropped."""

import asyncio
from collections.abc import Callable

import numpy as np

from rsi_engine.proposing.operators.base import OperatorContext
from rsi_engine.simplifying.weights import RETUNING, Weights
from rsi_engine.tuning.constants import rewrite, rounded
from rsi_engine.tuning.optimiser import Optimiser, Vector

_MAX_ROUNDS = 25
_RESOLUTION = 0.1  # The share of a typical change to which the numbers are rounded.


async def retune(
    context: OperatorContext, weights: Weights, episodes: int, has_time: Callable[[], bool]
) -> str:
    """Runs CMA-ES from the present numbers for about so many episodes, and returns its centre."""
    size = len(weights.values)
    population = RETUNING.population_for(size)
    seeds_each = max(round(episodes / population / _MAX_ROUNDS), 1)
    start = np.linalg.solve(weights.basis, weights.values).astype(np.float64)
    steps = np.full(size, RETUNING.step_size)
    optimiser = Optimiser(start, steps, RETUNING, context.rng.getrandbits(32))
    means = [start]
    for _ in range(episodes // population // seeds_each):
        if not has_time():
            break
        codes = [_code_at(weights, point, _RESOLUTION / 100) for point in optimiser.ask()]
        advantages = await _advantages(context, codes, seeds_each)
        if advantages.max() > advantages.min():
            optimiser.tell(advantages.tolist())
        means.append(optimiser.mean)
    # The centre jitters with the noise, so it is averaged over the last rounds.
    return _code_at(weights, np.mean(means[2 * len(means) // 3 :], axis=0), _RESOLUTION)


def _code_at(weights: Weights, point: Vector, resolution: float) -> str:
    values = rounded(weights.basis @ point, resolution * weights.units)
    return rewrite(weights.code, weights.constants, values.tolist())


async def _advantages(context: OperatorContext, codes: list[str], seeds_each: int) -> Vector:
    """Scores each group on seeds of its own, and measures a program against its group."""
    size = len(codes) // RETUNING.groups
    played = []
    for first in range(0, len(codes), size):
        seeds = context.state.draw_seeds(context.rng, seeds_each)
        played.append(context.evaluate(codes[first : first + size], seeds))
    advantages = []
    for outcomes in await asyncio.gather(*played):
        scores = [each.score for each in outcomes if each.score is not None]
        usual = np.median(scores or [0.0])
        for outcome in outcomes:
            if outcome.score is None:
                advantages.append(-np.inf)
            else:
                advantages.append(context.state.task.sign * (outcome.score - usual))
    return np.array(advantages)
