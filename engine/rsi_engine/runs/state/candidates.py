"""Keeps a run's candidates: what each one is, how far it has got, and how they are related."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rsi_engine.config.space import Value
from rsi_engine.runs import commands, events

Status = Literal["pending", "scored", "failed", "skipped"]
START = "c0"  # The id of the starting program.
TRIM = "trim"  # The operator of a winner's copy without the hunks that its gain does not need.
FORK = "fork"  # The operator of a program that a fork has inherited.
_MAX_READS = 3
UNREPAIRABLE = ("truncated", "agent", "refused")  # The kinds of rejection that get no repair.
_NO_PROGRAM = ("reply", *UNREPAIRABLE)


class Spent(NamedTuple):
    """Says how much a whole run had spent at some moment."""

    proposals: int = 0
    episodes: int = 0
    calls: int = 0
    seconds: float = 0.0
    dollars: float = 0.0


@dataclass(slots=True, eq=False, kw_only=True)
class Candidate:
    """Holds one proposed program. Its prompts, replies and old revisions stay in the event log."""

    order: events.Asked
    """The event that asked for this candidate, which names its operator and its parents."""
    number: int
    status: Status = "pending"
    name: str = ""
    description: str = ""
    code: str | None = None
    unpruned: str = ""
    params: dict[str, Value] = field(default_factory=dict)  # By the name of each tuned setting.
    result: events.Scored | None = None
    fitness: float = -math.inf
    """The score, negated if lower is better. Without a score it is below every other fitness."""
    estimate: float = -math.inf
    """The fitness that all of the candidate's scores point to. Searches rank by this."""
    repeats: int = 0  # Counts the scores, beyond the search's own, that the estimate rests on.
    flaw: str | None = None  # How it failed when it was scored again. It then cannot be the winner.
    confirmation: events.Measured | None = None
    """The candidate's measurement on fresh seeds, if it has had one."""
    confirmed_fitness: float = -math.inf
    spent: Spent = field(default_factory=Spent)
    """The whole run's totals when this was scored; its calls and dollars are from its reply."""
    request: commands.Request | None = None
    was_best: bool = False
    is_refused: bool = False  # Whether it got a score, but failed one of the judge's criteria.
    error: str | None = None
    repairs: int = 0
    retries: int = 0
    children: list["Candidate"] = field(default_factory=list)
    unread: events.Replied | None = None
    """A model's reply that is saved, but that no program has been read from yet."""
    problem: events.Rejected | None = None  # Why the latest reply or code was rejected.
    defect: events.Rejected | None = None
    """Why the current code was rejected. It is kept if the reply to a repair cannot be read."""

    unusable_reply: str = ""  # The latest reply, if no program could be read from it.
    replies: int = 0
    requested_files: tuple[str, ...] = ()  # What its model has asked to read of a repository.
    reads: int = 0
    inspections: dict[str, events.Inspected] = field(default_factory=dict)
    """What the judge has had the sandbox find out about its present code, by topic."""

    @property
    def is_in_repair(self) -> bool:
        """Says whether its code has failed, so that a model's edits apply to that code."""
        return self.defect is not None and self.defect.kind != "similar"

    @property
    def may_read(self) -> bool:
        """Says whether its model may still ask to see more files."""
        return self.reads < _MAX_READS

    @property
    def id(self) -> str:
        """Returns its id, such as `c12`."""
        return self.order.candidate

    @property
    def title(self) -> str:
        """Returns the one line that stands for the candidate, which says what it changed."""
        return self.description or self.name

    @property
    def full_code(self) -> str:
        """Returns its code with any terms that were dropped for a weight of zero."""
        return self.unpruned or str(self.code)

    @property
    def size(self) -> int:
        """Returns the length of its code."""
        return len(self.code or "")

    @property
    def score(self) -> float | None:
        """Returns its mean on the search's seeds, if it has been scored."""
        return self.result.score if self.result else None

    @property
    def seconds_per_run(self) -> float:
        """Returns the time that a scored candidate takes on one seed, less any build or check."""
        assert self.result
        seconds = sum(each.seconds or 0.0 for each in self.result.observations)
        return (seconds or self.result.seconds) / len(self.result.scores)

    @property
    def steps_per_run(self) -> float:
        """Returns the mean length of a scored candidate's episodes."""
        assert self.result
        return self.result.steps / len(self.result.scores)

    @property
    def metrics(self) -> dict[str, float]:
        """Returns the mean of each of the task's own metrics."""
        return self.result.metrics if self.result else {}

    @property
    def stopped_at(self) -> int:
        """Returns the printing of the metric at which its trial was stopped, or 0 if it was not."""
        observations = self.result.observations if self.result else ()
        return observations[0].stopped_at if observations else 0

    @property
    def harness(self) -> str:
        """Names the benchmark harness that gave its score, if one did."""
        observations = self.result.observations if self.result else ()
        return observations[0].harness if observations else ""


