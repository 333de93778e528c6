"""Holds what other tools' tasks share: a scorer that loads the program itself, in any language."""

import collections
import re
from pathlib import Path

import msgspec

from rsi_engine.config.spec import Evaluation
from rsi_engine.config.task import TaskSpec
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.files import TaskFiles, read_files, read_program
from rsi_engine.tasks.keys import without_keys
from rsi_engine.util.errors import UsageError
from rsi_engine.util.machine import memory_mb
from rsi_sandbox.protocol import Scoring
from rsi_sandbox.worker.common.settings import PARENT_FOLDER

_IMPORT = re.compile(rb"(?m)^[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))")


class ExternalTask(Task):
    """Holds what the tasks of OpenEvolve, SkyDiscover, ShinkaEvolve and Harbor have in common."""

    is_external = True
    default_memory_mb = max(1024, memory_mb() // 2)  # Those tools set no limit.
    tool: str
    script: str  # The file that scores.

    @classmethod
    def read_spec(cls, folder: Path, *stems: str) -> TaskSpec:
        """Reads the starting program, whose name is one of `stems` with any suffix."""
        caution = (
            f"This {cls.tool} scorer loads each program itself, so a program could fake its score."
        )
        task = TaskSpec(
            name=folder.resolve().name,
            kind=cls.scoring_kind,
            has_outside_code=True,
            cautions=(caution,),
        )
        for stem in stems:
            start = min(folder.glob(f"{stem}.*"), key=_python_first, default=None)
            if start:
                return starting_from(task, start)
        return task

    @classmethod
    def read_folder(cls, folder: Path, script: str) -> TaskFiles:
        """Reads the task's files, and the modules that they import from the folder above."""
        if not (folder / script).is_file():
            raise UsageError(f"{folder} is not a task: it has no {script}.")
        files = read_files(folder)
        above = _imported_from_above(folder.resolve(), files.copied)
        moved = {f"{PARENT_FOLDER}/{name}": data for name, data in above.items()}
        return files._replace(copied=files.copied | moved)

    def scoring(self, settings: Evaluation, files: dict[str, bytes]) -> Scoring:
        """Adds the scorer's file, and how to read a score from what it returns."""
        return msgspec.structs.replace(
            super().scoring(settings, files),
            name=self.spec.name or "task",
            script=self.script,
            suffix=self.spec.suffix,
            cascade=self.spec.cascade,
            metric=self.spec.metric,
        )

    def first_score_warnings(self, metrics: dict[str, float], feedback: str) -> list[str]:
        """Warns of a missing package or tool, which such a scorer may turn into a low score."""
        hints = self.install_hints(feedback)
        return [f"The starting program's score may be wrong. {hint}" for hint in hints]


def starting_from(task: TaskSpec, start: Path) -> TaskSpec:
    """Returns the task with this file as its starting program."""
    return msgspec.structs.replace(
        task, program=read_program(start), program_path=str(start.resolve()), suffix=start.suffix
    )


def _python_first(path: Path) -> tuple[bool, int, str]:
    return path.suffix != ".py", len(path.name), path.name


def _imported_from_above(folder: Path, files: dict[str, bytes]) -> dict[str, bytes]:
    """Finds the modules and packages beside a task that its code imports by changing `sys.path`."""
    sources = [data for name, data in files.items() if name.endswith(".py")]
    if not any(b"sys.path" in source for source in sources):
        return {}
    seen = {folder.name, *(Path(name).parts[0].removesuffix(".py") for name in files)}
    found: dict[str, bytes] = {}
    unread = collections.deque(sources)
    while unread:
        for name in sorted(_imported_names(unread.popleft()) - seen):
            seen.add(name)
            for path in _module_files(folder.parent / name):
                source = without_keys(path)
                found[path.relative_to(folder.parent).as_posix()] = source
                unread.append(source)
    return found


def _imported_names(source: bytes) -> set[str]:
    """Returns the top-level modules that a source file imports."""
    names: set[str] = set()
    for after_from, after_import in _IMPORT.findall(source):
        listed = re.findall(rb"(?:^|,) *(\w+)", after_from or after_import)
        names.update(name.decode() for name in listed)
    return names


def _module_files(place: Path) -> list[Path]:
    """Returns the files of the module or the package that has this path, less any suffix."""
    paths = [place.with_suffix(".py")]
    if _is_package(place):
        paths += place.glob("**/*.py")
    return [path for path in paths if path.is_file()]


def _is_package(folder: Path) -> bool:
    """Says whether a folder is meant to be imported, and is not a checkout of the same name."""
    is_checkout = any((folder / name).exists() for name in (".git", "pyproject.toml", "setup.py"))
    return any(folder.glob("*.py")) and not is_checkout
