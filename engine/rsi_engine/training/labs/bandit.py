"""Compares greedy, ε-greedy, UCB and optimistic starts on ten-armed bandits, over 1,000 pulls."""

from collections.abc import Sequence

import numpy as np

from rsi_engine.training.algorithms.stage import StageResult
from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.training.studies.reporting import (
    claim_greater,
    curve_point,
    reference_lines,
    results,
)
from rsi_engine.training.studies.session import Session

_ARMS = 10
_PULLS = 1000
_EPSILON = 0.1
_OPTIMISM = 5.0
_PULLS_PER_POINT = 20
_PUBLISHED = {"greedy": 520.92, "epsilon-greedy": 224.74, "ucb": 152.03, "optimistic": 137.07}
_REGRET = "regret"
_OPTIMAL = "share of best-arm pulls"
_CLOSE = "regret, close arms"
_FAR = "regret, far arms"
_MEAN_SCALES = {_CLOSE: 0.2, _FAR: 5.0}


def run(session: Session, seeds: Sequence[int]) -> None:
    """Runs each strategy on one bandit for each seed, and tests the published claims."""
    metrics = {name: session.run_function(name, _measure, name, seeds) for name in _PUBLISHED}
    for name, regret in _PUBLISHED.items():
        session.emit(*results(name, metrics[name], {_REGRET: regret}))
    greedy = metrics["greedy"][_REGRET]
    epsilon_greedy = metrics["epsilon-greedy"][_REGRET]
    ucb = metrics["ucb"][_REGRET]
    optimistic = metrics["optimistic"][_REGRET]
    far = metrics["epsilon-greedy"][_FAR]
    close = metrics["epsilon-greedy"][_CLOSE]
    session.emit(
        claim_greater("ε-greedy has less regret than greedy", greedy, epsilon_greedy),
        claim_greater("UCB has less regret than ε-greedy", epsilon_greedy, ucb),
        claim_greater("An optimistic start has less regret than UCB", ucb, optimistic),
        claim_greater("ε-greedy has less regret on close arms, where it errs most", far, close),
    )


def _measure(strategy: str, seeds: Sequence[int]) -> StageResult:
    """Returns one strategy's metrics, each with a value for each seed, and its curves."""
    regrets, is_optimal = _simulate(strategy, seeds)
    curves = reference_lines(_REGRET, {"optimum": 0.0})
    curves += reference_lines(_OPTIMAL, {"optimum": 1.0, "random": 1 / _ARMS})
    for pull in range(_PULLS_PER_POINT, _PULLS + 1, _PULLS_PER_POINT):
        done = (list(_PUBLISHED).index(strategy) + pull / _PULLS) / len(_PUBLISHED)
        regret = regrets[:, :pull].sum(1)
        optimal_share = is_optimal[:, pull - _PULLS_PER_POINT : pull].mean(1)
        curves += curve_point(_REGRET, "pulls", strategy, pull, regret, done)
        curves += curve_point(_OPTIMAL, "pulls", strategy, pull, optimal_share, done)
    metrics = {_REGRET: regrets.sum(1).tolist(), _OPTIMAL: is_optimal.mean(1).tolist()}
    for name, scale in _MEAN_SCALES.items():
        scaled_regrets, _ = _simulate(strategy, seeds, scale)
        metrics[name] = scaled_regrets.sum(1).tolist()
    return StageResult(metrics, curves)


def _simulate(strategy: str, seeds: Sequence[int], scale: float = 1.0) -> tuple[Array, Array]:
    """Returns each pull's regret and whether it was optimal. `scale` multiplies the arms' means."""
    draws = np.stack([np.random.default_rng(s).standard_normal(_ARMS + _PULLS) for s in seeds])
    means = scale * draws[:, :_ARMS]
    noise = draws[:, _ARMS:]
    rows = np.arange(len(seeds))
    explored = np.full(noise.shape, -1)
    if strategy == "epsilon-greedy":
        explored[:] = [_random_pulls(seed) for seed in seeds]
    q_values = np.full(means.shape, _OPTIMISM if strategy == "optimistic" else 0.0)
    counts = np.zeros(means.shape)
    bonus = np.zeros(means.shape)
    pulled = np.empty_like(explored)
    for t in range(_PULLS):
        if strategy == "ucb":  # The bonus is 2 · √(ln t / N(a)), and infinite for an untried arm.
            bonus = np.where(counts, 2 * np.sqrt(np.log(t + 1) / np.maximum(counts, 1)), np.inf)
        greedy = (q_values + bonus).argmax(1)
        arms = np.where(explored[:, t] < 0, greedy, explored[:, t])
        pulled[:, t] = arms
        rewards = means[rows, arms] + noise[:, t]
        # Q(a) ← Q(a) + (r − Q(a)) / N(a)
        counts[rows, arms] += 1
        q_values[rows, arms] += (rewards - q_values[rows, arms]) / counts[rows, arms]
    regrets = means.max(1)[:, None] - means[rows[:, None], pulled]
    is_optimal = pulled == means.argmax(1)[:, None]
    return regrets, is_optimal


def _random_pulls(seed: int) -> list[int]:
    """Returns the arm that ε-greedy explores at each pull, or -1 where it is greedy."""
    rng = np.random.default_rng(seed + 10_000)
    return [int(rng.integers(0, _ARMS)) if rng.random() < _EPSILON else -1 for _ in range(_PULLS)]
