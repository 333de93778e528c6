"""Lists, for each `Scoring.kind`, the evaluator that scores a program and the guest to run it."""

from collections.abc import Callable
from typing import Any

from rsi_sandbox.worker.common.errors import TaskError
from rsi_sandbox.worker.evaluators.base import TaskEvaluator
from rsi_sandbox.worker.evaluators.cascade import CascadeEvaluator
from rsi_sandbox.worker.evaluators.external import ExternalEvaluator
from rsi_sandbox.worker.evaluators.function import FunctionEvaluator
from rsi_sandbox.worker.evaluators.policy import PolicyEvaluator
from rsi_sandbox.worker.guests.external import CascadeGuest, ScriptGuest, ShinkaGuest
from rsi_sandbox.worker.guests.function import FunctionGuest
from rsi_sandbox.worker.guests.policy import PolicyGuest

TASK_KINDS: dict[str, tuple[Callable[..., TaskEvaluator], type]] = {
    "policy": (PolicyEvaluator, PolicyGuest),
    "function": (FunctionEvaluator, FunctionGuest),
    "openevolve": (CascadeEvaluator, CascadeGuest),
    "skydiscover": (CascadeEvaluator, CascadeGuest),
    "skydiscover-script": (ExternalEvaluator, ScriptGuest),
    "shinka": (ExternalEvaluator, ShinkaGuest),
}


def create_evaluator(task: dict[str, Any]) -> TaskEvaluator:
    kind = task["kind"]
    if kind not in TASK_KINDS:
        raise TaskError(f"There is no kind of task named {kind!r}, only {', '.join(TASK_KINDS)}.")
    evaluator, guest = TASK_KINDS[kind]
    return evaluator(task, guest)
