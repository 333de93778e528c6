"""Estimates how much of the variation in a search's scores each setting accounts for."""

from collections.abc import Mapping, Sequence

import numpy as np

from rsi_engine.config.space import Setting, Value
from rsi_engine.util.gaussian_process import GaussianProcess, standardised

_MIN_TRIALS = 8
_MAX_TRIALS = 200
_DRAWS = 2000


def shares(
    settings: Sequence[Setting], trials: Sequence[Mapping[str, Value]], fitnesses: Sequence[float]
) -> dict[str, float]:
    """Returns shares that add up to 1, or none if the trials are too few or all score the same.

    A model is fitted to the trials. A setting's effect is the mean squared change in that model
    when a trial takes this one value from another trial, so it includes any interactions.
    """
    if len(trials) < _MIN_TRIALS or min(fitnesses) == max(fitnesses):
        return {}
    rng = np.random.default_rng(0)
    kept = rng.permutation(len(trials))[:_MAX_TRIALS]
    points = np.array(
        [[each.domain.position_of(trials[row][each.name]) for each in settings] for row in kept]
    )
    is_category = np.array([not each.domain.is_ordered for each in settings])
    model = GaussianProcess.fit(points, standardised(np.array(fitnesses)[kept]), is_category)
    bases = points[rng.integers(len(points), size=_DRAWS)]
    before = model.mean(bases)
    effects = []
    for column in range(len(settings)):
        changed = bases.copy()
        changed[:, column] = rng.choice(np.unique(points[:, column]), _DRAWS)
        effects.append(float(np.mean((model.mean(changed) - before) ** 2)))
    total = sum(effects)
    if not total:
        return {}
    return {each.name: effect / total for each, effect in zip(settings, effects, strict=True)}
