"""Suggests the next values to try in a hyperparameter search, by Bayesian optimisation.

The first trials are drawn around the user's own values. After that, one Gaussian process models
the score and another the chance of failing. The suggestion has the highest expected improvement,
weighted by its chance of success and by its nearness to the user's values, as in πBO. That last
weight fades as trials are made, and sooner if they beat those values. Every second suggestion is
chosen from only a few points, which are bred from the best trials.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import erfcx, log_ndtr

from rsi_engine.config.space import Domain
from rsi_engine.tuning.coordinates import Coordinates
from rsi_engine.tuning.trials import Trial, Values
from rsi_engine.util.gaussian_process import Array, GaussianProcess, standardised

_FIRST_TRIALS = 5  # So many follow the start before a model is fitted.
_FIRST_SPREAD = 0.3
_FIRST_SHARE_MOVED = 0.6
_PRIOR_WEIGHT = 3.0
_PRIOR_SPREAD = 0.25
_WEIGHT_OF_SUCCESS = 3.0  # With 1, the large gains that a model imagines where trials fail win out.
_SURE_TO_FAIL = -0.3  # On a scale from -1, for a failure, to 1.
_LAST_RESORT = 1e6
_DRAWS = 128
_REFINEMENTS = 2
_CHANCE_OF_THE_BEST = 0.4  # A step starts from the best trial, or else from the next, and so on.
_SPREADS = (0.02, 0.06, 0.15, 0.4)
_MOVED_AT_MOST = 4  # A step moves about so many settings, or fewer.
_BEFORE_BREEDING = 8
_SHARE_OF_PARENTS = 0.15
_CHILDREN = 8
_CHILD_SPREAD = 0.08
_CHILD_SHARE_MOVED = 0.5
_POINTS_REFINED = 8
_BEST_KEPT = 400  # With more trials, the models see only the best and the latest.
_LATEST_KEPT = 200


def suggest(
    domains: Mapping[str, Domain],
    prior: Values,
    trials: Sequence[Trial],
    seed: int,
    *,
    stays_near_prior: bool = False,
) -> Values | None:
    """Returns values that no trial has had, or None if none are left.

    The same arguments give the same answer. `prior` holds the values that the user wrote.
    """
    rng = np.random.default_rng(seed)
    space = Coordinates(domains, rng)
    centre = np.array(space.point_of(prior))
    trust = _trust(prior, trials)
    settled = sum(each.status != "pending" for each in trials)
    has_score = any(each.status == "scored" for each in trials)
    if settled > _FIRST_TRIALS and has_score:
        weight = _PRIOR_WEIGHT * trust**3 / settled
        if stays_near_prior:
            weight = _PRIOR_WEIGHT
        promise = _Promise(space, trials, centre, weight)
        if len(trials) > _BEFORE_BREEDING and len(trials) % 2 == 0:
            points = _bred(promise, space, rng)
        else:
            points = _most_promising(promise, space, rng)
    elif stays_near_prior or _draws_near_prior(len(trials), trust):
        points = space.near(np.tile(centre, (_DRAWS, 1)), _FIRST_SPREAD, _FIRST_SHARE_MOVED)
    else:
        points = space.anywhere(_DRAWS)
    drawn = itertools.chain(points, space.anywhere(_DRAWS))
    candidates = (space.values_at(point, kept=prior) for point in drawn)
    tried = {_key(each.values, domains) for each in trials}
    every = itertools.chain(candidates, space.every_combination())
    return next((values for values in every if _key(values, domains) not in tried), None)


def _trust(prior: Values, trials: Sequence[Trial]) -> float:
    """Returns the share of the finished trials that the user's own values did as well as."""
    own = next((each.fitness for each in trials if each.values == prior), None)
    finished = [each for each in trials if each.status != "pending"]
    if own is None:
        return 1.0
    better = [each for each in finished if each.status == "scored" and (each.fitness or 0.0) > own]
    return 1 - len(better) / len(finished)


def _draws_near_prior(trials: int, trust: float) -> bool:
    """Stays near the user's values while they hold up, but for one look elsewhere."""
    return trials < 2 or (trials > 2 and trust > 0.67)


