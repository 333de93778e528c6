"""The things that a `State` keeps: candidates, what they cost, and lines of tuning."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rsi_engine.core import commands, events
from rsi_engine.operators.tune.chain import TuningChain

START = "c0"
Status = Literal["pending", "scored", "failed", "skipped"]


@dataclass(slots=True, eq=False, kw_only=True)
class Candidate:
    """Prompts, replies and old revisions stay in the log, so that a long run stays small."""

    order: events.Asked
    number: int
    status: Status = "pending"
    name: str = ""
    description: str = ""
    code: str | None = None
    unpruned: str = ""
    result: events.Scored | None = None
    fitness: float = -math.inf
    """The score, turned so that higher is better. A failure ranks below every success."""
    confirmation: events.Measured | None = None
    spent: "Spent"
    """By the whole run: calls and dollars when its code was bought, the rest when it was scored."""
    request: commands.Request | None = None
    was_best: bool = False
    error: str | None = None
    repairs: int = 0
    retries: int = 0
    children: list["Candidate"] = field(default_factory=list)
    unread: events.Replied | None = None
    problem: events.Rejected | None = None
    """Why its latest reply or revision is no good."""
    defect: events.Rejected | None = None
    """Why its code is no good. It outlasts a repair's reply that cannot be read."""

    @property
    def id(self) -> str:
        return self.order.candidate

    @property
    def size(self) -> int:
        return len(self.code or "")

    @property
    def score(self) -> float | None:
        return self.result.score if self.result else None


def rank_key(candidate: Candidate) -> tuple[float, int]:
    """Best first. Among equals, the older."""
    return -candidate.fitness, candidate.number


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=rank_key)


@dataclass(slots=True)
class Usage:
    """What an operator, a model or the whole run has cost and gained."""

    asked: int = 0
    settled: int = 0
    failed: int = 0
    gain: float = 0.0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    unpriced_calls: int = 0
    episodes: int = 0
    steps: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def known_dollars(self) -> float | None:
        return None if self.unpriced_calls else round(self.dollars, 9)


class Spent(NamedTuple):
    proposals: int
    episodes: int
    calls: int
    seconds: float
    dollars: float


class Milestone(NamedTuple):
    """A new best score."""

    candidate: str
    score: float
    spent: Spent


@dataclass(slots=True)
class Line:
    tip: Candidate
    tuning: TuningChain | None = None
