"""Compares value iteration and Q-learning on a slippery grid whose short route runs beside pits."""

import random
from collections.abc import Sequence

import numpy as np

from rsi_engine.runs import events
from rsi_engine.training.algorithms.stage import StageResult
from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.training.studies.reporting import (
    claim_greater,
    curve_point,
    reference_lines,
    results,
)
from rsi_engine.training.studies.session import Session

_ROWS = ("S.....G", ".XXXXX.", ".......", ".......")  # S is the start, G the goal and X a pit.
_CELLS = "".join(_ROWS)
_WIDTH = len(_ROWS[0])
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # Up, right, down and left.
_ACTIONS = len(_MOVES)
_EPISODES_PER_POINT = 100
_SHORTCUT_CELL = 1  # The first cell of the short route.
_SLIP = 0.15
_COST = -0.01
_STEEP_COST = -0.04
_MAX_STEPS = 200
_GAMMA = 0.99
_ALPHA = 0.2
_EPSILON = 0.1
_EPISODES = 3000
_GAMMAS = (0.8, 0.85, 0.9, 0.92, 0.94, 0.96, 0.98, 0.99, 0.999)
_RETURN = "return"
_GOAL = "goal rate"
_SHORTCUT = "shortcut share"


def _destination(cell: int, action: int) -> int:
    """Returns the cell that a move leads to. A move into a wall goes nowhere."""
    row, column = divmod(cell, _WIDTH)
    down, right = _MOVES[action]
    row = min(max(row + down, 0), len(_ROWS) - 1)
    column = min(max(column + right, 0), _WIDTH - 1)
    return row * _WIDTH + column


_NEXT_CELL = [
    [_destination(cell, action) for action in range(_ACTIONS)] for cell in range(len(_CELLS))
]
_IS_TERMINAL = [cell in "GX" for cell in _CELLS]
_INTENDED = np.eye(len(_CELLS))[np.array(_NEXT_CELL)]
# These are the probabilities of (cell, action, next cell). Nothing follows a terminal cell.
_TRANSITIONS = (1 - _SLIP) * _INTENDED + _SLIP * _INTENDED.mean(1, keepdims=True)
_TRANSITIONS[_IS_TERMINAL] = 0


def _rewards(cost: float) -> Array:
    return np.array([{"G": 1.0, "X": -1.0}.get(cell, cost) for cell in _CELLS])


def value_iteration(gamma: float, cost: float) -> Array:
    """Returns the optimal action in each cell, for this discount and this reward for a step."""
    values = np.zeros(len(_CELLS))
    while True:
        # Q(s, a) = Σ P(s′ | s, a) · (r(s′) + γ · V(s′)), and V(s) = max Q(s, ·)
        q_values = _TRANSITIONS @ (_rewards(cost) + gamma * values)
        if np.abs(q_values.max(1) - values).max() < 1e-12:
            return np.asarray(q_values.argmax(1))
        values = q_values.max(1)


def score(policy: Array) -> dict[str, float]:
    """Computes a policy's exact return at the true step cost, and its goal and shortcut rates."""
    transitions = _TRANSITIONS[np.arange(len(_CELLS)), policy]
    # Each cell's probability: of being there, and of being there without having taken the shortcut.
    occupancy = np.eye(len(_CELLS))[0]
    no_shortcut = occupancy.copy()
    rewards = _rewards(_COST)
    total = 0.0
    goal = 0.0
    shortcut = 0.0
    for _ in range(_MAX_STEPS):
        occupancy = occupancy @ transitions
        no_shortcut = no_shortcut @ transitions
        total += occupancy @ rewards
        goal += occupancy[_CELLS.index("G")]
        shortcut += no_shortcut[_SHORTCUT_CELL]
        no_shortcut[_SHORTCUT_CELL] = 0.0
    return {_RETURN: float(total), _GOAL: float(goal), _SHORTCUT: float(shortcut)}


