"""Watches a repository's start run once, and puts the measurement out of candidates' reach."""

from rsi_engine.judging import results
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.tasks.repository import traced_protection
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.errors import UsageError
from rsi_engine.util.words import some
from rsi_sandbox.jobs import TraceJob
from rsi_sandbox.protocol import Sandbox
from rsi_sandbox.trace_protocol import CommandTrace

_TRIES = 3  # A command may fail now and then, by chance.
_NAME_THE_METHOD = "Name the files that hold the method with --edit"


async def protect(writer: EventWriter[SearchState], sandbox: Sandbox, task: RepositoryTask) -> None:
    """Logs which files are protected for what they do. Raises `UsageError` if the start fails."""
    seed = writer.state.search_seeds[0]
    job = TraceJob(seeds=(seed,), editable=tuple(task.protection.editable))
    with writer.live.doing(START, "being watched, to see what its command runs"):
        for _ in range(_TRIES):
            [outcome] = await sandbox.evaluate(job)
            if outcome.failure is None or outcome.failure.kind != "error":
                break
    failure = outcome.failure
    if failure:
        rejected = events.Rejected(
            candidate=START, kind=failure.kind, error=failure.message, detail=failure.detail
        )
        raise UsageError(task.start_error(rejected))
    assert outcome.trace
    writer.log(_decision(task, outcome.trace))


def check_measurement(state: SearchState, task: RepositoryTask, start: events.Scored) -> None:
    """Raises `UsageError` if what the start showed makes a gain in its score meaningless."""
    if state.protected is None:
        return
    trace = state.protected.trace
    spec = task.spec
    if trace.runs_for_set_time and not any(each.harness for each in start.observations):
        raise UsageError(
            "The command runs for a set time, and does less work if it is slower, so its wall time "
            "says nothing. Have it print a rate, such as `speed: 120 ops/s`, and give "
            "--metric speed --direction maximise."
        )
    is_quality = spec.metric and not results.is_cost(spec, start)
    if is_quality and trace.scorer is None and not task.repository.edit:
        raise UsageError(
            f"It cannot be seen which code computes {spec.metric}, so a change could gain by "
            f"altering that code. {_NAME_THE_METHOD}."
        )


def notes(state: SearchState, task: RepositoryTask) -> list[str]:
    """Says what watching the start has decided. Raises `UsageError` if nothing may change."""
    lines = []
    if state.protected and not (task.spec.change or task.protection.editable):
        causes = [f"{path} ({reason})" for path, reason in state.protected.files.items()]
        raise UsageError(
            f"No file may change, since these are protected too: {some(causes)}. "
            f"{_NAME_THE_METHOD}, by their exact paths."
        )
    if state.protected:
        by_reason: dict[str, list[str]] = {}
        for path, reason in state.protected.files.items():
            by_reason.setdefault(reason, []).append(path)
        lines += [f"Protected, since {why}: {some(paths)}." for why, paths in by_reason.items()]
    if task.repository.caches:
        lines.append(
            f"Ignored, and made anew by each evaluation: {some(task.repository.caches)}. "
            "A saved copy would hide the effect of edits."
        )
    return [*lines, *task.notes(state)]


def _decision(task: RepositoryTask, trace: CommandTrace) -> events.Protected:
    protection = task.protection
    change = task.spec.change
    unlocked = traced_protection.ordinary_source(trace, protection)
    files = traced_protection.test_helpers(trace, protection, task.snapshot, in_packages=not change)
    files |= traced_protection.measuring_files(trace, task.spec.metric or "")
    open_to_edits = {*protection.editable, *unlocked} - set(task.repository.edit)
    return events.Protected(
        trace=trace,
        files={path: reason for path, reason in files.items() if path in open_to_edits},
        unlocked=tuple(path for path in unlocked if path not in files),
    )
