"""Sets up `calls/reseeding.py` for the measured commands, and reads the seeds that it notes."""

import stat
from typing import Any

from rsi_sandbox.worker.commands.python_startup import sitecustomize, with_startup
from rsi_sandbox.worker.commands.workspace import Workspace

FOLDER = "tmp/rsi-seeds"
_MAX_SEEDS = 32
_MAX_BYTES = 4096


def install(
    workspace: Workspace, commands: dict[str, Any], source: str, temporary: str
) -> dict[str, Any]:
    """Returns the commands with the measured ones reseeded. Tests keep the seeds that they set."""
    file = workspace.new_file(sitecustomize(source).encode(), stat.S_IFREG | 0o644)
    workspace.base |= workspace.with_folders({f"{FOLDER}/sitecustomize.py": file})
    folder = temporary + FOLDER.removeprefix("tmp")
    stages = [stage for stage in ("command", "holdout") if commands[stage]]
    return commands | {stage: with_startup(commands[stage], folder) for stage in stages}


def noted_seeds(workspace: Workspace) -> list[int]:
    """Returns the first seeds that the last command set."""
    words = workspace.read_if_file(f"{FOLDER}/seeds", _MAX_BYTES).split()
    seeds = dict.fromkeys(int(word) for word in words if word.isdigit() and len(word) < 19)
    return list(seeds)[:_MAX_SEEDS]