def q_learning(seed: int, cost: float) -> list[Array]:
    """Runs tabular Q-learning, and returns the greedy policy after each hundred episodes."""
    rng = random.Random(seed)
    rewards = _rewards(cost).tolist()
    q_table = [[0.0] * _ACTIONS for _ in _CELLS]
    policies = []
    for episode in range(1, _EPISODES + 1):
        cell = 0
        for _ in range(_MAX_STEPS):
            q = q_table[cell]
            action = rng.randrange(_ACTIONS) if rng.random() < _EPSILON else q.index(max(q))
            move = rng.randrange(_ACTIONS) if rng.random() < _SLIP else action
            cell = _NEXT_CELL[cell][move]
            # Q(s, a) ← Q(s, a) + α · (r + γ · max Q(s′, ·) − Q(s, a))
            td_target = rewards[cell] + _GAMMA * max(q_table[cell])
            q[action] += _ALPHA * (td_target - q[action])
            if _IS_TERMINAL[cell]:
                break
        if episode % _EPISODES_PER_POINT == 0:
            policies.append(np.argmax(q_table, 1))
    return policies


def run(session: Session, seeds: Sequence[int]) -> None:
    """Solves the grid exactly, trains Q-learning at two step costs, and tests the claims."""
    q_steep = session.run_function("q-learning", _train, "q-learning", seeds, _STEEP_COST, 0)
    true_cost_arm = "q-learning-true-cost"
    q_true = session.run_function(true_cost_arm, _train, true_cost_arm, seeds, _COST, 1)
    session.run_function("sweep", _sweep_gamma)
    best = score(value_iteration(_GAMMA, _COST))
    myopic = score(value_iteration(_GAMMAS[0], _COST))
    steep = score(value_iteration(_GAMMA, _STEEP_COST))
    switch = f"The route switches as γ rises from {_GAMMAS[0]} to {_GAMMA}"
    has_switched = myopic[_SHORTCUT] > 0.5 > best[_SHORTCUT]
    changes = (f"{name} {myopic[name]:.4f} → {best[name]:.4f}" for name in (_SHORTCUT, _GOAL))
    optimum = [best[_RETURN]] * len(seeds)
    learned = q_steep[_RETURN]
    session.emit(
        *results("value-iteration", best, {_RETURN: 0.6568, _GOAL: 0.89, _SHORTCUT: 0.0775}),
        *results("value-iteration-short-sighted", myopic, {_GOAL: 0.7925}),
        *results("value-iteration-steep-cost", steep, {}),
        *results("q-learning", q_steep, {_RETURN: 0.5497, _SHORTCUT: 0.9625}),
        *results("q-learning-true-cost", q_true, {}),
        events.Claimed(text=switch, held=has_switched, evidence=", ".join(changes)),
        claim_greater("Q-learning falls short of the optimum", optimum, learned),
        events.Claimed(
            text="The gap is Q-learning's own, and not the steeper step cost that it trained on",
            held=steep[_SHORTCUT] < 0.5,
            evidence=f"the exact optimum for a cost of {_STEEP_COST} scores {steep[_RETURN]:.4f}, "
            f"with {steep[_SHORTCUT]:.0%} by the shortcut",
        ),
        claim_greater("Training at the true step cost does better", q_true[_RETURN], learned),
    )


def _train(arm: str, seeds: Sequence[int], cost: float, arms_done: int) -> StageResult:
    """Trains one of the two arms of Q-learning. Returns its final metrics, and its curve."""
    histories = [[score(policy) for policy in q_learning(seed, cost)] for seed in seeds]
    optimum = score(value_iteration(_GAMMA, _COST))[_RETURN]
    curve = reference_lines(_RETURN, {"optimum": optimum})
    for point, scores in enumerate(zip(*histories, strict=True), 1):
        episodes = point * _EPISODES_PER_POINT
        done = (arms_done + episodes / _EPISODES) / 2
        returns = [each[_RETURN] for each in scores]
        curve += curve_point(_RETURN, "episodes", arm, episodes, returns, done)
    final = [history[-1] for history in histories]
    metrics = {name: [each[name] for each in final] for name in final[0]}
    return StageResult(metrics, curve)


def _sweep_gamma() -> StageResult:
    """Charts the optimal policy's route against the discount."""
    scores = {gamma: score(value_iteration(gamma, _COST)) for gamma in _GAMMAS}
    curves: list[events.Event] = []
    for name in (_GOAL, _SHORTCUT):
        for gamma, each in scores.items():
            curves += curve_point("the optimal policy's route", "γ", name, gamma, [each[name]], 1.0)
    return StageResult({}, curves)
