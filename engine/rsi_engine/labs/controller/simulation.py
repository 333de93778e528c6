"""Whole searches on puzzles, in memory: the real search and operators, with no log or sandbox."""

import asyncio
import math
import multiprocessing
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from rsi_engine.config.spec import FREE_OPERATORS, Budget, Evaluation, Spec
from rsi_engine.controllers.bandit import Adviser, bandit, place_order
from rsi_engine.controllers.dqn import DQNController, Weights
from rsi_engine.controllers.features import Experience, Features, Stint
from rsi_engine.core import events
from rsi_engine.core.randomness import stream
from rsi_engine.core.state import State
from rsi_engine.evolution.pipeline import CandidatePipeline
from rsi_engine.labs.controller import puzzles
from rsi_engine.searches.base import ProposalRequest
from rsi_engine.searches.registry import Replayed
from rsi_engine.storage.writer import InMemoryEventLog
from rsi_engine.tasks.base import TaskSpec
from rsi_sandbox.protocol import Environment, Failure, Outcome, Recording

EPISODES = 800
POINTS = 8


class Simulation(NamedTuple):
    family: str
    seed: int
    """Of the puzzle, and of the search."""
    arm: str | Weights
    """mix, uniform, bandit, an operator's name, or `stints`: any operator, a stint at a time."""


class SimulationResult(NamedTuple):
    best: list[float]
    """At the start, and after each of `POINTS` even parts of the budget."""
    stints: list[Stint]
    last_seen: dict[str, Features]


class _Scorer:
    slots = 1

    def __init__(self, puzzle: puzzles.Puzzle) -> None:
        self._puzzle = puzzle

    async def evaluate(
        self,
        programs: Sequence[str],
        seeds: Sequence[int],
        max_steps: int | None = None,
        *,
        record: Recording | None = None,
    ) -> list[Outcome]:
        return [self._score(program) for program in programs]

    def _score(self, program: str) -> Outcome:
        names: dict[str, Any] = {}
        try:
            exec(program, names)
            if math.isfinite(score := float(self._puzzle.score(names["f"]))):
                return Outcome(scores=(score,), episodes=1, steps=1)
        except (ArithmeticError, ValueError, NameError):
            pass
        return Outcome(failure=Failure("error", "it gives no number"), episodes=1, steps=1)


def end_with_parent() -> None:
    """For a pool's process, which would otherwise outlive a study that is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


def play(bout: Simulation, episodes: int = EPISODES) -> SimulationResult:
    return asyncio.run(_play(bout, episodes))


async def _play(bout: Simulation, episodes: int) -> SimulationResult:
    puzzle, arm = puzzles.draw(bout.family, bout.seed), bout.arm
    operators = [name for name in FREE_OPERATORS if arm in (name, "uniform")]
    spec = Spec(
        seed=bout.seed,
        operators=dict.fromkeys(operators, 1.0),
        budget=Budget(episodes=episodes),
        evaluation=Evaluation(seeds=(0,)),
    )
    task = TaskSpec(name=bout.family, kind="function", program=puzzle.program)
    started = events.Started(id=bout.family, spec=spec, task=task)
    state, search, experience = State(started), Replayed(), Experience(keeps_stints=True)
    search.tell(started, state)

    def tell(event: events.Event, state: State) -> None:
        search.tell(event, state)
        experience.tell(event, state)

    adviser: Adviser | None = bandit if arm == "bandit" else None
    if isinstance(arm, Weights) or arm == "stints":
        adviser = DQNController(arm if isinstance(arm, Weights) else None, experience)
    pen = InMemoryEventLog(state, tell)
    nursery = CandidatePipeline(pen, _Scorer(puzzle), None)
    await nursery.score_start(Environment())
    # Duplicates cost no episodes, so proposals need a limit of their own.
    while state.total.episodes < episodes and state.proposals < 2 * episodes:
        move = search.current.ask(state, stream(state, "ask", state.moves))
        order = place_order(state, move, adviser) if isinstance(move, ProposalRequest) else move
        assert isinstance(order, events.Asked | events.Decided)
        pen.log(order)
        if isinstance(order, events.Asked):
            await nursery.rear(state.candidates[order.candidate])
    return SimulationResult(_best_so_far(state, episodes), list(experience.stints), experience.seen)


def _best_so_far(state: State, episodes: int) -> list[float]:
    """A burst of `tune` ends with its round, so a search may pass the budget by up to 3%."""
    marks = [*(max(episodes * n / POINTS, 1) for n in range(POINTS)), math.inf]
    return [max(m.score for m in state.milestones if m.spent.episodes <= mark) for mark in marks]
