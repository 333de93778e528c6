"""Starts recording or tracing in a Python process. The worker's `sitecustomize` calls this."""

from __future__ import annotations

import contextlib
import importlib
import json
import sys
from pathlib import Path
from typing import Any

from .common.process import append_line, seed_everything
from .common.repository import Repository


def start(folder: str) -> None:
    """Runs any other `sitecustomize`, and then does what `request.json` asks."""
    _run_other_sitecustomize(folder)
    request = json.loads(Path(folder, "request.json").read_bytes())
    output = str(Path(folder, "output.jsonl"))
    repository = Repository(request["root"], request["editable"])
    if request["task"] == "trace":
        _trace(repository, request, output)
    else:
        _record(repository, request, output)


def _trace(repository: Repository, request: dict[str, Any], output: str) -> None:
    from .tracing.printing import Printing
    from .tracing.returns import Returns
    from .tracing.usage import Usage

    Usage(repository, output).install()
    returns = Returns(repository, output)
    if request["metric"]:
        Printing(request["metric"], returns, output).install()
    if request["follows_calls"]:
        returns.install()


def _record(repository: Repository, request: dict[str, Any], output: str) -> None:
    from .recording.recorder import Recorder
    from .recording.wrapping import Wrappers

    wrappers = Wrappers(repository)
    if request["task"] == "record":
        wrappers.listener = Recorder(repository, wrappers.names, output)
    else:
        from .observing.probes import Probes
        from .recording.watcher import Watcher

        probes = Probes(repository, request["changes"])
        probes.install()
        append_line(output, {"probes": probes.all})
        wrappers.listener = Watcher(repository, probes, request["names"], output)
    seed_everything(request["seed"])
    wrappers.install(request["seed"])


def _run_other_sitecustomize(folder: str) -> None:
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop("sitecustomize")
    with contextlib.suppress(Exception):  # As in Python's own start-up, a broken one stops nothing.
        importlib.import_module("sitecustomize")
    sys.modules["sitecustomize"] = ours
