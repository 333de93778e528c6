"""Defines the criterion that a repository's Python functions do what the start's do."""

import ast
from collections.abc import Sequence

from rsi_engine.files.parsing import InvalidProgram, parse
from rsi_engine.files.patches import defined_names
from rsi_engine.files.repository.patched import PatchedSnapshot
from rsi_engine.judging.criteria.base import Criterion, Inspection
from rsi_engine.judging.criteria.same_results import SameResults
from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.words import counted, some
from rsi_sandbox.call_protocol import CallsReport, UnrunBlock
from rsi_sandbox.jobs import CallsJob

_MAX_KNOWN = 20


class Calls(SameResults):
    """Has the sandbox replay recorded calls and fresh ones on both versions."""

    name = "calls"

    def assess_results(self, start: Side, candidate: Side) -> Finding | Inspection:
        if not any(path.endswith(".py") for path in self.task.snapshot.sizes):
            return self.not_checked("calls are only recorded in Python")
        suggested = len(self.state.behaviour.suggested_inputs)
        topic = f"calls, with {suggested} from the model" if suggested else "calls"
        inspected = candidate.inspections.get(topic)
        if inspected is None:
            job = calls_job(self.state, self.task, candidate.code)
            return Inspection(topic, job, "having its calls compared")
        report = inspected.calls
        if report is None:
            return self.failed(f"when its calls were to be compared, {inspected.error}")
        if report.counterexample:
            return self.failed(report.counterexample.text)
        if report.repeats_only:
            return self.failed(report.repeats_only)
        if report.not_checked:
            return self.not_checked(report.not_checked)
        return self._from_coverage(report, candidate)

    def _from_coverage(self, report: CallsReport, candidate: Side) -> Finding:
        untried = [block for block in report.unrun if block.kind == "code"]
        advice = "Remove that code, or make it plain enough for the tests' inputs to reach"
        if self.state.task.change:
            # Somebody's change is never trimmed, and may well bring new features.
            files = self.task.file_set(candidate.code)
            untried = [block for block in untried if not _is_new_function(block, files)]
            advice = "Only the base's tests are replayed: widen --check, or commit a test first"
        if untried and not candidate.may_be_trimmed:
            return self.failed(f"no compared call ran the added {_places(untried)}. {advice}")
        detail = _coverage(report)
        if report.unrun:
            return self.not_checked(f"nothing ran the added {_places(report.unrun)}; else {detail}")
        return self.passed(detail)


class KnownCalls(Criterion):
    """Fails a patch on any counterexample that the run has found. Trimming can afford it."""

    name = "calls"
    task: RepositoryTask

    def assess(self, start: Side, candidate: Side) -> Finding | Inspection:
        if not self.state.behaviour.counterexamples:
            return self.not_checked("no counterexample is known")
        inspected = candidate.inspections.get("known calls")
        if inspected is None:
            job = calls_job(self.state, self.task, candidate.code, known_only=True)
            return Inspection("known calls", job, "being tried on known counterexamples")
        if inspected.calls and inspected.calls.counterexample:
            return self.failed(inspected.calls.counterexample.text)
        return self.passed("it agrees with the start on each known counterexample")


def calls_job(
    state: SearchState, task: RepositoryTask, code: str, *, known_only: bool = False
) -> CallsJob:
    """Returns the job that compares a patch's calls with the start's."""
    return CallsJob(
        files=task.changed_files(code),
        seed=state.search_seeds[0],
        editable=tuple(task.protection.editable),
        tolerance=state.task.requirements.tolerance,
        known=tuple(state.behaviour.counterexamples[-_MAX_KNOWN:]),
        known_only=known_only,
        suggested=tuple(state.behaviour.suggested_inputs),
    )


def _is_new_function(block: UnrunBlock, files: PatchedSnapshot) -> bool:
    """Says whether a block is a whole function, whose name is new to the changed files."""
    old_texts = (files.snapshot.read(path) or "" for path in files.changed)
    if any(block.function in defined_names(text) for text in old_texts):
        return False
    try:
        tree = parse(files.read(block.path) or "")
    except InvalidProgram:
        return False
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == block.function:
            body = node.body[1:] if ast.get_docstring(node) else node.body
            if body and node.lineno <= block.first_line <= body[0].lineno:
                return True
    return False


def _coverage(report: CallsReport) -> str:
    parts = [f"{counted(report.recorded, 'recorded call')} and {report.fresh:,} fresh ones agree"]
    if report.changed_lines:
        lines = counted(report.changed_lines, "changed line")
        parts[0] += f", and ran {report.changed_lines_run:,} of {lines}"
    skipped = [f"{count:,} ({reason})" for reason, count in report.skipped.items()]
    if skipped:
        parts.append(f"calls not compared: {some(skipped, 3)}")
    return "; ".join(parts)


def _places(blocks: Sequence[UnrunBlock]) -> str:
    places = []
    for block in blocks:
        last = f"-{block.last_line}" if block.last_line > block.first_line else ""
        places.append(f"{block.path}:{block.first_line}{last}")
    return some(places, 4)
