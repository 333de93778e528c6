"""Defines what the criteria that hold a repository to the start's results have in common."""

from abc import abstractmethod

from rsi_engine.judging.criteria.base import Criterion, Inspection
from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.repository.task import RepositoryTask


class SameResults(Criterion):
    """Applies to a repository, and checks nothing if its results may differ."""

    task: RepositoryTask

    @classmethod
    def for_run(cls, state: SearchState, task: Task) -> list[Criterion]:
        return [cls(state, task)] if isinstance(task, RepositoryTask) else []

    def assess(self, start: Side, candidate: Side) -> Finding | Inspection:
        required = self.state.required
        assert required
        if required.results != "same":
            return self.not_checked(f"results may differ, since {required.reason}")
        if start.fingerprint == candidate.fingerprint:
            return self.not_checked("the code is the start's")
        if candidate.failure:
            return self.not_checked("it was refused before this")
        return self.assess_results(start, candidate)

    @abstractmethod
    def assess_results(self, start: Side, candidate: Side) -> Finding | Inspection:
        """Does what `assess` does, for a candidate that must give the start's results."""
