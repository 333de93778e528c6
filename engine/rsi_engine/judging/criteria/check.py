"""Defines the criterion that a candidate runs, and passes the user's own tests."""

from rsi_engine.judging.criteria.base import Criterion, Inspection
from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding
from rsi_engine.tasks.repository.change import ChangeTask
from rsi_engine.tasks.repository.task import RepositoryTask

_OWN_TESTS = "own tests"


class Check(Criterion):
    """Fails a candidate whose scoring failed, or on which a repository's `--check` does."""

    name = "check"
    screens = False

    def assess(self, start: Side, candidate: Side) -> Finding | Inspection:
        if candidate.failure:
            return self.failed(candidate.failure)
        repository = self.state.task.repository
        if repository is None:
            return self.passed("the scorer accepted it on every seed")
        if not repository.check:
            return self.not_checked("there is no --check")
        if isinstance(self.task, ChangeTask) and self.task.change.held_back:
            return self._with_own_tests(self.task, candidate)
        return self._if_left_out(candidate) or self.passed("--check passes")

    def _if_left_out(self, candidate: Side) -> Finding | Inspection | None:
        """Runs a slow check that scoring has left out. Returns None once it has passed."""
        if not (candidate.is_unchecked and isinstance(self.task, RepositoryTask)):
            return None
        result = candidate.inspections.get(self.name)
        if result is None:
            job = self.task.check_job(candidate.code, self.state.search_seeds[0])
            return Inspection(self.name, job, "being checked")
        return self.failed(result.error) if result.error else None

    def _with_own_tests(self, task: ChangeTask, candidate: Side) -> Finding | Inspection:
        """Runs the check once more on the whole of a change, whose own tests were left out."""
        result = candidate.inspections.get(_OWN_TESTS)
        if result is None:
            job = task.whole_check(self.state.search_seeds[0])
            return Inspection(_OWN_TESTS, job, "being checked with its own tests")
        if result.error:
            return self.failed(f"with the change's own tests and settings, {result.error}")
        return self.passed("--check passes with the base's tests, and with the change's own")
