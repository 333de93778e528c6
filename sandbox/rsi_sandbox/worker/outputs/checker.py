"""Does an `OutputsJob`: runs the command on both versions, and compares all that it gives out.

The start is run several times, once with pauses so that each of its timings comes out different.
Whatever varies among those runs is masked. A difference counts only if more runs bear it out.
"""

import os
import re
import shlex
import stat
from pathlib import Path
from typing import NamedTuple

from rsi_sandbox.worker.commands.builds import Builds, Change
from rsi_sandbox.worker.commands.metric import as_shown
from rsi_sandbox.worker.commands.shell import Limits
from rsi_sandbox.worker.commands.workspace import Manifest
from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.common.observations import Fields, failure_of, read_bounded
from rsi_sandbox.worker.harnesses import registry
from rsi_sandbox.worker.outputs.contents import Result, compare_content
from rsi_sandbox.worker.outputs.lines import Rules

_STREAMS = {"stdout": 1, "stderr": 2}
_DEFAULT_TOLERANCE = 1e-9
_MAX_BYTES = 16 << 20  # This limit holds for a run's streams, and again for its files.
_MAX_FILES = 200
_RUNS_BEFORE_REFUSING = 4
_MAX_RUNS_KEPT = 6
_SHORT_SECONDS = 2.0
# A short run is paused for three quarters of the time, which also changes a harness's loop counts.
_PAUSED_SHARE_IF_SHORT = 0.75
_PAUSED_SHARE = 0.25
_BUILT = re.compile(r"(^|/)(target|build|CMakeFiles|criterion)/|\.(o|a|d|so|class|jar|wasm|prof)$")

Outputs = dict[str, bytes]
"""Holds what one run printed on each stream, and each file that it wrote, by name."""


class _Run(NamedTuple):
    outputs: Outputs
    seconds: float


