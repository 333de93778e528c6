"""Does a `StyleJob`: runs a project's formatters and linters on the files that a change touches."""

import re
import shlex
from collections import Counter
from typing import NamedTuple

from rsi_sandbox.worker.commands.builds import Builds
from rsi_sandbox.worker.commands.scripts import Scripts
from rsi_sandbox.worker.commands.shell import Finished, Limits
from rsi_sandbox.worker.commands.workspace import TREE, Manifest
from rsi_sandbox.worker.common.observations import Fields

_FOLDER = "rsi-style"
_LIMITS = Limits(600, float("inf"))
_OWN_ENVIRONMENTS = 'export PATH=".venv/bin:venv/bin:node_modules/.bin:$PATH"; '
_COMPLAINT = re.compile(
    r"(?m)^(?:vet: )?(?:\./)?(?P<path>[^\s:][^:\n]*):\d+:(?:\d+:)? +(?P<text>.+)"
)
_MAX_FILE_BYTES = 2 << 20
_MAX_COMPLAINTS = 20


class _Formatted(NamedTuple):
    before: bytes
    after: bytes | None  # It is None if the formatter failed.


class StyleChecker:
    """Compares what each tool says of the changed files with what it says of the start's."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    def check(self, builds: Builds, job: Fields) -> Fields:
        """Returns the fields of an `Outcome`."""
        builds.prepare(job["seeds"][0], is_asked_for=False)
        start = builds.unbuilt({})
        build = builds.unbuilt(job["files"])
        report: Fields = {"used": [], "missing": [], "complaints": [], "formatted": {}}
        for tool in job["tools"]:
            is_there = self._run(builds, start, tool["probe"]).status == 0
            report["used" if is_there else "missing"].append(tool["name"])
            if not is_there:
                continue
            if tool["formats"]:
                report["formatted"] |= self._formatted(builds, start, build, tool)
            else:
                report["complaints"] += self._new_complaints(builds, start, build, tool)
        del report["complaints"][_MAX_COMPLAINTS:]
        return {"style": report}

    def _formatted(
        self, builds: Builds, start: Manifest, build: Manifest, tool: Fields
    ) -> dict[str, str]:
        """Formats each file, unless the start's shows that the project does not use the tool."""
        texts = {}
        for path in tool["paths"]:
            new = self._format(builds, build, tool, path)
            if not new.after or new.after == new.before:
                continue
            old = self._format(builds, start, tool, path) if TREE + path in start else None
            if old is None or old.after == old.before:
                texts[path] = new.after.decode(errors="replace")
        return texts

    def _format(self, builds: Builds, build: Manifest, tool: Fields, path: str) -> _Formatted:
        result = f"{self._scripts.path_of(_FOLDER)}/formatted"
        run = self._run(builds, build, f'{tool["command"]} < "$1" > "$2"', path, result)
        before = builds.workspace.read_if_file(TREE + path, _MAX_FILE_BYTES)
        after = builds.workspace.read_if_file(f"tmp/{_FOLDER}/formatted", _MAX_FILE_BYTES)
        return _Formatted(before, None if run.status else after)

    def _new_complaints(
        self, builds: Builds, start: Manifest, build: Manifest, tool: Fields
    ) -> list[str]:
        new = self._complaints(builds, build, tool)
        old = Counter(map(_kind, self._complaints(builds, start, tool) if new else ()))
        excess = Counter(map(_kind, new)) - old
        return [found[0][:300] for found in new if _kind(found) in excess]

    def _complaints(self, builds: Builds, build: Manifest, tool: Fields) -> list[re.Match[str]]:
        paths = [path for path in tool["paths"] if TREE + path in build]
        if not paths:
            return []
        run = self._run(builds, build, tool["command"], *(f"./{path}" for path in paths))
        return [found for found in _COMPLAINT.finditer(run.output) if found["path"] in paths]

    def _run(self, builds: Builds, build: Manifest, command: str, *arguments: str) -> Finished:
        builds.workspace.restore(build | self._scripts.manifest(_FOLDER, {}))
        setting = shlex.join(["set", "--", *arguments])
        return builds.run_freely(f"{_OWN_ENVIRONMENTS}{setting}; {command}", 0, _LIMITS)[0]


def _kind(complaint: re.Match[str]) -> tuple[str, str]:
    """Leaves out where in its file a complaint is, and counts such as a line's length."""
    return complaint["path"], re.sub(r"\b\d+\b", "", complaint["text"])
