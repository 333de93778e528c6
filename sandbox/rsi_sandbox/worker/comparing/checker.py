"""Does a `CallsJob`: builds both versions, records the start once, and compares the two."""

import base64
import stat
import time

from rsi_sandbox.worker.commands.builds import Builds, Change, Files
from rsi_sandbox.worker.commands.workspace import TREE, Manifest
from rsi_sandbox.worker.common.errors import MALFORMED, ProgramFailure
from rsi_sandbox.worker.common.observations import Fields, failure_of
from rsi_sandbox.worker.comparing import lines
from rsi_sandbox.worker.comparing.comparison import Comparison
from rsi_sandbox.worker.comparing.recording import Recording, record
from rsi_sandbox.worker.comparing.replays import HASH_SEED, Replays
from rsi_sandbox.worker.comparing.sides import Side, Tools

_STAGES: list[str] = ["command", "check"]
_NO_PYTHON = "no editable file is Python"
_NO_CALLS = "neither the command nor the check was seen to call editable Python code"
_EXTENSION_SUFFIXES = (".so", ".pyd")


class CallsChecker:
    """Keeps the start's recording from one candidate to the next."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._editable: list[str] = []
        self._recording: Recording | None = None

    def check(self, builds: Builds, job: Fields) -> Fields:
        """Returns the fields of an `Outcome`, which has a failure if the candidate has no build."""
        seed = job["seed"]
        try:
            builds.prepare(seed, is_asked_for=False)
            began = time.monotonic()
            build = builds.build(Change(job["files"], job["clean"], only="command"), seed)
        except ProgramFailure as failure:
            return {"observations": failure_of(failure, seed)}
        try:
            report = self._report(builds, build, job)
        except MALFORMED as error:
            report = {"not_checked": f"what was recorded cannot be read ({type(error).__name__})"}
        return {"calls": report, "seconds": time.monotonic() - began}

    def _report(self, builds: Builds, build: Manifest, job: Fields) -> Fields:
        began = time.monotonic()
        editable = sorted(job["editable"])
        has_extension = any(path.endswith(_EXTENSION_SUFFIXES) for path in build)
        if not has_extension and not any(path.endswith(".py") for path in editable):
            return {"not_checked": _NO_PYTHON}
        if job["known_only"] and not job["known"]:
            return {}
        start, candidate = self._sides(builds, build, job)
        runs = builds.stages.start
        stage_seconds = {each: runs[each].seconds for each in _STAGES if each in runs}
        if self._recording is None or editable != self._editable:
            self._recording = record(start, stage_seconds, job["seed"], HASH_SEED)
            self._editable = editable
        recording = self._recording
        if not recording.cases and not any(recording.unrecordable.values()):
            return {"not_checked": _NO_CALLS}
        replays = Replays(start, candidate, recording, began, sum(stage_seconds.values()))
        return Comparison(replays, job).report()

    def _sides(self, builds: Builds, build: Manifest, job: Fields) -> tuple[Side, Side]:
        start_build = builds.build(Change({}), job["seed"])
        removed, added = _changes(builds, start_build, job["files"])
        shared = {"seed": job["seed"], "call_seed": job["seed"], "editable": job["editable"]}
        start = Side(builds, self._tools, start_build, shared | {"changes": removed})
        new_files = [path for path in added if TREE + path not in start_build]
        shared |= {"changes": added, "editable": [*job["editable"], *new_files]}
        return start, Side(builds, self._tools, build, shared, start)


def _changes(builds: Builds, start: Manifest, files: Files) -> tuple[lines.Changes, lines.Changes]:
    """Returns the lines of Python that the change removes, and those that it adds."""
    builds.workspace.restore(start)
    removed = {}
    added = {}
    for path, file in files.items():
        if not path.endswith(".py"):
            continue
        entry = start.get(TREE + path)
        old = b""
        if entry and stat.S_ISREG(entry.mode):
            old = (builds.workspace.root / TREE / path).read_bytes()
        new = base64.b64decode(file["content"]) if file else b""
        removed[path] = lines.own_lines(old, new)
        added[path] = lines.own_lines(new, old)
    return removed, added
