"""Defines `TaskEvaluator`, the base class for scoring a kind of task, and the data it handles."""

import base64
import contextlib
import hashlib
import json
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from rsi_sandbox.worker.common.channel import Connect
from rsi_sandbox.worker.common.errors import ProgramFailure, clean_text
from rsi_sandbox.worker.guests.runtime import Guest
from rsi_sandbox.worker.solving.burst import Solvable

_MAX_FEEDBACK_CHARS = 4000
_MAX_TRACE_CHARS = 6000
SeedResult = dict[str, Any]
ANY_NUMBER_OF_CALLS = 10**6  # With so many episodes, only the limit on each call holds.


@dataclass
class ProgramResult:
    """Collects one program's results as it runs, so that its cost is known even if it fails."""

    scores: list[float] = field(default_factory=list)  # These two have an item for each seed.
    metrics: list[dict[str, float]] = field(default_factory=list)
    feedback: str = ""
    recording: str = ""  # It is in base64.
    episodes: int = 0
    steps: int = 0

    def count_call(self) -> None:
        """Count one call of a task's `evaluate` function as an episode of one step."""
        self.episodes += 1
        self.steps += 1

    def set_trace(self, text: str, contract: str = "") -> None:
        """Stores a `protocol.Trace` as the recording."""
        trace = {"text": text[:_MAX_TRACE_CHARS], "contract": contract[:_MAX_TRACE_CHARS]}
        self.recording = base64.b64encode(json.dumps(trace).encode()).decode()

    def collect(self, results: list[SeedResult]) -> None:
        """Takes the score, the metrics and the feedback from each seed's result."""
        self.scores = [result["score"] for result in results]
        self.metrics = [numbers_in(result) for result in results]
        for metrics in self.metrics:
            del metrics["score"]
        for result in results:
            feedback = feedback_of(result)
            if feedback not in self.feedback:
                self.feedback = f"{self.feedback}\n{feedback}".strip()[:_MAX_FEEDBACK_CHARS]


class Request(NamedTuple):
    """Asks for every one of `programs` to be scored on every one of `seeds`."""

    programs: list[str]
    seeds: list[int]
    max_steps: int | None = None
    record: str | None = None
    own_seeds: Sequence[int] = ()  # `jobs.ProgramJob` explains these.


class TaskEvaluator(ABC):
    """Scores programs on one kind of task. It runs in the scorer, and they run in a `guest`.

    `task` has the fields of `protocol.Scoring`, whose files are in the working directory.
    A constructor raises `TaskError` if the task cannot be set up.
    """

    can_batch = True  # Several programs may share one guest.

    def __init__(self, task: dict[str, Any], guest: type[Guest]) -> None:
        self.task = task
        self.guest = guest
        self.description: dict[str, Any] = {}  # The host reads it as a `protocol.Environment`.
        self.note = ""  # Tells the user how the task that is scored differs from the one given.

    def solvable(self, connect: Connect) -> Solvable | None:
        """Returns the task as the `solve` operator needs it, if this kind of task can be."""
        return None

    @abstractmethod
    def evaluate(self, connect: Connect, request: Request, results: list[ProgramResult]) -> None:
        """Fill in each program's result, or raise `ProgramFailure`.

        A failure's `episode` is `program index * len(seeds) + seed index`.
        """


@contextlib.contextmanager
def at_episode(episode: int) -> Iterator[None]:
    """Attribute any `ProgramFailure` in the block to this episode."""
    try:
        yield
    except ProgramFailure as failure:
        failure.episode = episode
        raise


def parse_seed_result(returned: object) -> SeedResult:
    """Check what a task's evaluator returned: a number, or a mapping that has a `score`."""
    result: SeedResult = dict(returned) if isinstance(returned, Mapping) else {"score": returned}
    if "score" not in result:
        raise ProgramFailure("invalid", f"the evaluator gave {list(result)}, and no 'score'")
    score = result["score"]
    if not _is_finite_number(score):
        raise ProgramFailure("invalid", f"the score is {score!r}, not a finite number")
    return result | {"score": float(score)}


def feedback_of(result: SeedResult) -> str:
    """Returns a result's feedback as text."""
    given = result.get("feedback")
    # An array has no truth value.
    return clean_text(given if hasattr(given, "shape") else given or "").strip()


def numbers_in(result: object) -> dict[str, float]:
    """Returns the finite numbers of a mapping, by name. Anything but a mapping has none."""
    if not isinstance(result, Mapping):
        return {}
    finite = (name for name, value in result.items() if _is_finite_number(value))
    return {clean_text(name): float(result[name]) for name in finite}


def _is_finite_number(value: Any) -> bool:
    if getattr(value, "shape", None) == ():  # It is a scalar of numpy, torch or the like.
        value = value.item()
    try:
        return isinstance(value, numbers.Real | Decimal) and math.isfinite(value)
    except (OverflowError, ValueError):
        return False


def policy_seed(seed: int) -> int:
    """Derive a program's seed. With the environment's own, it could rebuild the hidden state."""
    return int.from_bytes(hashlib.sha256(b"policy %d" % seed).digest()[:4], "big")
