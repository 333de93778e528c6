"""Holds what is shared in reading other tools' task folders: their config and their program."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.config.options import check_file, given_only
from rsi_engine.config.spec import Evaluation, Models, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.programs import parsing
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import read_table, read_text

_CONFIG_SECTIONS = {"llm", "prompt", "database", "evaluator", "max_iterations", "evo_config"}


def is_external_config(table: Mapping[str, Any]) -> bool:
    return not _CONFIG_SECTIONS.isdisjoint(table)


class ExternalConfig:
    """Gives another tool's settings by dotted name, and reports those that were never taken."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._untaken = dict(_flattened(read_table(path))) if path else {}
        self._asked_for: list[str] = []

    def take(self, key: str, kind: Any, default: Any = None) -> Any:
        self._asked_for.append(key)
        if (value := self._untaken.pop(key, None)) is None:
            return default
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"In {self.path}, {key} is wrong: {error}.") from None

    def options(self, names: Mapping[str, str]) -> dict[str, Any]:
        """Takes the settings that `names` lists, and returns them under our names for them."""
        given = {ours: self.take(theirs, Any) for theirs, ours in names.items()}
        check_file(given := given_only(given), self.path, Spec, Evaluation, Models)
        return given

    def notes(self) -> Iterator[str]:
        """Names the ignored settings. Raises `UsageError` if one looks like a typing mistake."""
        for key in self._untaken:
            advice = suggest(key, self._asked_for, cutoff=0.9)
            if advice.startswith("Did"):
                raise UsageError(f"{self.path} has an unknown key {key!r}. {advice}")
        if self._untaken and self.path:
            yield f"Ignored in {self.path.name}: {', '.join(self._untaken)}."


def _flattened(table: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        name = prefix + str(key).lower()
        if isinstance(value, dict) and not prefix:
            yield from _flattened(value, f"{name}.")
        else:
            yield name, value


def read_external_task(folder: Path, tool: str, kind: str, stem: str, evaluator: str) -> TaskSpec:
    """Reads the starting program, named `stem` with any suffix, and checks for `<evaluator>.py`."""
    starts = sorted(folder.glob(f"{stem}.*"), key=lambda p: (p.suffix != ".py", len(p.name)))
    if not starts or not (folder / f"{evaluator}.py").is_file():
        raise UsageError(f"{folder} is not a task: it has no {evaluator if starts else stem}.py.")
    caution = f"This {tool} evaluator loads each program itself, so a program could fake its score."
    return TaskSpec(
        name=folder.resolve().name,
        kind=kind,
        program=read_text(starts[0], parsing.MAX_PROGRAM_BYTES),
        suffix=starts[0].suffix,
        has_outside_code=True,
        cautions=(caution,),
    )
