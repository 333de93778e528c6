"""Runs the worker of one workspace: a trusted process that answers the host, a line of JSON each.

It is the first process of its container, where there is one, so no command can signal it.
"""

import functools
import gc
import json
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rsi_sandbox.worker.commands import evaluator, reseeding, trials
from rsi_sandbox.worker.commands.builds import Builds
from rsi_sandbox.worker.commands.ordering import OrderOfTests
from rsi_sandbox.worker.commands.scores import Scorer
from rsi_sandbox.worker.commands.scripts import Scripts
from rsi_sandbox.worker.commands.shell import Shell
from rsi_sandbox.worker.commands.style import StyleChecker
from rsi_sandbox.worker.commands.workspace import Workspace, without_paths
from rsi_sandbox.worker.common.errors import TaskError
from rsi_sandbox.worker.common.observations import Fields
from rsi_sandbox.worker.comparing.checker import CallsChecker
from rsi_sandbox.worker.comparing.sides import Tools
from rsi_sandbox.worker.isolation import landlock, linux
from rsi_sandbox.worker.outputs.checker import OutputsChecker
from rsi_sandbox.worker.profiling.profiler import Profiler
from rsi_sandbox.worker.tracing.checker import trace_command

_SHARED_MEMORY = Path("/dev/shm")


def main(settings: dict[str, Any]) -> None:
    """`settings` has the fields of `repository.layout.WorkerPaths`, and the user's `commands`."""
    gc.enable()
    linux.hide_memory()
    folder = Path(settings["folder"])
    is_mounted = settings["is_mounted"]
    workspace = Workspace(folder, folder / "snapshot.zip", settings["mount_points"])
    rules = _landlock_rules(workspace.root, settings["readable"])
    inherited = dict(os.environ) if settings["inherits_variables"] else {}
    shell = Shell(settings["tree"], inherited | settings["variables"], rules)
    shared = _SHARED_MEMORY if is_mounted else None
    temporary = "/tmp" if is_mounted else str(workspace.root / "tmp")
    tools = Tools(settings["call_sources"], settings["tree"], temporary)
    commands = settings["commands"]
    commands = reseeding.install(workspace, commands, tools.sources["reseeding.py"], temporary)
    workspace.base = without_paths(workspace.base, commands["caches"])
    scripts = Scripts(workspace, settings["script_sources"], temporary)
    builds = Builds(commands, workspace, shell, shared, OrderOfTests(scripts, settings["tree"]))
    # Each does one kind of job, and returns the fields of an `Outcome`.
    handlers: dict[str, Callable[[Builds, Fields], Fields]] = {
        "ChangeJob": functools.partial(evaluator.evaluate, Scorer(builds, temporary)),
        "CallsJob": CallsChecker(tools).check,
        "OutputsJob": OutputsChecker(temporary).check,
        "TraceJob": functools.partial(trace_command, tools),
        "ProfileJob": Profiler(scripts, settings["tree"], settings["py_spy"]).profile,
        "TrialJob": functools.partial(trials.try_command, temporary),
        "StyleJob": StyleChecker(scripts).check,
    }
    _reply({"python": platform.python_version(), "landlock": landlock.VERSION})
    for line in sys.stdin.buffer:
        job = json.loads(line)
        try:
            _reply({"outcome": handlers[job["type"]](builds, job)})
        except TaskError as error:
            _reply({"error": str(error)})
        except OSError as error:  # The workspace is in no known state, so this worker ends.
            sys.exit(f"its workspace failed: {error.strerror}")


def _landlock_rules(work: Path, readable: list[str] | None) -> int | None:
    """Lets commands write to their workspace and to devices, and never see the saved builds."""
    everything = [path for path in Path("/").iterdir() if not work.is_relative_to(path)]
    devices = [p for p in Path("/dev").iterdir() if p.is_char_device() and not p.is_symlink()]
    devices += [_SHARED_MEMORY, *map(Path, ("/dev/pts", "/dev/dri", "/dev/nvidia-caps"))]
    # CUDA names its threads through /proc. Landlock still keeps other processes' memory closed.
    writable = [*work.iterdir(), *devices, Path("/proc")]
    paths = everything if readable is None else map(Path, readable)
    return landlock.create_ruleset(paths, writable, allows_tcp=True)


def _reply(message: object) -> None:
    sys.stdout.write(f"reply {json.dumps(message)}\n")
    sys.stdout.flush()
