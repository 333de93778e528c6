"""Defines our own kind of task folder, which holds `task.toml`, `program.py` and `evaluate.py`."""

from pathlib import Path
from typing import Any

from rsi_engine.config.options import check_file
from rsi_engine.config.spec import Evaluation
from rsi_engine.config.task import TaskSpec
from rsi_engine.tasks import instances, missing
from rsi_engine.tasks.base import FOLDER_DEFAULTS, SHIPPED, LoadedTask, Task
from rsi_engine.tasks.files import read_files, read_program
from rsi_engine.util.errors import RunError, UsageError, suggest
from rsi_engine.util.files import read_table

_FILES = ("task.toml", "program.py", "evaluate.py")
_SETTINGS = ("seeds", "heldout_seeds", "timeout", "call_timeout", "memory")
_KEYS = ("name", "description", "direction", "allow_non_finite", *_SETTINGS, *instances.KEYS)
_DIRECTIONS = {"maximise": True, "maximize": True, "minimise": False, "minimize": False}


class FunctionTask(Task):
    """Scores a program by calling `evaluate(program, seed)`, once for each seed."""

    traced_seeds = 1

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return (folder / "task.toml").exists() or (folder / "program.py").exists()

    @classmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        """Loads the folder, or raises `UsageError` for a missing file or a wrong `task.toml`."""
        folder = Path(source)
        absent = [name for name in _FILES if not (folder / name).is_file()]
        if absent:
            raise UsageError(f"{folder} is not a task: it has no {' and no '.join(absent)}.")
        toml = folder / "task.toml"
        table = read_table(toml)
        for key in table:
            if key not in _KEYS:
                raise UsageError(f"{toml} has an unknown key {key!r}. {suggest(key, _KEYS)}")
        maximise = _maximises(table, toml)
        search, validation, heldout = instances.read_instances(table, toml)
        task = TaskSpec(
            name=str(table.get("name", folder.resolve().name)),
            kind="function",
            description=str(table.get("description", "")).strip(),
            program=read_program(folder / "program.py"),
            program_path=str((folder / "program.py").resolve()),
            maximise=maximise,
            allow_non_finite=table.get("allow_non_finite") is True,
            has_outside_code=True,
            instances=search,
            validation=validation,
            heldout=heldout,
        )
        defaults = _default_settings(task, table, toml)
        return LoadedTask.of_folder(task, read_files(folder), defaults)

    def install_hints(self, error: str) -> list[str]:
        """Also explains a missing module that is one of the task's own files."""
        for module in missing.missing_modules(error):
            for name in (f"{module}.py", f"{module}/__init__.py"):
                if self._has_file(name):
                    advice = "Copy what it needs into the program, or pass it as an argument."
                    return [f"A program cannot import {name}, which is the evaluator's. {advice}"]
        return super().install_hints(error)

    def _has_file(self, name: str) -> bool:
        try:
            self._read_file(name)
        except (RunError, KeyError):
            return False
        return True

    def can_draw(self, files: dict[str, bytes]) -> bool:
        """Says whether `evaluate.py` defines `draw`."""
        return b"def draw(" in files.get("evaluate.py", b"")


def _maximises(table: dict[str, Any], toml: Path) -> bool:
    direction = str(table.get("direction", "maximise")).strip().lower()
    if direction not in _DIRECTIONS:
        raise UsageError(f'In {toml}, direction must be "maximise" or "minimise".')
    return _DIRECTIONS[direction]


def _default_settings(task: TaskSpec, table: dict[str, Any], toml: Path) -> dict[str, Any]:
    settings = {key: table[key] for key in _SETTINGS if key in table}
    check_file(settings, toml, Evaluation)
    if task.instances:  # A seed is then the place of an instance in `task.names`.
        heldout = range(task.validation_seeds.stop, len(task.names))
        settings["seeds"] = range(len(task.instances))
        settings["heldout_seeds"] = heldout or "none"
    return FOLDER_DEFAULTS | settings


def create_example(folder: Path) -> None:
    """Writes a small working task for the user to edit, as `rsi-tui init` does."""
    try:
        for name in _FILES:
            if (folder / name).exists():
                raise UsageError(f"{folder / name} exists already. Choose a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).write_bytes((SHIPPED / "template" / name).read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot make {folder}: {error.strerror}.") from error
