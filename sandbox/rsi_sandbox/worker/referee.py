"""What the scorer needs of each kind of task."""

import contextlib
import hashlib
import math
import numbers
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from rsi_sandbox.worker.failure import ProgramFailure
from rsi_sandbox.worker.link import Connect, printable

_FEEDBACK_LIMIT = 4000
Result = dict[str, Any]


@dataclass
class Tally:
    """One program's results, filled in as it plays, so that a failure keeps its cost."""

    scores: list[float] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    feedback: str = ""
    recording: str = ""
    """In base64."""
    episodes: int = 0
    steps: int = 0

    def begin_episode(self) -> None:
        """For an evaluator, whose every call is one step."""
        self.episodes += 1
        self.steps += 1

    def sum_up(self, results: list[Result]) -> None:
        self.scores = [result["score"] for result in results]
        self.metrics = mean_metrics(results)
        del self.metrics["score"]
        for result in results:
            if (feedback := printable(result.get("feedback") or "").strip()) not in self.feedback:
                self.feedback = f"{self.feedback}\n{feedback}".strip()[:_FEEDBACK_LIMIT]


class Match(NamedTuple):
    """Every program on every seed."""

    programs: list[str]
    seeds: list[int]
    max_steps: int | None = None
    record: str | None = None


class Referee(Protocol):
    plays_together: bool
    """Whether several programs can share one guest."""

    def describe(self) -> dict[str, Any]: ...

    def play(self, connect: Connect, match: Match, tallies: list[Tally]) -> None:
        """A failure's `episode` counts seeds first."""


@contextlib.contextmanager
def at_episode(episode: int) -> Iterator[None]:
    try:
        yield
    except ProgramFailure as failure:
        failure.episode = episode
        raise


def read_result(given: object) -> Result:
    """An evaluator gives a number, or a mapping with `score`, other metrics and `feedback`."""
    result: Result = dict(given) if isinstance(given, Mapping) else {"score": given}
    if "score" not in result:
        raise ProgramFailure("invalid", f"the evaluator gave {list(result)}, and no 'score'")
    if not _is_finite_number(score := result["score"]):
        raise ProgramFailure("invalid", f"the score is {score!r}, not a finite number")
    return result | {"score": float(score)}


def mean_metrics(results: list[Any]) -> dict[str, float]:
    """Of the finite numbers in whichever results are mappings."""
    metrics = defaultdict[str, list[float]](list)
    for result in results:
        for name, value in result.items() if isinstance(result, Mapping) else ():
            if _is_finite_number(value):
                metrics[printable(name)].append(float(value))
    return {name: sum(v / len(values) for v in values) for name, values in metrics.items()}


def _is_finite_number(value: object) -> bool:
    try:
        return isinstance(value, numbers.Real | np.bool_) and math.isfinite(value)
    except OverflowError:
        return False


def policy_seed(seed: int) -> int:
    """Not the environment's own seed, from which a candidate could rebuild the hidden state."""
    return int.from_bytes(hashlib.sha256(b"policy %d" % seed).digest()[:4], "big")
