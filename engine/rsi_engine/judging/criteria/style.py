"""Defines the criterion that a project's formatters and linters find nothing new in a patch."""

from rsi_engine.judging.criteria.base import Criterion, Inspection
from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.words import some


class Style(Criterion):
    """Applies where a model or an agent writes the code, and the project names such tools."""

    name = "style"
    task: RepositoryTask

    @classmethod
    def for_run(cls, state: SearchState, task: Task) -> list[Criterion]:
        if not (isinstance(task, RepositoryTask) and state.spec.models.proposers):
            return []
        return [cls(state, task)] if task.style_tools.for_files(task.protection.editable) else []

    def assess(self, start: Side, candidate: Side) -> Finding | Inspection:
        if candidate.failure:
            return self.not_checked("it was refused before this")
        inspected = candidate.inspections.get(self.name)
        if inspected is None:
            job = self.task.style_job(candidate.code)
            if not job.tools:
                return self.not_checked("the project has no formatter or linter for these files")
            return Inspection(self.name, job, "being linted")
        report = inspected.style
        if report is None:
            return self.not_checked(str(inspected.error))
        if report.complaints:
            return self.failed(f"the project's linter objects: {'; '.join(report.complaints)}")
        if report.formatted:
            return self.failed(f"the project's formatter would change {some([*report.formatted])}")
        missing = f"not installed: {some(report.missing)}"
        if not report.used:
            return self.not_checked(missing)
        detail = f"nothing new is found by {some(report.used)}"
        return self.passed(f"{detail}; {missing}" if report.missing else detail)
