"""Ten arms and 1,000 pulls: greedy, ε-greedy, UCB and optimistic starts."""

import functools
from collections.abc import Sequence

import numpy as np

from rsi_engine.core import events
from rsi_engine.labs.common import Quick
from rsi_engine.rl.envs import Array
from rsi_engine.rl.reporting import concluded, exceeds, observed
from rsi_engine.rl.session import Session, StageResult

_ARMS, _PULLS, _EPSILON, _OPTIMISM = 10, 1000, 0.1, 5.0
_PUBLISHED = {"greedy": 520.92, "epsilon-greedy": 224.74, "ucb": 152.03, "optimistic": 137.07}
_CLOSE, _FAR = 0.2, 5.0
"""What the arms' means are multiplied by, to put them close together or far apart."""
_REGRET, _OPTIMAL = "regret", "share of best-arm pulls"


def run(session: Session, seeds: Sequence[int]) -> None:
    found = {
        name: session.stage(name, functools.partial(Quick, _measure, name, seeds))
        for name in _PUBLISHED
    }
    for name, metrics in found.items():
        session.tell(
            *(
                concluded(name, k, v, _PUBLISHED[name] if k == _REGRET else None)
                for k, v in metrics.items()
            )
        )
    explorer = found["epsilon-greedy"]
    session.tell(
        exceeds(
            "ε-greedy has less regret than greedy", found["greedy"][_REGRET], explorer[_REGRET]
        ),
        exceeds("UCB has less regret than ε-greedy", explorer[_REGRET], found["ucb"][_REGRET]),
        exceeds(
            "An optimistic start has less regret than UCB",
            found["ucb"][_REGRET],
            found["optimistic"][_REGRET],
        ),
        exceeds(
            "ε-greedy has less regret on close arms, where it errs most",
            explorer["regret, far arms"],
            explorer["regret, close arms"],
        ),
    )


def _measure(name: str, seeds: Sequence[int]) -> StageResult:
    regrets, optimal = simulate(name, seeds)
    news: list[events.Event] = [
        events.Referenced(chart=_REGRET, name="optimum", value=0.0),
        events.Referenced(chart=_OPTIMAL, name="optimum", value=1.0),
        events.Referenced(chart=_OPTIMAL, name="random", value=1 / _ARMS),
    ]
    for pull in range(20, _PULLS + 1, 20):
        done = (list(_PUBLISHED).index(name) + pull / _PULLS) / len(_PUBLISHED)
        news += observed(_REGRET, "pulls", name, pull, regrets[:, :pull].sum(1), done)
        news += observed(_OPTIMAL, "pulls", name, pull, optimal[:, pull - 20 : pull].mean(1), done)
    return StageResult(
        news,
        {
            _REGRET: regrets.sum(1).tolist(),
            _OPTIMAL: optimal.mean(1).tolist(),
            "regret, close arms": simulate(name, seeds, _CLOSE)[0].sum(1).tolist(),
            "regret, far arms": simulate(name, seeds, _FAR)[0].sum(1).tolist(),
        },
    )


def simulate(name: str, seeds: Sequence[int], spread: float = 1.0) -> tuple[Array, Array]:
    """Each pull's regret on the true means, and whether it was of the best arm."""
    means, noise = _bandits(seeds)
    means, rows = spread * means, np.arange(len(seeds))
    forced = _explorations(seeds) if name == "epsilon-greedy" else np.full(noise.shape, -1)
    estimates, counts = (
        np.full(means.shape, _OPTIMISM * (name == "optimistic")),
        np.zeros(means.shape),
    )
    pulled = np.zeros(noise.shape, np.int64)
    for pull in range(_PULLS):
        bonus = (
            2 * np.sqrt(np.log(pull + 1) / np.maximum(counts, 1)) + np.where(counts, 0, np.inf)
            if name == "ucb"
            else 0
        )
        arms = pulled[:, pull] = np.where(
            forced[:, pull] < 0, (estimates + bonus).argmax(1), forced[:, pull]
        )
        counts[rows, arms] += 1
        estimates[rows, arms] += (
            means[rows, arms] + noise[:, pull] - estimates[rows, arms]
        ) / counts[rows, arms]
    return means.max(1)[:, None] - means[rows[:, None], pulled], pulled == means.argmax(1)[:, None]


def _bandits(seeds: Sequence[int]) -> tuple[Array, Array]:
    draws = np.stack(
        [np.random.default_rng(seed).standard_normal(_ARMS + _PULLS) for seed in seeds]
    )
    return draws[:, :_ARMS], draws[:, _ARMS:]


def _explorations(seeds: Sequence[int]) -> Array:
    """The arm that each pull explores, or -1."""
    rngs = [np.random.default_rng(seed + 10_000) for seed in seeds]
    return np.array(
        [
            [rng.integers(0, _ARMS) if rng.random() < _EPSILON else -1 for _ in range(_PULLS)]
            for rng in rngs
        ]
    )
