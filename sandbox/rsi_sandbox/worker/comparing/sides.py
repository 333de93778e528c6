"""Runs `rsi_sandbox.calls` on one version of the repository, and reads what it writes."""

import contextlib
import json
import os
import re
import shlex
import stat
from collections.abc import Iterator
from typing import Any, NamedTuple

from rsi_sandbox.worker.commands.builds import Builds
from rsi_sandbox.worker.commands.python_startup import sitecustomize, with_startup
from rsi_sandbox.worker.commands.shell import Limits
from rsi_sandbox.worker.commands.workspace import Manifest

Message = dict[str, Any]

_FOLDER = "rsi-calls"
_MAX_OUTPUT_BYTES = 100 << 20
_SPARE_MB = 2048
_SITECUSTOMIZE = """\
import os, sys
if sys.version_info >= (3, 9):
    from _rsi_calls.startup import start
    start(os.path.dirname(__file__))
"""
_REPLAY = """\
import os
from _rsi_calls.replaying.main import main
main(os.path.dirname(__file__))
"""
# A script or a makefile may set PYTHONPATH anew. These stand-ins for Python put ours back.
_SHELL_SETUP = """\
for rsi_name in python python3 pytest; do
  if rsi_real=$(command -v $rsi_name); then
    printf '#!/bin/sh\\nPYTHONPATH="%s${{PYTHONPATH:+:$PYTHONPATH}}" exec "%s" "$@"\\n' \\
      {folder} "$rsi_real" > {folder}/bin/$rsi_name
  else rm {folder}/bin/$rsi_name
  fi
done
export PATH={folder}/bin:"$PATH" PYTHONHASHSEED={hash_seed}
"""
_VARIABLE_NAME = re.compile(r"[A-Za-z]\w*")


class Tools(NamedTuple):
    """Holds the source of `rsi_sandbox.calls` by path, and two folders as commands see them."""

    sources: dict[str, str]
    tree: str
    temporary: str


class Side:
    """Is the start or the candidate. `shared` has the fields that every request has."""

    def __init__(
        self,
        builds: Builds,
        tools: Tools,
        build: Manifest,
        shared: Message,
        start: "Side | None" = None,
    ) -> None:
        """The candidate is given the `start`, whose runs have compiled the tools for both."""
        self.has_finished = True  # Whether the last run ended well, and within its limits.
        self._builds = builds
        self._tools = tools
        self._build = build
        self._shared = {**shared, "root": tools.tree}
        self._is_start = start is None
        self._compiled: Manifest = start._compiled if start else {}
        self._folder = f"{tools.temporary}/{_FOLDER}"

    def run_stage(
        self, stage: str, request: Message, seconds: float, hash_seed: int, paused_share: float = 0
    ) -> list[Message]:
        """Runs the command or the check, with a listener in each Python process."""
        folder = shlex.quote(self._folder)
        setup = _SHELL_SETUP.format(folder=folder, hash_seed=hash_seed)
        command = with_startup(self._builds.commands[stage], self._folder)
        return self._run(setup + command, request, seconds, paused_share)

    def replay(self, request: Message, seconds: float, hash_seed: int) -> list[Message]:
        """Runs `calls.replaying.main`, under the Python and the variables that were recorded."""
        context = request["context"]
        variables = {**context["variables"], "PYTHONHASHSEED": str(hash_seed)}
        paths = variables.get("PYTHONPATH", "").split(":")
        variables["PYTHONPATH"] = ":".join(path for path in paths if path != self._folder)
        settings = [f"{k}={v}" for k, v in variables.items() if _VARIABLE_NAME.fullmatch(k)]
        words = ["env", *settings, context["python"], f"{self._folder}/replay.py"]
        return self._run(shlex.join(words), request, seconds)

    def _run(
        self, command: str, request: Message, seconds: float, paused_share: float = 0
    ) -> list[Message]:
        builds = self._builds
        request = self._shared | request
        builds.workspace.restore(self._build | self._compiled)
        folder = self._write_tools(request)
        memory_mb = max(builds.stages.limits(stage).memory_mb for stage in builds.stages.start)
        try:
            limits = Limits(seconds, memory_mb + _SPARE_MB)
            run, _ = builds.run_freely(command, request["seed"], limits, paused_share)
            self.has_finished = not (run.exceeded or run.status)
            if self._is_start:
                self._compiled.update(builds.workspace.save(_is_tool))
            return list(_read_output(folder))
        finally:
            os.close(folder)

    def _write_tools(self, request: Message) -> int:
        """Returns the open folder, which a command then cannot swap for a link."""
        folder = self._builds.workspace.root / "tmp" / _FOLDER
        if any(path.startswith(f"tmp/{_FOLDER}") for path in self._build):
            raise ValueError(f"the setup has made {_FOLDER}")
        files = {"sitecustomize.py": sitecustomize(_SITECUSTOMIZE), "replay.py": _REPLAY}
        files["request.json"] = json.dumps(request)
        if not self._compiled:
            files |= {f"_rsi_calls/{path}": text for path, text in self._tools.sources.items()}
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
        (folder / "bin").mkdir()
        for name in ("python", "python3", "pytest"):
            (folder / "bin" / name).touch(0o755)
        return os.open(folder, os.O_RDONLY)


def _is_tool(path: str) -> bool:
    return path.startswith(f"tmp/{_FOLDER}/_rsi_calls/")


def _read_output(folder: int) -> Iterator[Message]:
    try:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open("output.jsonl", flags, dir_fd=folder)
    except OSError:
        return
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        return
    with os.fdopen(descriptor, "rb") as file:
        lines = file.read(_MAX_OUTPUT_BYTES).splitlines()
    for line in lines:
        with contextlib.suppress(
            ValueError, RecursionError
        ):  # A killed process leaves half a line.
            message = json.loads(line)
            if isinstance(message, dict):
                yield message