class _Promise:
    """Says how promising any point is, as a logarithm."""

    def __init__(
        self, space: Coordinates, trials: Sequence[Trial], centre: Array, weight: float
    ) -> None:
        self._is_category = space.is_category
        self._centre = centre.clip(0, 1)
        self._weight = weight
        trials = _worth_modelling(trials)
        points = np.array([space.point_of(each.values) for each in trials])
        statuses = np.array([each.status for each in trials])
        fitnesses = np.array([np.nan if each.fitness is None else each.fitness for each in trials])
        is_scored = statuses == "scored"
        has_score = ~np.isnan(fitnesses)
        self.best_first = points[is_scored][np.argsort(-fitnesses[is_scored], kind="stable")]

        # A score that broke a guard shows the way, but it is no gain to go on from.
        values = standardised(np.minimum(fitnesses[has_score], fitnesses[is_scored].max()))
        self._scores = GaussianProcess.fit(points[has_score], values, space.is_category)
        self._best = self._scores.mean(points[is_scored]).max()
        if not has_score.all():
            # A trial that has failed or still runs gets a poor score, so the next goes elsewhere.
            unscored = points[~has_score]
            means, spreads = self._scores.predict(unscored)
            poor = np.minimum(means, self._best) - np.hypot(spreads, self._scores.noise)
            self._scores = self._scores.given(unscored, poor)

        self._successes: GaussianProcess | None = None
        is_settled = statuses != "pending"
        if "failed" in statuses:
            signs = np.where(is_scored[is_settled], 1.0, -1.0)
            self._successes = GaussianProcess.fit(points[is_settled], signs, space.is_category)

    def at(self, points: Array) -> Array:
        means, spreads = self._scores.predict(points)
        promise = np.log(spreads) + _log_improvement((means - self._best) / spreads)
        if self._successes:
            means, spreads = self._successes.predict(points)
            success = log_ndtr(means / np.hypot(spreads, self._successes.noise))
            promise += _WEIGHT_OF_SUCCESS * success
            # Once little is left to gain elsewhere, no weight would keep the search out of there.
            promise[means < _SURE_TO_FAIL] -= _LAST_RESORT
        gaps = points - self._centre
        distances = np.where(self._is_category, gaps != 0, 0.5 * (gaps / _PRIOR_SPREAD) ** 2)
        return np.asarray(promise - self._weight * distances.sum(1))


def _most_promising(promise: _Promise, space: Coordinates, rng: np.random.Generator) -> Array:
    """Draws points near the best trials and anywhere, refines the best, and sorts them all."""
    count = 2 * _DRAWS
    ranks = np.minimum(rng.geometric(_CHANCE_OF_THE_BEST, count), len(promise.best_first)) - 1
    shares = rng.uniform(0, min(1, _MOVED_AT_MOST / space.size), (count, 1))
    nearby = space.near(promise.best_first[ranks], rng.choice(_SPREADS, (count, 1)), shares)
    points = np.vstack([nearby, space.anywhere(_DRAWS)])
    promises = promise.at(points)
    for _ in range(_REFINEMENTS):
        best = points[rng.choice(np.argsort(-promises)[:_POINTS_REFINED], _DRAWS)]
        refined = space.near(best, rng.choice(_SPREADS, (len(best), 1)) / 2, 1 / space.size)
        points = np.vstack([points, refined])
        promises = np.append(promises, promise.at(refined))
    return points[np.argsort(-promises, kind="stable")]


def _bred(promise: _Promise, space: Coordinates, rng: np.random.Generator) -> Array:
    """Mixes the settings of the best trials, moves them a little, and sorts these few points.

    Where scores are rugged, the model's own choice goes too often to the edges of the space.
    """
    parents = promise.best_first[: max(2, int(_SHARE_OF_PARENTS * len(promise.best_first)))]
    rows = rng.integers(len(parents), size=(_CHILDREN, space.size))
    points = space.near(parents[rows, np.arange(space.size)], _CHILD_SPREAD, _CHILD_SHARE_MOVED)
    return points[np.argsort(-promise.at(points), kind="stable")]


def _worth_modelling(trials: Sequence[Trial]) -> list[Trial]:
    if len(trials) <= _BEST_KEPT + _LATEST_KEPT:
        return list(trials)
    earlier = (each for each in trials[:-_LATEST_KEPT] if each.status == "scored")
    best_first = sorted(earlier, key=lambda each: -(each.fitness or 0.0))
    return [*best_first[:_BEST_KEPT], *trials[-_LATEST_KEPT:]]


def _log_improvement(z: Array) -> Array:
    """Returns the log of a standard normal's expected excess over `-z`, even far in its tail."""
    z = z.clip(-1e3, 25)
    ratio = 1 + z * np.sqrt(np.pi / 2) * erfcx(-z / np.sqrt(2))
    return np.asarray(np.log(ratio) - z**2 / 2)


def _key(values: Values, domains: Mapping[str, Domain]) -> tuple[object, ...]:
    """Stands for some values in a set, in which True would otherwise be the same as 1."""
    return tuple((values[name], isinstance(values[name], bool)) for name in domains)
