"""Scores one program, outside any run."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

from rsi_engine.evaluation.sandbox import describe_gaps, open_sandbox
from rsi_engine.runner.planning import Plan
from rsi_engine.tasks.starting_policy import starting_program
from rsi_sandbox.protocol import Notify


@dataclass(frozen=True, kw_only=True)
class Score:
    """`scores` are in seed order. `heldout` is None unless held-out seeds were named and passed."""

    status: Literal["scored", "failed"]
    score: float | None
    scores: tuple[float, ...]
    heldout: float | None
    metrics: dict[str, float]
    error: str | None
    feedback: str = field(repr=False)
    """The evaluator's words, or the traceback of a failure."""
    output: str = field(repr=False)
    """What the program printed."""


async def evaluate_plan(plan: Plan, notify: Notify) -> Score:
    spec, heldout = msgspec.structs.replace(plan.spec, concurrency=1), None
    async with open_sandbox(spec, plan.task, plan.files, notify) as sandbox:
        program = starting_program(plan.task, sandbox.environment)
        [outcome] = await sandbox.evaluate([program], spec.evaluation.seeds or ())
        if spec.evaluation.heldout_seeds and not outcome.failure:
            [heldout] = await sandbox.evaluate([program], spec.evaluation.heldout_seeds)
    scoring = [] if outcome.failure else plan.task.scoring_cautions(outcome.metrics)
    for caution in (
        *describe_gaps(sandbox.report, plan.task),
        *plan.task.cautions,
        *plan.task.notes,
        *scoring,
    ):
        notify(caution)
    failure = outcome.failure
    return Score(
        status="failed" if failure else "scored",
        score=outcome.score,
        scores=outcome.scores,
        heldout=heldout.score if heldout else None,
        metrics=outcome.metrics,
        error=failure.message if failure else None,
        feedback=failure.detail if failure else outcome.feedback,
        output=outcome.output,
    )