class OutputsChecker:
    """Keeps the start's runs on the latest seed from one candidate to the next."""

    def __init__(self, temporary: str) -> None:
        """`temporary` is the workspace's folder for temporary files, as commands see it."""
        self._temporary = temporary
        self._seed: int | None = None
        self._starts: list[_Run] = []

    def check(self, builds: Builds, job: Fields) -> Fields:
        """Returns the fields of an `Outcome`, which has a failure if the candidate's run fails."""
        [seed] = job["seeds"]
        try:
            builds.prepare(seed, is_asked_for=False)
            build = builds.build(Change(job["files"], only="command"), seed)
            return {"outputs": self._report(builds, build, job)}
        except ProgramFailure as failure:
            return {"observations": failure_of(failure, seed)}

    def _report(self, builds: Builds, build: Manifest, job: Fields) -> Fields:
        [seed] = job["seeds"]
        if seed != self._seed:
            self._seed = seed
            self._starts = []
        if not self._starts:
            self._run_start(builds, seed)
            self._run_start(builds, seed, is_paused=True)
        if len(self._starts) < 2:
            return {"not_checked": "the start failed when its output was to be compared"}
        ours = self._run(builds, build, seed).outputs
        report = self._compare(ours, job)
        if report["difference"]:  # What looked fixed may vary rarely, or with the time of day.
            for _ in range(max(_RUNS_BEFORE_REFUSING - len(self._starts), 1)):
                self._run_start(builds, seed)
            report = self._compare(ours, job)
        return report

    def _run_start(self, builds: Builds, seed: int, *, is_paused: bool = False) -> None:
        paused_share = 0.0
        if is_paused:
            is_short = builds.stages.start["command"].seconds < _SHORT_SECONDS
            paused_share = _PAUSED_SHARE_IF_SHORT if is_short else _PAUSED_SHARE
        try:
            run = self._run(builds, builds.build(Change({}), seed), seed, paused_share)
        except ProgramFailure:
            if is_paused:  # It may keep a deadline of its own.
                self._run_start(builds, seed)
            return
        self._starts = [*self._starts[: _MAX_RUNS_KEPT - 1], run]

    def _run(self, builds: Builds, build: Manifest, seed: int, paused_share: float = 0.0) -> _Run:
        builds.workspace.restore(build)
        files = [
            f"{number}>{shlex.quote(self._temporary)}/rsi-{n}" for n, number in _STREAMS.items()
        ]
        # With one seed for hashes, Python prints a set of words in the same order each time.
        preamble = f"exec {' '.join(files)}; export PYTHONHASHSEED=0"
        seconds, memory_mb = builds.stages.limits("command")
        limits = Limits(seconds / (1 - paused_share), memory_mb)
        command = f"{preamble}\n{builds.commands['command']}"
        run, _ = builds.run_freely(command, seed, limits, paused_share)
        outputs = {name: _read(builds.workspace.root / "tmp" / f"rsi-{name}") for name in _STREAMS}
        printed = b"".join(outputs.values()).decode(errors="replace")
        builds.stages.judge("command", run._replace(output=printed), counts_tests=False)
        return _Run(_users_own(builds, outputs, _written_files(builds)), run.seconds)

    def _compare(self, ours: Outputs, job: Fields) -> Fields:
        starts = [each.outputs for each in self._starts]
        longest = max(each.seconds for each in self._starts)
        tolerance = _DEFAULT_TOLERANCE if job["tolerance"] is None else job["tolerance"]
        rules = Rules(tolerance, frozenset(job["measured"]), longest)
        steady = [name for name in starts[0] if all(name in each for each in starts)]
        results = {}
        for name in steady:
            if name in ours:
                contents = [_without_line_numbers(each[name], job) for each in (*starts, ours)]
                results[name] = compare_content(contents[:-1], contents[-1], rules)
            else:
                results[name] = Result("is no longer written", 1, 0)
        # Otherwise the start's own file names vary from run to run.
        if all(len(each) == len(steady) for each in starts):
            for name in ours.keys() - results.keys():
                results[name] = Result("is written, which the start does not do", 0, 0)
        differences = (f"{n} {each.difference}" for n, each in results.items() if each.difference)
        return {
            "difference": next(differences, ""),
            "compared": [name for name, each in results.items() if each.compared],
            "masked": sum(each.masked for each in results.values()),
        }


def _read(path: Path) -> bytes:
    """Reads a file that a command could have swapped for a link or a pipe."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b""
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        return b""
    with os.fdopen(descriptor, "rb") as file:
        return read_bounded(file, _MAX_BYTES)


def _written_files(builds: Builds) -> Outputs:
    """Reads the files that the command wrote, but for what a compiler makes of the changed code."""
    paths = [path for path in builds.workspace.written_files() if not _BUILT.search(path)]
    paths = paths[:_MAX_FILES]
    files = {}
    for path in paths:
        content = builds.workspace.read_written(path, _MAX_BYTES // len(paths))
        if not content.startswith(b"\x7fELF"):
            files[f"the file {path}"] = content
    return files


def _users_own(builds: Builds, streams: Outputs, files: Outputs) -> Outputs:
    """Leaves out what a benchmark harness prints and writes, which changes with the speed."""
    harnesses = registry.suspected(
        builds.commands["command"], builds.stages.start["command"].output
    )
    if not harnesses:
        return streams | files
    own = {}
    for name, content in (streams | files).items():
        text = content.decode(errors="backslashreplace")
        if registry.is_result_file(harnesses, text):
            continue
        # A file of data is compared as it is, with its blank and repeated lines.
        is_log = name in streams or registry.shown_by(text)
        own[name] = registry.users_text(harnesses, as_shown(text)).encode() if is_log else content
    return own


def _without_line_numbers(content: bytes, job: Fields) -> bytes:
    """Masks places in the changed files, as warnings and logs give them, since lines have moved."""
    names = [re.escape(os.fsencode(path.rpartition("/")[2])) for path in job["files"]]
    if not names:
        return content
    return re.sub(rb'(%b)(:|", line )\d+' % b"|".join(names), rb"\1\2N", content)
