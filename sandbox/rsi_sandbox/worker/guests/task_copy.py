"""Gives one evaluation its own copy of another tool's task, in which its scorer may write."""

import os
import sys
from pathlib import Path

from rsi_sandbox.worker.common.settings import PARENT_FOLDER

# The worker adds these folders to the task's files.
SHIMS = ".shims"
COMMANDS = ".bin"


def enter_copy(task: Path, name: str) -> Path:
    """Copies the task into a folder called `name`, and makes that the working directory."""
    above = Path.cwd() / "tasks"
    if (task / PARENT_FOLDER).exists():
        copy_folder(task / PARENT_FOLDER, above)
    copy = above / name
    copy_folder(task, copy)
    os.chdir(copy)
    sys.path[:0] = [str(copy), str(task / SHIMS)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    own_python = [str(Path(sys.executable).parent), str(task / COMMANDS)]
    os.environ["PATH"] = os.pathsep.join([*own_python, os.environ.get("PATH", "")])
    return copy


def copy_folder(source: Path, target: Path) -> None:
    """Copies all but hidden files. A link, which leads to large data, stays a link."""
    target.mkdir(parents=True, exist_ok=True)
    for entry in os.scandir(source):
        place = target / entry.name
        if entry.name.startswith(".") or (entry.is_symlink() and place.is_symlink()):
            continue
        if entry.is_dir(follow_symlinks=False):
            copy_folder(Path(entry.path), place)
        elif entry.is_symlink():
            place.symlink_to(Path(entry.path).readlink())
        else:
            # The mode is given on creation, since a confined guest may not be able to change it.
            mode = entry.stat().st_mode & 0o777
            with os.fdopen(os.open(place, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                file.write(Path(entry.path).read_bytes())
