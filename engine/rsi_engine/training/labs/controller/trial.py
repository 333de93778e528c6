"""Runs one short search for the lab, as `rsi-tui run` would, on one core of the local sandbox."""

import asyncio
import math
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rsi_engine.launching import launch, process
from rsi_engine.launching.planning import make_plan
from rsi_engine.proposing.moves import ChainProgress, Move
from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.storage.reader import open_reader
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.search.controllers.dqn import Weights
from rsi_engine.training.labs.controller.tasks import LabTask
from rsi_engine.util.errors import RunError

POINTS = 8


class Trial(NamedTuple):
    """Says which search to run. The arm is a DQN's weights, or the name of a controller."""

    task: LabTask
    seed: int
    arm: str | Weights


class Decision(NamedTuple):
    """Holds one move of a controller's, and the run's lead over the start when it was made."""

    chain: ChainProgress
    move: Move
    lead: float


class TrialResult(NamedTuple):
    """Holds a search's progress, and its controller's moves."""

    task: str  # Searches with the same text here have comparable gains.
    gains: list[float]
    """The gain over the start after `POINTS` even shares of the episodes. With noise, the last is
    held out."""
    decisions: list[Decision]
    last_lead: float


def play(trial: Trial) -> TrialResult:
    """Runs one trial's search in a temporary folder, and returns what happened in it."""
    with tempfile.TemporaryDirectory() as scratch:
        options = {
            **trial.task.options,
            "operators": "tune",
            "sandbox": "local",
            "concurrency": 1,
            "confirm": 0,
            "seed": trial.seed,
            **_arm_options(trial.arm, Path(scratch)),
        }
        plan = make_plan(trial.task.target, options)
        folder = asyncio.run(launch.create_run(plan, Path(scratch, "run")))
        ending = asyncio.run(process.run_engine(folder))
        if ending.status != "finished":
            raise RunError(f"A search on {plan.task.name} failed: {ending.reason}")
        return read(folder)


def _arm_options(arm: str | Weights, scratch: Path) -> dict[str, Any]:
    """Returns the options that choose an arm. A DQN's weights are written into `scratch`."""
    if isinstance(arm, Weights):
        path = scratch / "weights.json"
        path.write_bytes(msgspec.json.encode(arm))
        return {"controller": "dqn", "controller_weights": path}
    return {"controller": arm}


def read(folder: RunFolder) -> TrialResult:
    """Rebuilds a stored run's progress and its controller's moves from its events."""
    return asyncio.run(_read(folder))


async def _read(folder: RunFolder) -> TrialResult:
    decisions = []

    def note(event: events.Event, state: RunState) -> None:
        if isinstance(event, events.Asked) and event.move:
            decisions.append(Decision(ChainProgress(**event.progress), event.move, _lead(state)))

    async with open_reader(folder) as reader:
        await reader.catch_up(note)
        state = reader.state
    task = f"{state.task.name} {state.spec.evaluation.env_args}"
    return TrialResult(task, _gains(state), decisions, _lead(state))


def _lead(state: RunState) -> float:
    history = state.leaders.history
    return history[-1].fitness - history[0].fitness


def _gains(state: RunState) -> list[float]:
    history = state.leaders.history
    episodes = state.budget.episodes or math.inf
    limits = [episodes * point / POINTS for point in range(1, POINTS)]
    gains = []
    for limit in [*limits, math.inf]:
        in_time = [each for each in history if each.spent.episodes <= limit or each.id == START]
        gains.append(max(each.fitness for each in in_time) - history[0].fitness)

    start = state.leaders.heldout.get(START)
    winner = state.best_heldout
    if start and winner and start.score is not None:
        gains[-1] = 0.0 if winner.score is None else state.task.sign * (winner.score - start.score)
    return gains
