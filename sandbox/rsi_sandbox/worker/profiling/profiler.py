"""Does a `ProfileJob`: runs the command under a sampler until there are enough samples."""

import shlex
import sys
import time
from collections.abc import Callable

from rsi_sandbox.worker.commands.builds import Builds, Change
from rsi_sandbox.worker.commands.python_startup import sitecustomize, with_startup
from rsi_sandbox.worker.commands.scripts import Scripts
from rsi_sandbox.worker.commands.workspace import TREE
from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.common.observations import Fields, failure_of
from rsi_sandbox.worker.profiling.stacks import Counts, read_stacks

_FOLDER = "rsi-profile"
_LOWEST_RATE = 20
_HIGHEST_RATE = 400
_SAMPLES_WANTED = 1500
_FEWEST_SAMPLES = 30  # py-spy misses the first moments of a process, and so most of a brief one.
_MAX_RUNS = 8
_MAX_SECONDS_OF_REPEATS = 4.0
_SLOWDOWN = 10
_SPARE_SECONDS = 60
_MAX_STACKS = 3000

_Run = Callable[[str, dict[str, str]], Counts]
"""Runs a command that samples, with some files of ours beside it, and returns its samples."""


class Profiler:
    """Samples Python with py-spy, if there is one, and compiled code with a script of ours."""

    def __init__(self, scripts: Scripts, tree: str, py_spy: str | None) -> None:
        self._scripts = scripts
        self._tree = tree
        self._py_spy = py_spy
        self._folder = scripts.path_of(_FOLDER)

    def profile(self, builds: Builds, job: Fields) -> Fields:
        """Returns the fields of an `Outcome`, which has a failure if the version has no build."""
        seed = job["seeds"][0]
        try:
            builds.prepare(seed, is_asked_for=False)
            build = builds.build(Change(job["files"], only="command"), seed)
        except ProgramFailure as failure:
            return {"observations": failure_of(failure, seed)}
        command = job["command"] or builds.commands["command"]
        builds = builds.with_command(
            "command", command, _SLOWDOWN * job["seconds"] + _SPARE_SECONDS
        )
        # A long command needs fewer samples a second.
        rate = min(
            max(round(_SAMPLES_WANTED / max(job["seconds"], 1)), _LOWEST_RATE), _HIGHEST_RATE
        )
        has_start_up = job["is_wall_time"] or job["language"] != "python"

        def run(command: str, files: dict[str, str]) -> Counts:
            builds.workspace.restore(build | self._scripts.manifest(_FOLDER, files))
            builds.run_freely(command, seed, builds.stages.limits("command"))
            text = self._scripts.read(_FOLDER, "stacks")
            return read_stacks(
                text, self._tree, lambda path: TREE + path in build, has_start_up=has_start_up
            )

        if job["language"] == "python":
            counts = self._sample_python(builds, run, rate)
        else:
            counts = self._sample_native(builds, run)
        total = counts.total()
        most_common = counts.most_common(_MAX_STACKS)
        return {"stacks": [{"share": n / total, "frames": frames} for frames, n in most_common]}

    def _sample_python(self, builds: Builds, run: _Run, rate: int) -> Counts:
        command = builds.commands["command"]
        if self._py_spy:
            spy = [self._py_spy, "record", "--subprocesses", "--full-filenames", "--format=raw"]
            spy.append("--nonblocking")  # Pausing a deep recursion makes it several times slower.
            spy += [f"--rate={rate}", f"--output={self._folder}/stacks", "--"]
            spying = shlex.join([*spy, *builds.shell_words(command)])
            counts = _repeated(lambda: run(spying, {}))
            if counts.total() >= _FEWEST_SAMPLES:
                return counts
        files = {"sitecustomize.py": sitecustomize(self._scripts.source("sample_python"))}
        return run(with_startup(command, self._folder), files)

    def _sample_native(self, builds: Builds, run: _Run) -> Counts:
        files = {"sample.py": self._scripts.source("sample_native")}
        words = [sys.executable, "-I", "-S", f"{self._folder}/sample.py", f"{self._folder}/stacks"]
        words += [self._tree, self._scripts.temporary]
        words += builds.shell_words(builds.commands["command"])
        return _repeated(lambda: run(shlex.join(words), files))


def _repeated(run: Callable[[], Counts]) -> Counts:
    deadline = time.monotonic() + _MAX_SECONDS_OF_REPEATS
    counts = run()
    for _ in range(_MAX_RUNS - 1):
        if not _FEWEST_SAMPLES <= counts.total() < _SAMPLES_WANTED or time.monotonic() > deadline:
            break
        counts += run()
    return counts
