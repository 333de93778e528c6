"""Scores one program outside any run, as `rsi-tui eval` and `rsi_engine.evaluate` do."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from rsi_engine.launching.planning import Plan, make_plan
from rsi_engine.scoring.sandbox import describe_gaps, open_sandbox
from rsi_engine.tasks.registry import task_of
from rsi_engine.tasks.repository.harnesses import build_warnings, harness_notes
from rsi_engine.util.keys import masked_throughout
from rsi_sandbox.protocol import Notify


@dataclass(frozen=True, kw_only=True)
class Score:
    """Holds one program's result. `heldout` is None unless it passed on given held-out seeds."""

    status: Literal["scored", "failed"]
    score: float | None
    scores: tuple[float, ...]  # The score on each seed, in the order of the seeds.
    heldout: float | None
    metrics: dict[str, float]
    error: str | None
    feedback: str = field(repr=False)  # The evaluator's feedback, or the traceback of a failure.
    output: str = field(repr=False)  # What the program and the scorer printed.


def plan_evaluation(task: str, options: Mapping[str, Any], code: str | None = None) -> Plan:
    """Plans to score one program. Unasked, only a task's held-out command is run beside it."""
    plan = functools.partial(make_plan, task, code=code, with_models=False)
    if options.get("holdout") or options.get("heldout_seeds"):
        return plan(options)
    without = plan({**options, "heldout_seeds": "none"})
    return plan(options) if without.task.has_test_mode else without


async def evaluate_plan(plan: Plan, notify: Notify) -> Score:
    """Scores the plan's starting program. `notify` gets the sandbox's notices and warnings."""
    spec = msgspec.structs.replace(plan.spec, concurrency=1)
    heldout = None
    task = task_of(plan.task, plan.files.__getitem__)
    async with open_sandbox(spec, plan.task, plan.files, notify) as sandbox:
        code = task.starting_program(sandbox.environment)
        job = task.job(code, spec.evaluation.seeds or (), "final", None)
        [outcome] = await sandbox.evaluate(job)
        if spec.evaluation.heldout_seeds and not outcome.failure:
            job = task.job(code, spec.evaluation.heldout_seeds, "final", None)
            [heldout] = await sandbox.evaluate(job)
    outcome, heldout = masked_throughout((outcome, heldout), is_output=True)
    gaps = describe_gaps(sandbox.report, plan.task)
    failure = outcome.failure
    warnings = task.first_score_warnings(outcome.metrics, outcome.feedback)
    if failure:
        warnings = task.install_hints(f"{failure.message}\n{failure.detail}\n{outcome.output}")
    if heldout and heldout.failure:
        warnings.append(f"The held-out evaluation failed: {heldout.failure.message}.")
    warnings += build_warnings(plan.task, outcome.observations)
    notes = [*plan.task.opening_notes, *harness_notes(plan.task, outcome.observations)]
    for message in (*gaps, *plan.task.cautions, *notes, *warnings):
        notify(message)
    return Score(
        status="failed" if failure else "scored",
        score=outcome.score,
        scores=outcome.scores,
        heldout=heldout.score if heldout else None,
        metrics=outcome.metrics,
        error=failure.message if failure else None,
        feedback=failure.detail if failure else outcome.feedback,
        output=outcome.output + outcome.scorer_output,
    )
