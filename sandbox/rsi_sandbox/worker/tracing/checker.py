"""Does a `TraceJob`."""

import time

from rsi_sandbox.worker.commands.builds import Builds, Change
from rsi_sandbox.worker.commands.workspace import Manifest
from rsi_sandbox.worker.common.errors import MALFORMED, ProgramFailure
from rsi_sandbox.worker.common.observations import Fields, failure_of
from rsi_sandbox.worker.comparing.sides import Tools
from rsi_sandbox.worker.tracing.caches import find_caches
from rsi_sandbox.worker.tracing.traces import Trace, Tracer

_PAUSED_SHARE = 0.6
_TRIES = 4  # A command may fail now and then, by chance.
_MIN_CLOCK_READS = 4  # A plain timing needs fewer.
_SHARE_OF_READS_WHEN_PAUSED = 0.8


def trace_command(tools: Tools, builds: Builds, job: Fields) -> Fields:
    """Returns the fields of an `Outcome`, which has a failure if the version has no build."""
    seed = job["seeds"][0]
    try:
        builds.prepare(seed, is_asked_for=not job["files"])
        build = builds.build(Change(job["files"], only="command"), seed)
    except ProgramFailure as failure:
        return {"observations": failure_of(failure, seed)}
    try:
        return {"trace": _report(Tracer(builds, tools, job), build, is_start=not job["files"])}
    except MALFORMED:
        return {"trace": {}}


def _report(tracer: Tracer, build: Manifest, *, is_start: bool) -> Fields:
    builds = tracer.builds
    has_metric = bool(builds.commands["metric"])
    for _ in range(_TRIES):
        began = time.monotonic()
        trace = tracer.run(build, follows_calls=has_metric)
        if trace.has_finished or time.monotonic() - began > builds.stages.limits("command").seconds:
            break
    written = set(builds.workspace.written_files())
    report: Fields = {"loaded": trace.loaded, "opened": trace.opened}
    if not trace.has_finished:
        return report
    report |= trace.metric
    report["called"] = sorted({path for path, _ in trace.functions})
    report["reads_clock"] = trace.has_clock or not trace.metric
    if is_start:
        report["runs_for_set_time"] = not has_metric and _runs_for_set_time(tracer, build, trace)
        report["caches"] = find_caches(tracer, build, trace, written)
    return report


def _runs_for_set_time(tracer: Tracer, build: Manifest, usual: Trace) -> bool:
    """Slows the command down. A loop that watches the clock then goes round fewer times."""
    if usual.clock_reads < _MIN_CLOCK_READS:
        return False
    slowed = tracer.run(build, follows_calls=False, paused_share=_PAUSED_SHARE)
    fewer = _SHARE_OF_READS_WHEN_PAUSED * usual.clock_reads
    return slowed.has_finished and 0 < slowed.clock_reads < fewer
