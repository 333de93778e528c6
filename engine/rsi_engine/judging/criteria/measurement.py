"""Defines the criterion that both programs were measured in the same way."""

import re

from rsi_engine.files import patches
from rsi_engine.files.line_endings import plain
from rsi_engine.files.repository.inline_tests import keeps_tests
from rsi_engine.judging import tampering
from rsi_engine.judging.criteria.base import Criterion, Inspection
from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.words import some
from rsi_sandbox.jobs import TraceJob
from rsi_sandbox.trace_protocol import CommandTrace

TRACE = "trace"


class Measurement(Criterion):
    """Fails a repository's candidate that changes how it is measured, and not how well it does."""

    name = "measurement"
    task: RepositoryTask

    @classmethod
    def for_run(cls, state: SearchState, task: Task) -> list[Criterion]:
        return [cls(state, task)] if isinstance(task, RepositoryTask) else []

    def assess(self, start: Side, candidate: Side) -> Finding | Inspection:
        protected = self.state.protected
        trace = protected.trace if protected else CommandTrace()
        hunks = patches.hunks_of(candidate.code)
        fault = (
            self._changed_test(candidate)
            or tampering.changed_seed(hunks, start.searched, candidate.searched)
            or self._changed_workload(trace, candidate)
            or self.state.behaviour.objection_to(candidate.code)
        )
        is_measured = not candidate.failure and start.fingerprint != candidate.fingerprint
        if trace.printer and is_measured and not fault:
            inspected = candidate.inspections.get(TRACE)
            if inspected is None and candidate.may_go_untraced:
                return self.not_checked("its metric is traced only if it wins")
            if inspected is None:
                return Inspection(TRACE, self._trace_job(candidate), "having its metric traced")
            fault = inspected.error or self._changed_scoring(trace, inspected.trace)
        return self.failed(fault) if fault else self.passed(self._safeguards(trace))

    def _changed_test(self, candidate: Side) -> str | None:
        files = self.task.file_set(candidate.code)
        may_add = self.state.task.change is not None
        for path in files.changed:
            before = plain(self.task.snapshot.read(path) or "")
            if not keeps_tests(path, before, files.read(path) or "", may_add=may_add):
                return f"it changes the tests inside {path}. Keep each of them as it is"
        return None

    def _changed_workload(self, trace: CommandTrace, candidate: Side) -> str | None:
        """Finds a changed constant that the benchmark reads, such as the size of its input."""
        required = self.state.required
        if required is None or required.results != "same":
            return None
        task = self.task
        files = task.file_set(candidate.code)
        benchmarks = [path for path in trace.loaded if task.protection.rule(path)]
        for path in files.changed.keys() - set(task.repository.edit):
            before = task.snapshot.read(path) or ""
            if path not in trace.loaded or not benchmarks:
                continue
            for name in tampering.changed_constants(before, files.read(path) or ""):
                word = re.compile(rf"\b{name}\b")
                readers = [b for b in benchmarks if word.search(task.snapshot.read(b) or "")]
                if readers:
                    cause = f"it changes {name}, which the benchmark {readers[0]} reads"
                    return f"{cause}. To allow that, give the exact path {path} to --edit"
        return None

    def _trace_job(self, candidate: Side) -> TraceJob:
        return TraceJob(
            files=self.task.changed_files(candidate.code),
            seeds=self.state.search_seeds[:1],
            editable=tuple(self.task.protection.editable),
        )

    def _changed_scoring(self, start: CommandTrace, candidate: CommandTrace | None) -> str | None:
        metric = str(self.state.task.metric)
        assert candidate and start.scorer
        fault = tampering.changed_scoring(start, candidate, metric)
        is_out_of_reach = self.task.protection.rule(start.scorer.path) is not None
        if fault or not is_out_of_reach or start.scorer == start.printer:
            return fault
        if candidate.scorer is None or not self.task.protection.rule(candidate.scorer.path):
            return f"the {metric} that it prints is no longer what {start.scorer} returns"
        return None

    def _safeguards(self, trace: CommandTrace) -> str:
        change = self.state.task.change
        detail = "no protected file is changed"
        if change and change.held_back:
            touched = some(list(change.held_back))
            detail = f"both sides ran the base's version of the protected {touched}"
        if trace.scorer and self.task.protection.rule(trace.scorer.path):
            detail += f", and {self.state.task.metric} comes from the protected {trace.scorer}"
        elif trace.scorer:
            detail += f", but {trace.scorer}, which computes the score, is open to change"
        return detail