def rank_key(candidate: Candidate) -> tuple[float, int]:
    """Sorts the candidate with the highest estimate first, and the older of two equals."""
    return -candidate.estimate, candidate.number


def score_key(candidate: Candidate) -> tuple[float, int]:
    """Sorts by search score, as lists for people do. A refused candidate ranks as failed."""
    fitness = candidate.fitness if candidate.status == "scored" else -math.inf
    return -fitness, candidate.number


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Returns the candidates with the highest estimate first."""
    return sorted(candidates, key=rank_key)


class CandidateIndex(dict[str, Candidate]):
    """Maps each candidate's id to the candidate, and indexes them by status and by group."""

    def __init__(self, sign: int) -> None:
        self._sign = sign
        self.pending: dict[str, Candidate] = {}
        self.scored: list[Candidate] = []
        self.failed: list[Candidate] = []
        self.uncounted = 0  # So many are no proposals: trimmed, inherited, or given back.
        self.founders: list[Candidate] = []  # The candidates that have no parent.
        self.groups: dict[str, list[Candidate]] = {}
        self.fingerprints: dict[str, str] = {}
        """Maps the fingerprint of each program that was tried to the first candidate with it."""

    def first_parent(self, candidate: Candidate) -> Candidate:
        """Returns the candidate's first parent, or the starting program if it has none."""
        return self[next(iter(candidate.order.parents), START)]

    def ancestry(self, candidate: Candidate) -> list[Candidate]:
        """Returns the path through first parents from a founder down to the candidate."""
        path = [candidate]
        while parents := path[-1].order.parents:
            path.append(self[parents[0]])
        return path[::-1]

    def apply(self, event: events.Event) -> None:
        """Takes in one event."""
        if isinstance(event, events.Asked):
            self._add(Candidate(order=event, number=len(self)))
        elif id := getattr(event, "candidate", None):
            self._update(self[id], event)
        elif isinstance(event, events.Decided) and event.group:
            self.groups.setdefault(event.group, [])

    def _add(self, candidate: Candidate) -> None:
        order = candidate.order
        self[candidate.id] = self.pending[candidate.id] = candidate
        (self[order.parents[0]].children if order.parents else self.founders).append(candidate)
        self.uncounted += order.operator in (TRIM, FORK)
        if order.group:
            self.groups.setdefault(order.group, []).append(candidate)

    def _update(self, candidate: Candidate, event: events.Event) -> None:
        fingerprint = getattr(event, "fingerprint", None)
        if fingerprint:
            self.fingerprints.setdefault(fingerprint, candidate.id)
        match event:
            case events.Written():
                candidate.code = event.code
                candidate.unpruned = event.unpruned
                candidate.params = event.params
                candidate.name = event.name or candidate.name
                candidate.description = event.description or candidate.description
                candidate.unread = candidate.problem = candidate.defect = None
                candidate.inspections.clear()
                candidate.is_refused = False
            case events.Inspected():
                candidate.inspections[event.topic] = event
            case events.Scored():
                candidate.result = event
                candidate.fitness = candidate.estimate = self._sign * event.score
                self.scored.append(candidate)
                self._settle(candidate, "scored", None)
            case events.Skipped():
                self.uncounted += event.given_back
                self._settle(candidate, "skipped", event.reason)
            case events.Failed():
                self.failed.append(candidate)
                self._settle(candidate, "failed", event.error)
            case events.Refused():
                self.failed.append(candidate)
                candidate.status = "failed"
                candidate.is_refused = True
                candidate.error = candidate.flaw = event.error
                candidate.estimate = min(each.estimate for each in self.scored)
            case events.Replied():
                candidate.repairs += event.purpose == "repair"
                candidate.retries += event.purpose == "retry"
                candidate.reads += event.purpose == "read"
                candidate.replies += 1
                candidate.unread = event
            case events.Rejected():
                reply = candidate.unread
                candidate.unusable_reply = (
                    f"{reply.text}\n{reply.diff or ''}".strip() if reply else ""
                )
                candidate.problem = event
                candidate.is_refused = event.kind == "finding"
                candidate.unread = None
                if event.kind == "read":
                    candidate.requested_files += tuple(event.detail.split("\n"))
                # With no program yet, there is none to repair: the model is asked again.
                elif event.kind not in _NO_PROGRAM and candidate.code is not None:
                    candidate.defect = event
            case events.Measured(panel="fresh"):
                candidate.confirmation = event
                if event.score is not None:
                    candidate.confirmed_fitness = self._sign * event.score

    def _settle(self, candidate: Candidate, status: Status, error: str | None) -> None:
        candidate.status = status
        candidate.error = error
        candidate.unread = candidate.problem = candidate.defect = None
        candidate.unusable_reply = ""
        del self.pending[candidate.id]
