"""Defines the public Python API. Its options are the flags of `rsi-tui run`, in `snake_case`."""

import asyncio
import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rsi_engine.launching import launch
from rsi_engine.launching.planning import Plan, make_plan
from rsi_engine.launching.scoring import Score, evaluate_plan, plan_evaluation
from rsi_engine.launching.study_planning import plan_training
from rsi_engine.launching.verify_planning import plan_verification
from rsi_engine.runs.findings import Finding as Finding
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.verdict import Verdict
from rsi_engine.runs.storage.reader import open_reader
from rsi_engine.runs.storage.run_index import find_run
from rsi_engine.util.errors import RunError

PathLike = str | os.PathLike[str]
_POLL_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class Program:
    """Describes one candidate. `status` is scored, failed, skipped or pending."""

    id: str
    name: str
    code: str | None = field(repr=False)
    operator: str
    parents: tuple[str, ...]
    status: str
    score: float | None
    heldout: float | None
    error: str | None
    description: str = ""  # One line that says what it changed.
    metrics: dict[str, float] = field(default_factory=dict, hash=False)  # The task's own.


@dataclass(frozen=True, kw_only=True)
class Run:
    """Describes a run as it stood when it was read. `dollars` is None if the price is unknown."""

    id: str
    path: Path
    status: str
    verdict: Verdict | None = None  # It is None until the winner has been tested.
    best: Program | None  # The winner or, until one is picked, the leader.
    leader: Program | None = None  # The program with the top search score.
    programs: tuple[Program, ...] = field(repr=False)
    proposals: int
    episodes: int
    model_calls: int
    dollars: float | None
    warnings: tuple[str, ...]


async def evolve(task: PathLike, *, out: PathLike | None = None, **options: Any) -> Run:
    """Runs a search to its end. If this is cancelled, the run stops, and can be resumed."""
    return await _run_to_end(make_plan(os.fspath(task), options), out)


async def verify(folder: PathLike = ".", *, out: PathLike | None = None, **options: Any) -> Run:
    """Judges one change to a repository, with the options of `rsi-tui verify`."""
    return await _run_to_end(plan_verification(os.fspath(folder), options), out)


async def train(env: str, *, out: PathLike | None = None, **options: Any) -> Run:
    """Trains a network for each seed, with the options of `rsi-tui train`, as `evolve` searches."""
    return await _run_to_end(plan_training(env, options), out)


async def _run_to_end(plan: Plan, out: PathLike | None) -> Run:
    folder = await launch.start(plan, Path(out) if out else None, lambda *_: None)
    try:
        while folder.is_live():
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        await launch.stop(folder)
    async with open_reader(folder) as reader:
        await reader.catch_up()
        error = launch.failure_of(folder, reader.state)
        if error:
            raise error
    return await open_run(folder.path)


async def generate(
    task: PathLike, *, model: str, idea: str | None = None, **options: Any
) -> Program:
    """Has a model write one program, repaired and scored. The reply is kept, as a small run."""
    options = {"confirm": 0} | options
    run = await evolve(task, search="sample", proposals=1, model=model, idea=idea, **options)
    if not run.proposals:
        raise RunError(f"{run.id} ended before the model was asked.")
    return run.programs[1]


async def evaluate(task: PathLike, code: str | None = None, **options: Any) -> Score:
    """Scores a program's text in the sandbox, or without `code` the task's starting program."""
    plan = plan_evaluation(os.fspath(task), options, code)
    return await evaluate_plan(plan, lambda text: warnings.warn(text, stacklevel=1))


async def open_run(run: PathLike) -> Run:
    """Reads a run, live or not, by its folder, its id or the start of its id."""
    async with open_reader(await find_run(os.fspath(run))) as reader:
        await reader.catch_up()
    state = reader.state
    return Run(
        id=state.id,
        path=reader.folder.path,
        status=reader.status,
        verdict=state.verdict,
        leader=_program(state, state.leader) if state.leader else None,
        best=_program(state, state.best) if state.best else None,
        programs=tuple(_program(state, candidate) for candidate in state.candidates.values()),
        proposals=state.proposals,
        episodes=state.usage.total.episodes,
        model_calls=state.usage.total.calls,
        dollars=state.usage.total.known_dollars,
        warnings=tuple(state.warnings()),
    )


def _program(state: RunState, candidate: Candidate) -> Program:
    heldout = state.leaders.heldout.get(candidate.id)
    return Program(
        id=candidate.id,
        name=candidate.name,
        code=candidate.code,
        operator=candidate.order.operator,
        parents=candidate.order.parents,
        status=candidate.status,
        score=candidate.score,
        heldout=heldout.score if heldout else None,
        error=candidate.error,
        description=candidate.description,
        metrics=dict(candidate.metrics),
    )
