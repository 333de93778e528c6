"""Runs a command so that its harnesses leave their results, and holds those to the start's."""

import shlex
import statistics
from collections.abc import Sequence

from rsi_sandbox.worker.commands.python_startup import sitecustomize, with_startup
from rsi_sandbox.worker.commands.workspace import Workspace
from rsi_sandbox.worker.common.errors import MALFORMED
from rsi_sandbox.worker.harnesses import registry
from rsi_sandbox.worker.harnesses.base import Harness, Report, Results

_FOLDER = "rsi-harness"
_MAX_FILE_BYTES = 256 << 20
_MAX_NAMES_LISTED = 20


class NoBenchmarks(Exception):
    """Says why a harness's result gives no score."""


def asking_for_results(harnesses: Sequence[Harness], command: str, temporary: str) -> str:
    """Returns a variant of the command that leaves results in a folder under `temporary`."""
    folder = f"{temporary}/{_FOLDER}"
    quoted = shlex.quote(folder)
    steps = [f"mkdir {quoted}"]
    for harness in harnesses:
        for name, script in harness.programs:
            steps.append(f"printf %s {shlex.quote(script)} > {quoted}/{name}")
            steps.append(f'chmod +x {quoted}/{name}; export PATH={quoted}:"$PATH"')
        if harness.python_startup:
            source = shlex.quote(sitecustomize(harness.python_startup))
            steps.append(f"printf %s {source} > {quoted}/sitecustomize.py")
            command = with_startup(command, folder)
        command = harness.wrap(command, folder)
    return "\n".join([*steps, command])


def results_of(workspace: Workspace, output: str) -> Results:
    """Gathers what the last command printed, and the JSON that it wrote."""
    asked_for = {}
    written = []
    for path in workspace.written_anywhere():
        if workspace.read_if_file(path, 1) != b"{":
            continue
        text = workspace.read_if_file(path, _MAX_FILE_BYTES).decode(errors="replace")
        if path.startswith(f"tmp/{_FOLDER}/"):
            asked_for[path] = text
        else:
            written.append(text)
    return Results(output, asked_for, written)


def read(harness: Harness, results: Results) -> Report:
    """Returns what one harness reported, which is empty if that cannot be read."""
    try:
        return registry.joined(harness.read(results))
    except MALFORMED:
        return {}


def read_all(harnesses: Sequence[Harness], results: Results) -> Report:
    """Returns every benchmark's times. Raises `NoBenchmarks` if a harness has given none."""
    reports = []
    for harness in harnesses:
        report = read(harness, results)
        if not report:
            raise NoBenchmarks(f"{harness.name}'s result cannot be read. {harness.advice}")
        reports.append(report)
    return registry.joined(reports)


def as_the_starts(harnesses: Sequence[Harness], report: Report, start: Report) -> Report:
    """Returns the report under the start's names. Raises `NoBenchmarks` if it has other ones."""
    if len(report) == len(start) and all(each.names_may_vary for each in harnesses):
        report = dict(zip(start, report.values(), strict=True))
    missing = [name for name in start if name not in report]
    if missing:
        raise NoBenchmarks(f"the command has no result for {listed(missing)}, unlike the start's")
    extra = [name for name in report if len(report[name]) > len(start.get(name, ()))]
    if extra:
        raise NoBenchmarks(f"the command has more results than the start's, for {listed(extra)}")
    return {name: report[name] for name in start}


def seconds_of(report: Report) -> dict[str, float]:
    """Returns each benchmark's mean time. Raises `NoBenchmarks` if one is not above zero."""
    seconds = {name: statistics.fmean(times) for name, times in report.items()}
    for name, mean in seconds.items():
        if not registry.is_usable(mean):
            raise NoBenchmarks(
                f"{name} took {mean:g} s, so it is too quick for its harness to time"
            )
    return seconds


def listed(names: Sequence[str]) -> str:
    """Lists the first names, and counts the rest."""
    rest = len(names) - _MAX_NAMES_LISTED
    return ", ".join(names[:_MAX_NAMES_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
