"""Defines the interface of a criterion, and what it may ask for before it gives its finding."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_sandbox.jobs import Job


class MorePairs(NamedTuple):
    """Asks for both programs to be scored again, on the same seeds."""


class HeldOutScores(NamedTuple):
    """Asks for the candidate to be scored on the held-out seeds."""


class Inspection(NamedTuple):
    """Asks for a job in the sandbox. Its result comes back in `Side.inspections[topic]`."""

    topic: str
    job: Job
    stage: str  # What viewers are told is happening to the candidate meanwhile.


Request = MorePairs | HeldOutScores | Inspection


class Criterion(ABC):
    """Assesses a candidate against the start. Only `name` and `assess` have to be written.

    To add a criterion, subclass this in a new file and name it in `registry.py`.
    """

    name: str
    screens = True
    """Whether a search holds each candidate to it at its first score, and not only the winner."""
    is_private = False  # Whether its findings must be kept from a model.

    def __init__(self, state: SearchState, task: Task) -> None:
        self.state = state
        self.task = task

    @classmethod
    def for_run(cls, state: SearchState, task: Task) -> list["Criterion"]:
        """Returns this criterion, or nothing if it does not apply to the run."""
        return [cls(state, task)]

    @abstractmethod
    def assess(self, start: Side, candidate: Side) -> Finding | Request:
        """Gives a finding, or asks for more observations. It must do no I/O, and keep no state."""

    def passed(self, detail: str) -> Finding:
        """Returns the finding that the candidate meets this criterion."""
        return Finding(self.name, "passed", detail)

    def failed(self, detail: str) -> Finding:
        """Returns the finding that refuses the candidate."""
        return Finding(self.name, "failed", detail)

    def not_checked(self, detail: str) -> Finding:
        """Returns the finding that nothing is shown either way."""
        return Finding(self.name, "not-checked", detail)
