"""Finds and loads the task that a user typed: a folder, a built-in name or an environment."""

import os
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.config.task import TaskSpec
from rsi_engine.tasks import builtin
from rsi_engine.tasks.base import LoadedTask, Task
from rsi_engine.tasks.environment_names import find_environment_file
from rsi_engine.tasks.files import read_program
from rsi_engine.tasks.policy import PolicyTask
from rsi_engine.tasks.registry import TASK_KINDS, task_of
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import user_path


def load_task(
    typed: str, program: Path | None, data: Path | None, config: Path | None, args: dict[str, Any]
) -> LoadedTask:
    """Loads a task. A built-in task removes from `args`, the `--env-arg` values, those it uses."""
    path = user_path(typed)
    builtin_name = builtin.find(typed)
    is_folder = bool(typed) and os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on long names)
    if is_folder and builtin_name:
        # A folder that only shares the name, such as an earlier --out, does not hide the task.
        is_folder = any(path.glob("evaluat*.py"))
    if is_folder:
        loaded = _kind_of(path).load(str(path), config)
    elif builtin_name:
        loaded = builtin.load(builtin_name, data, args)
    else:
        loaded = _load_environment(typed, path, args)

    is_external = task_of(loaded.task).is_external
    if config and not is_external:
        raise UsageError(f"{config} is another tool's config, so it needs that tool's task folder.")
    takes_data = builtin_name == "bitcoin" and not is_folder
    if data and not takes_data:
        raise UsageError("Only bitcoin takes --data. Put a task's own data in its folder.")
    lacks_start = is_external and loaded.task.program is None
    if program:
        return loaded._replace(task=_with_program(loaded.task, program, sets_suffix=lacks_start))
    if lacks_start:
        raise UsageError(f"{typed} has no initial_program.*. Give one with --program.")
    return loaded


def _load_environment(typed: str, path: Path, args: dict[str, Any]) -> LoadedTask:
    file = find_environment_file(typed)
    if file:
        return PolicyTask.of_file(typed, file, args)
    _check_gymnasium_id(typed, path)
    return PolicyTask.of_id(typed, args)


def _check_gymnasium_id(typed: str, path: Path) -> None:
    """Raises `UsageError` if the user probably meant a folder or a built-in task."""
    if os.path.isfile(path):  # noqa: PTH113
        expected = "TASK is a Gymnasium id, an environment's file or a task's folder."
        raise UsageError(f"{typed} is a file that holds no environment. {expected}")
    if os.sep in typed and (typed.startswith((".", os.sep, "~")) or path.parent.is_dir()):
        raise UsageError(f"There is no folder {typed}.")
    if ":" not in typed:
        close = builtin.close_to(typed)
        if close:
            raise UsageError(f"There is no task named {typed!r}. Did you mean {close}?")


def _with_program(task: TaskSpec, program: Path, *, sets_suffix: bool) -> TaskSpec:
    """Returns the task with the user's `--program` as its start."""
    source = read_program(program)
    suffix = task.suffix
    if sets_suffix and program.suffix:
        suffix = program.suffix
    return msgspec.structs.replace(
        task,
        program=source,
        suffix=suffix,
        prefers_new=False,
        has_outside_code=True,
        program_path=os.path.realpath(program),
    )


def _kind_of(folder: Path) -> type[Task]:
    for kind in TASK_KINDS.values():
        if kind.recognises(folder):
            return kind
    expected = "task.toml, initial_program.* (OpenEvolve, SkyDiscover) or initial.* (ShinkaEvolve)"
    advice = "For a repository, add --command. `rsi-tui init DIR` makes a task."
    raise UsageError(f"{folder} is not a task: it has no {expected}. {advice}")
