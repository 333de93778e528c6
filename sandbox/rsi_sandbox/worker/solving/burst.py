"""Runs one burst of an optimiser for the `solve` operator, and reports where it got to."""

import base64
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

import numpy as np

from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.solving.annealing import Annealing
from rsi_sandbox.worker.solving.base import Optimiser
from rsi_sandbox.worker.solving.cma import CMA
from rsi_sandbox.worker.solving.layout import Layout, Unsuitable, to_source

T = TypeVar("T")
_METHODS: dict[str, Callable[..., Optimiser]] = {"annealing": Annealing, "cma": CMA}
ScoreValue = Callable[[Any], float]
"""Scores the program as if its function returned this value, or raises `ProgramFailure`."""


class Solvable(Protocol):
    """Is what a kind of task must offer for its programs' results to be optimised."""

    def result_of(self, program: str, function: str, seed: int) -> Any:
        """Calls a function of the program with no arguments."""

    def scoring_values(
        self, program: str, function: str, seed: int
    ) -> AbstractContextManager[ScoreValue]:
        """Loads a program whose function returns whatever value it is given."""

    def isolated(self, function: Callable[[], T], seconds: float) -> T:
        """Calls a function that scores values for about so long, on a copy of the scorer."""


class _Counter:
    """Turns vectors into fitnesses, and counts the evaluations."""

    def __init__(self, layout: Layout, sign: int) -> None:
        self._layout = layout
        self._sign = sign
        self.count = 0
        self.score: ScoreValue

    def __call__(self, vector: np.ndarray) -> float:
        self.count += 1
        try:
            fitness = self._sign * self.score(self._layout.build(vector))
        except ProgramFailure as failure:
            if failure.kind == "timeout":  # Its process is still busy.
                raise
            return -math.inf
        return fitness if math.isfinite(fitness) else -math.inf


def run_burst(task: Solvable, job: dict[str, Any], seeds: list[int]) -> dict[str, Any]:
    """Takes the fields of a `protocol.SolveJob`, and returns those of a `protocol.Solved`."""
    try:
        layout = Layout(task.result_of(job["program"], job["function"], seeds[0]))
    except Unsuitable as error:
        return {"evaluations": 1, "refusal": str(error)}
    objective = _Counter(layout, job["sign"])
    with task.scoring_values(job["template"], job["function"], seeds[-1]) as score:
        objective.score = score
        on_other_seed = task.isolated(lambda: objective(layout.start), 0)
    objective.count = 1
    with task.scoring_values(job["template"], job["function"], seeds[0]) as score:
        objective.score = score
        return task.isolated(lambda: _burst(layout, objective, on_other_seed, job), job["seconds"])


def _burst(
    layout: Layout, objective: _Counter, on_other_seed: float, job: dict[str, Any]
) -> dict[str, Any]:
    fitness = objective(layout.start)
    if fitness == -math.inf:
        return {"evaluations": 3, "refusal": "its result fails when it is given as numbers"}
    if fitness != on_other_seed or fitness != objective(layout.start):
        refusal = "the same numbers get different scores, so fitting them would prove nothing"
        return {"evaluations": 4, "refusal": refusal}
    optimiser = _optimise(layout, objective, fitness, job)
    has_result = optimiser.best_fitness > -math.inf
    return {
        "evaluations": objective.count + 1,
        "count": len(layout.start),
        "is_whole": layout.is_whole,
        "source": to_source(layout.build(optimiser.best)) if has_result else "",
        "fitness": optimiser.best_fitness if has_result else None,
        "typical_loss": getattr(optimiser, "typical_loss", 0.0),
        "state": "" if optimiser.is_done else base64.b64encode(optimiser.dump()).decode(),
    }


def _optimise(
    layout: Layout, objective: _Counter, fitness: float, job: dict[str, Any]
) -> Optimiser:
    """Starts or continues the job's optimiser, until it is done or the burst is used up."""
    rng = np.random.default_rng(job["seed"])
    optimiser = _METHODS[job["method"]](layout, fitness, rng, **job["settings"])
    if job["state"]:
        optimiser.load(base64.b64decode(job["state"]))
    deadline = time.monotonic() + job["seconds"]
    limit = job["evaluations"] - 1  # One evaluation was spent on the function's own result.
    with np.errstate(all="ignore"):
        while not optimiser.is_done and objective.count < limit and time.monotonic() < deadline:
            optimiser.step(objective)
    return optimiser
