"""From the TASK that a user types to a task, its files and its own default settings."""

import dataclasses
import importlib.machinery
import os
import sys
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.programs.parsing import MAX_PROGRAM_BYTES
from rsi_engine.tasks import builtin, external, function
from rsi_engine.tasks.base import POLICY_DEFAULTS, LoadedTask, TaskSpec
from rsi_engine.tasks.files import cleaned, read_files
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import read_text


def load_task(
    typed: str,
    *,
    program: Path | None = None,
    data: Path | None = None,
    config: Path | None = None,
    env_args: dict[str, Any],
) -> LoadedTask:
    """`config` is another tool's settings file. A task takes its arguments out of `env_args`."""
    path = Path(typed).expanduser()
    is_folder = bool(typed) and os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on long names)
    # A folder that only shares a built-in task's name, such as an earlier --out, does not hide it.
    if is_folder and not (builtin.find(typed) and not any(path.glob("evaluat*.py"))):
        loaded = _folder(path, config)
    elif name := builtin.find(typed):
        loaded = builtin.load(name, data, env_args)
        data = None if name == "bitcoin" else data
    elif os.path.isfile(path):  # noqa: PTH113
        raise UsageError(f"{typed} is a file. TASK is a Gymnasium id or a task's folder.")
    elif os.sep in typed and (typed.startswith((".", os.sep, "~")) or path.parent.is_dir()):
        raise UsageError(f"There is no folder {typed}.")
    else:
        loaded = _environment(typed)
    if config and not loaded.task.is_foreign:
        raise UsageError(f"{config} is another tool's config, so it needs that tool's task folder.")
    if data:
        raise UsageError("Only bitcoin takes --data. Put a task's own data in its folder.")
    if program is None:
        return loaded
    source = read_text(program, MAX_PROGRAM_BYTES)
    task = msgspec.structs.replace(loaded.task, program=source, has_outside_code=True)
    return dataclasses.replace(loaded, task=task)


def _folder(folder: Path, config: Path | None) -> LoadedTask:
    if (folder / "task.toml").exists() or (folder / "program.py").exists():
        return function.load(folder)
    if (folder / "evaluator.py").exists() or any(folder.glob("initial_program.*")):
        return external.load_openevolve(folder, config)
    if any(folder.glob("initial.*")):
        return external.load_shinka(folder, config)
    raise UsageError(
        f"{folder} is not a task: it has no task.toml, initial_program.* (OpenEvolve) or "
        "initial.* (ShinkaEvolve). `rsi-tui init DIR` makes one."
    )


def _environment(env_id: str) -> LoadedTask:
    module, colon, _ = env_id.partition(":")
    if not colon and (close := builtin.close_to(env_id)):
        raise UsageError(f"There is no task named {env_id!r}. Did you mean {close}?")
    files = _own_module(module.partition(".")[0]) if colon else {}
    task = TaskSpec(name=env_id, kind="policy", env_id=env_id, has_outside_code=bool(colon))
    return LoadedTask(task, files, POLICY_DEFAULTS)


def _own_module(name: str) -> dict[str, bytes]:
    """The source of an environment that is not installed, since the sandbox cannot see it."""
    folders = [str(Path.cwd()), *(p for p in sys.path if not p.endswith("-packages"))]
    found = importlib.machinery.PathFinder.find_spec(name, folders)
    if found is None or name == "rsi_sandbox":
        return {}
    if found.submodule_search_locations:
        package = Path(next(iter(found.submodule_search_locations)))
        return {f"{name}/{path}": data for path, data in read_files(package).items()}
    beside = (
        path for path in Path(str(found.origin)).parent.glob("*.py") if path.stem.isidentifier()
    )
    return {path.name: cleaned(path) for path in beside}
