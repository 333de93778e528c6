"""OpenEvolve's and ShinkaEvolve's task folders, as they are."""

import ast
import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.llm.providers import PROVIDERS
from rsi_engine.programs import parsing
from rsi_engine.tasks.base import FOLDER_DEFAULTS, LoadedTask, TaskSpec, checked_settings
from rsi_engine.tasks.files import read_files
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import read_table, read_text

_NOT_TAMPER_PROOF = (
    "This {} evaluator loads each program itself, so a program could fake its score."
)
_THEIR_SECTIONS = {"llm", "prompt", "database", "evaluator", "max_iterations", "evo_config"}
_OPENEVOLVE_SETTINGS = {
    "random_seed": "seed",
    "evaluator.timeout": "timeout",
    "evaluator.parallel_evaluations": "concurrency",
    "database.num_islands": "islands",
}
_MODEL_SETTINGS = {
    "llm.temperature": "temperature",
    "llm.max_tokens": "max_tokens",
    "llm.timeout": "model_timeout",
}


def is_their_config(table: Mapping[str, Any]) -> bool:
    return not _THEIR_SECTIONS.isdisjoint(table)


class _Config:
    """Settings by dotted name. What is never taken is what we ignore."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._left = dict(_flattened(read_table(path))) if path else {}
        self._asked: list[str] = []

    def take(self, key: str, kind: Any, default: Any = None) -> Any:
        self._asked.append(key)
        if (value := self._left.pop(key, None)) is None:
            return default
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"In {self.path}, {key} is wrong: {error}.") from None

    def settings(self, names: Mapping[str, str]) -> dict[str, Any]:
        given = {
            ours: value
            for theirs, ours in names.items()
            if (value := self.take(theirs, Any)) is not None
        }
        return checked_settings(given, self.path)

    def notes(self) -> Iterator[str]:
        for key in self._left:
            advice = suggest(key, self._asked, cutoff=0.9)
            if advice.startswith("Did"):
                raise UsageError(f"{self.path} has an unknown key {key!r}. {advice}")
        if self._left and self.path:
            yield f"Ignored in {self.path.name}: {', '.join(self._left)}."


def _flattened(table: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        name = prefix + str(key).lower()
        if isinstance(value, dict) and not prefix:
            yield from _flattened(value, f"{name}.")
        else:
            yield name, value


def load_openevolve(folder: Path, chosen: Path | None) -> LoadedTask:
    found = sorted(folder.glob("config*.y*ml"), key=lambda path: (len(path.stem), path.name))
    config = _Config(chosen or next(iter(found), None))
    thresholds = config.take("evaluator.cascade_thresholds", tuple[float, ...], (0.5, 0.75))
    defaults = FOLDER_DEFAULTS | {"timeout": 300} | config.settings(_OPENEVOLVE_SETTINGS)
    if "concurrency" in defaults:
        defaults["concurrency"] = min(int(defaults["concurrency"]), os.cpu_count() or 1)
    if chosen:
        defaults |= _openevolve_models(config)
    proposals = config.take("max_iterations", int)
    task = msgspec.structs.replace(
        _task(folder, "openevolve", "initial_program", "evaluator.py"),
        description=config.take("prompt.system_message", str, "").strip(),
        cascade=thresholds if config.take("evaluator.cascade_evaluation", bool, True) else None,
        prefers_rewrites=not config.take("diff_based_evolution", bool, True),
        max_length=config.take("max_code_length", int),
        descriptors=config.take("database.feature_dimensions", tuple[str, ...], ()),
        cautions=(_NOT_TAMPER_PROOF.format("OpenEvolve"),),
        notes=tuple(config.notes()),
    )
    return LoadedTask(task, read_files(folder), defaults, proposals)


def _openevolve_models(config: _Config) -> dict[str, Any]:
    """Its `api_key` is never used: a file must not choose which key goes to which URL."""
    url = config.take("llm.api_base", str, PROVIDERS["openai"].url).rstrip("/")
    listed = config.take("llm.models", list[dict[str, Any]], [])
    names = [
        str(model["name"]) for model in listed if model.get("name") and model.get("weight") != 0
    ]
    if (
        len(urls := {str(model.get("api_base") or url).rstrip("/") for model in listed} or {url})
        > 1
    ):
        raise UsageError(
            f"The models in {config.path} have several URLs. Use --model provider/name."
        )
    [url] = urls
    for rank in ("primary", "secondary"):
        name, weight = (
            config.take(f"llm.{rank}_model", str),
            config.take(f"llm.{rank}_model_weight", float),
        )
        names += [name] if name and weight != 0 else []
    provider = next((name for name, each in PROVIDERS.items() if each.url == url), None)
    where = (
        {"model": [f"{provider}/{name}" for name in names]}
        if provider
        else {"model": names, "base_url": url}
    )
    return config.settings(_MODEL_SETTINGS) | (where if names else {})


def load_shinka(folder: Path, chosen: Path | None) -> LoadedTask:
    tables = {
        path: read_table(path) for path in ([chosen] if chosen else sorted(folder.glob("*.y*ml")))
    }
    config = _Config(next((path for path, table in tables.items() if "evo_config" in table), None))
    defaults = FOLDER_DEFAULTS | {"timeout": 300}
    proposals = None
    if chosen:  # A folder holds several of these, in sizes, so none is the task's own.
        defaults |= config.settings({"db_config.num_islands": "islands"})
        proposals = config.take("evo_config.num_generations", int)
        if names := config.take("evo_config.llm_models", list[str]):
            defaults["model"] = [_with_provider(name) for name in names]
    description = config.take("evo_config.task_sys_msg", str) or _message_in(folder / "run_evo.py")
    task = msgspec.structs.replace(
        _task(folder, "shinka", "initial", "evaluate.py"),
        description=description.strip(),
        cautions=(_NOT_TAMPER_PROOF.format("ShinkaEvolve"),),
        notes=tuple(config.notes()) if chosen else (),
    )
    return LoadedTask(task, read_files(folder), defaults, proposals)


def _with_provider(name: str) -> str:
    starts = {
        "gpt": "openai",
        "o3": "openai",
        "o4": "openai",
        "claude": "anthropic",
        "gemini-": "gemini",
    }
    return next(
        (f"{provider}/{name}" for start, provider in starts.items() if name.startswith(start)), name
    )


def _message_in(script: Path) -> str:
    """Read from the syntax tree: the script is never run."""
    if script.is_file():
        with contextlib.suppress(parsing.InvalidProgram):
            for node in ast.walk(parsing.parse(read_text(script))):
                match node:
                    case ast.Assign([target], ast.Constant(str(text))) if (
                        "task_sys_msg" in ast.unparse(target).lower()
                    ):
                        return text
                    case ast.keyword("task_sys_msg", ast.Constant(str(text))):
                        return text
    return ""


def _task(folder: Path, kind: Any, stem: str, evaluator: str) -> TaskSpec:
    starts = sorted(
        folder.glob(f"{stem}.*"), key=lambda path: (path.suffix != ".py", len(path.name))
    )
    if not starts or not (folder / evaluator).is_file():
        raise UsageError(
            f"{folder} is not a task: it has no {evaluator if starts else f'{stem}.py'}."
        )
    return TaskSpec(
        name=folder.resolve().name,
        kind=kind,
        program=read_text(starts[0], parsing.MAX_PROGRAM_BYTES),
        suffix=starts[0].suffix,
        has_outside_code=True,
    )
