"""Our own task format: `task.toml`, `program.py` and `evaluate.py`."""

from pathlib import Path

from rsi_engine.programs.parsing import MAX_PROGRAM_BYTES
from rsi_engine.tasks.base import FOLDER_DEFAULTS, SHIPPED, LoadedTask, TaskSpec, checked_settings
from rsi_engine.tasks.files import read_files
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import read_table, read_text

_NEEDED = ("task.toml", "program.py", "evaluate.py")
_SETTINGS = ("seeds", "heldout_seeds", "timeout", "call_timeout", "memory")
_FACTS = ("name", "description", "direction", "allow_non_finite")
_DIRECTIONS = {"maximise": True, "maximize": True, "minimise": False, "minimize": False}


def load(folder: Path) -> LoadedTask:
    if missing := [name for name in _NEEDED if not (folder / name).is_file()]:
        raise UsageError(f"{folder} is not a task: it has no {' and no '.join(missing)}.")
    where = folder / "task.toml"
    table = read_table(where)
    for key in table:
        if key not in (known := _FACTS + _SETTINGS):
            raise UsageError(f"{where} has an unknown key {key!r}. {suggest(key, known)}")
    direction = str(table.get("direction", "maximise")).strip().lower()
    if direction not in _DIRECTIONS:
        raise UsageError(f'In {where}, direction must be "maximise" or "minimise".')
    task = TaskSpec(
        name=str(table.get("name", folder.resolve().name)),
        kind="function",
        description=str(table.get("description", "")).strip(),
        program=read_text(folder / "program.py", MAX_PROGRAM_BYTES),
        maximise=_DIRECTIONS[direction],
        allow_non_finite=table.get("allow_non_finite") is True,
        has_outside_code=True,
    )
    settings = checked_settings({key: table[key] for key in _SETTINGS if key in table}, where)
    return LoadedTask(task, read_files(folder), FOLDER_DEFAULTS | settings)


def create(folder: Path) -> None:
    """A small working task, to edit."""
    try:
        if taken := [name for name in _NEEDED if (folder / name).exists()]:
            raise UsageError(f"{folder / taken[0]} exists already. Choose a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name in _NEEDED:
            (folder / name).write_bytes((SHIPPED / "template" / name).read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot make {folder}: {error.strerror}.") from error
