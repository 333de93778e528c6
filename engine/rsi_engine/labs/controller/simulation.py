"""Runs a whole search on a small synthetic task: the real loop, but with no disk or sandbox."""

import asyncio
import contextlib
import math
import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rsi_engine.config.spec import Budget, Evaluation, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.controllers.bandit import BanditController
from rsi_engine.controllers.base import Controller
from rsi_engine.controllers.dqn import DQNController, Weights
from rsi_engine.controllers.features import DecisionInterval, Features, FeatureTracker
from rsi_engine.controllers.mix import MixController
from rsi_engine.core import events
from rsi_engine.core.search_state import SearchState
from rsi_engine.evolution.loop import Loop
from rsi_engine.evolution.strategy import Strategy
from rsi_engine.labs.controller import synthetic_tasks
from rsi_engine.operators.registry import FREE_OPERATORS
from rsi_engine.storage.writer import InMemoryEventLog
from rsi_sandbox.protocol import Environment, Failure, Outcome

EPISODES, POINTS = 800, 8


class Simulation(NamedTuple):
    """Says which search to simulate. The seed draws the task, and seeds the search too."""

    family: str
    seed: int
    arm: str | Weights
    """A DQN's weights, `mix`, `uniform`, `bandit`, an operator's name, or `random intervals`."""


class SimulationResult(NamedTuple):
    """Holds a search's progress, and what the DQN controller would have seen of it."""

    best: list[float]  # The best score at the start, and after each of `POINTS` equal parts.
    intervals: list[DecisionInterval]
    last_features: dict[str, Features]


@dataclass
class _InProcessSandbox:
    """Scores programs in this process, which is safe since only our own operators wrote them."""

    scorer: Callable[[Any], float]
    slots = 1

    async def evaluate(self, programs: Sequence[str], *_: Any, **__: Any) -> list[Outcome]:
        return [self._score(program) for program in programs]

    def _score(self, program: str) -> Outcome:
        names: dict[str, Any] = {}
        with contextlib.suppress(ArithmeticError, ValueError, NameError):
            exec(program, names)
            if math.isfinite(score := float(self.scorer(names["f"]))):
                return Outcome(scores=(score,), episodes=1, steps=1)
        return Outcome(failure=Failure("error", "it gives no number"), episodes=1, steps=1)


def end_with_parent() -> None:
    """Makes a pool's process exit with its parent, so that it does not outlive a killed lab."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


def play(simulation: Simulation, episodes: int = EPISODES) -> SimulationResult:
    synthetic, arm = synthetic_tasks.generate(simulation.family, simulation.seed), simulation.arm
    spec = Spec(
        seed=simulation.seed,
        confirm=0,
        operators={name: 1.0 for name in FREE_OPERATORS if arm in (name, "uniform")},
        budget=Budget(episodes=episodes, proposals=2 * episodes),  # Duplicates cost no episodes.
        evaluation=Evaluation(seeds=(0,)),
    )
    task = TaskSpec(name=simulation.family, kind="function", program=synthetic.program)
    started = events.Started(id=simulation.family, spec=spec, task=task)
    state, tracker = SearchState(started), FeatureTracker(keeps_intervals=True)
    controller: Controller = BanditController() if arm == "bandit" else MixController()
    if isinstance(arm, Weights) or arm == "random intervals":
        controller = DQNController(arm if isinstance(arm, Weights) else None, tracker)
    strategy = Strategy(started, controller)
    log = InMemoryEventLog(state, strategy.tell)
    loop = Loop(log, strategy, _InProcessSandbox(synthetic.score))
    with asyncio.Runner() as runner:
        runner.run(loop.pipeline.score_start(Environment()))
        runner.run(loop.run())
    # `tune` finishes its round, so a search may pass the budget by 3%: the last mark is open.
    marks = [*(max(episodes * n / POINTS, 1) for n in range(POINTS)), math.inf]
    best = [max(c.fitness for c in state.leaders.history if c.spent.episodes <= m) for m in marks]
    return SimulationResult(best, list(tracker.intervals), tracker.features)
