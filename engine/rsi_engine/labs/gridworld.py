"""A short way along a row of pits, or a long way round. Policies are scored exactly."""

import functools
import random
from collections.abc import Sequence

import numpy as np

from rsi_engine.core import events
from rsi_engine.labs.common import Quick
from rsi_engine.rl.envs import Array
from rsi_engine.rl.reporting import concluded, exceeds, observed
from rsi_engine.rl.session import Session, StageResult

_ROWS = ("S.....G", ".XXXXX.", ".......", ".......")
_CELLS, _WIDTH = "".join(_ROWS), len(_ROWS[0])
_SHORTCUT = 1
"""The first cell of the short way."""
_SLIP, _COST, _STEEP_COST, _MOST_STEPS = 0.15, -0.01, -0.04, 200
_GAMMA, _ALPHA, _EPSILON, _EPISODES = 0.99, 0.2, 0.1, 3000
_SWEEP = (0.8, 0.85, 0.9, 0.92, 0.94, 0.96, 0.98, 0.99, 0.999)
_RETURN, _ROUTE = "return", "the optimal policy's route"


def _destination(cell: int, action: int) -> int:
    (row, column), (down, right) = divmod(cell, _WIDTH), ((-1, 0), (0, 1), (1, 0), (0, -1))[action]
    return min(max(row + down, 0), len(_ROWS) - 1) * _WIDTH + min(
        max(column + right, 0), _WIDTH - 1
    )


_NEXT = [[_destination(cell, action) for action in range(4)] for cell in range(len(_CELLS))]
_IS_OPEN = np.array([cell not in "GX" for cell in _CELLS])
_INTENDED = np.eye(len(_CELLS))[np.array(_NEXT)]
_MOVES = ((1 - _SLIP) * _INTENDED + _SLIP * _INTENDED.mean(1, keepdims=True)) * _IS_OPEN[
    :, None, None
]
"""(cell, action, next cell): the chance of each, and nothing from a cell that ends the episode."""


def _rewards(cost: float) -> Array:
    return np.array([{"G": 1.0, "X": -1.0}.get(cell, cost) for cell in _CELLS])


def optimal_policy(gamma: float, cost: float) -> Array:
    """Value iteration."""
    values = np.zeros(len(_CELLS))
    while True:
        worth = _MOVES @ (_rewards(cost) + gamma * values)
        if np.abs(worth.max(1) - values).max() < 1e-12:
            return np.asarray(worth.argmax(1))
        values = worth.max(1)


def score(policy: Array) -> dict[str, float]:
    """The expected return at the true step cost, and the chances of the goal and the short way."""
    moves = _MOVES[np.arange(len(_CELLS)), policy]
    here, yet_to_cut = np.eye(len(_CELLS))[[0, 0]]
    total = goal = cut = 0.0
    for _ in range(_MOST_STEPS):
        here, yet_to_cut = here @ moves, yet_to_cut @ moves
        total, goal = total + here @ _rewards(_COST), goal + here[_CELLS.index("G")]
        cut, yet_to_cut[_SHORTCUT] = cut + yet_to_cut[_SHORTCUT], 0.0
    return {_RETURN: float(total), "goal rate": float(goal), "shortcut share": float(cut)}


def q_learning(seed: int, cost: float) -> list[Array]:
    """The greedy policy after each hundred episodes."""
    rng, rewards, is_open = random.Random(seed), _rewards(cost).tolist(), _IS_OPEN.tolist()
    table, policies = [[0.0] * 4 for _ in _CELLS], []
    for episode in range(1, _EPISODES + 1):
        cell = 0
        for _ in range(_MOST_STEPS):
            row = table[cell]
            action = rng.randrange(4) if rng.random() < _EPSILON else row.index(max(row))
            cell = _NEXT[cell][rng.randrange(4) if rng.random() < _SLIP else action]
            row[action] += _ALPHA * (rewards[cell] + _GAMMA * max(table[cell]) - row[action])
            if not is_open[cell]:
                break
        if episode % 100 == 0:
            policies.append(np.argmax(table, 1))
    return policies


def run(session: Session, seeds: Sequence[int]) -> None:
    arms = {"q-learning": _STEEP_COST, "q-learning-true-cost": _COST}
    steep, true = (
        session.stage(arm, functools.partial(Quick, _learn, arm, seeds, cost))
        for arm, cost in arms.items()
    )
    session.stage("sweep", functools.partial(Quick, _sweep))
    best, hasty, misled = (
        score(optimal_policy(*given))
        for given in ((_GAMMA, _COST), (_SWEEP[0], _COST), (_GAMMA, _STEEP_COST))
    )
    for arm, metrics, published in (
        ("value-iteration", best, {_RETURN: 0.6568, "goal rate": 0.89, "shortcut share": 0.0775}),
        ("value-iteration-short-sighted", hasty, {"goal rate": 0.7925}),
        ("value-iteration-steep-cost", misled, {}),
        ("q-learning", steep, {_RETURN: 0.5497, "shortcut share": 0.9625}),
        ("q-learning-true-cost", true, {}),
    ):
        session.tell(
            *(concluded(arm, name, values, published.get(name)) for name, values in metrics.items())
        )
    shares = (
        f"{name} {hasty[name]:.4f} → {best[name]:.4f}" for name in ("shortcut share", "goal rate")
    )
    session.tell(
        events.Claimed(
            text=f"The route switches as γ rises from {_SWEEP[0]} to {_GAMMA}",
            held=hasty["shortcut share"] > 0.5 > best["shortcut share"],
            evidence=", ".join(shares),
        ),
        exceeds(
            "Q-learning falls short of the optimum", [best[_RETURN]] * len(seeds), steep[_RETURN]
        ),
        events.Claimed(
            text="The gap is Q-learning's own, and not the steeper step cost that it trained on",
            held=misled["shortcut share"] < 0.5,
            evidence=f"the exact optimum for a cost of {_STEEP_COST} scores {misled[_RETURN]:.4f}, "
            f"with {misled['shortcut share']:.0%} by the shortcut",
        ),
        exceeds("Training at the true step cost does better", true[_RETURN], steep[_RETURN]),
    )


def _learn(arm: str, seeds: Sequence[int], cost: float) -> StageResult:
    histories = [[score(policy) for policy in q_learning(seed, cost)] for seed in seeds]
    optimum = score(optimal_policy(_GAMMA, _COST))[_RETURN]
    news: list[events.Event] = [events.Referenced(chart=_RETURN, name="optimum", value=optimum)]
    for n, scores in enumerate(zip(*histories, strict=True), 1):
        done = ((cost == _COST) + 100 * n / _EPISODES) / 2
        news += observed(
            _RETURN, "episodes", arm, 100 * n, [each[_RETURN] for each in scores], done
        )
    return StageResult(
        news, {name: [history[-1][name] for history in histories] for name in histories[0][-1]}
    )


def _sweep() -> StageResult:
    scores = {gamma: score(optimal_policy(gamma, _COST)) for gamma in _SWEEP}
    names = ("goal rate", "shortcut share")
    return StageResult(
        [
            e
            for name in names
            for g, found in scores.items()
            for e in observed(_ROUTE, "γ", name, g, [found[name]], 1.0)
        ],
        {},
    )
