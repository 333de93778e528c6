"""Defines the kind of task that is a ShinkaEvolve folder, which needs no changes."""

import ast
import contextlib
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.programs import parsing
from rsi_engine.tasks.base import FOLDER_DEFAULTS, LoadedTask, Task
from rsi_engine.tasks.external import ExternalConfig, read_external_task
from rsi_engine.tasks.files import read_files
from rsi_engine.util.files import read_table, read_text
from rsi_sandbox.protocol import Environment

_PROVIDER_OF_PREFIX = dict.fromkeys(("gpt", "o3", "o4"), "openai")
_PROVIDER_OF_PREFIX |= {"claude": "anthropic", "gemini-": "gemini"}


class ShinkaTask(Task):
    """Scores `initial.*` and its descendants by running the folder's `evaluate.py`."""

    scoring_kind = "shinka"
    is_external = True

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return any(folder.glob("initial.*"))

    @classmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        folder = Path(source)
        tables = {p: read_table(p) for p in ([config] if config else sorted(folder.glob("*.y*ml")))}
        theirs = ExternalConfig(next((p for p in tables if "evo_config" in tables[p]), None))
        defaults, proposals = FOLDER_DEFAULTS | {"timeout": 300}, None
        if config:  # A folder has configs for runs of several sizes, so none is used unasked.
            defaults |= theirs.options({"db_config.num_islands": "islands"})
            proposals = theirs.take("evo_config.num_generations", int)
            if names := theirs.take("evo_config.llm_models", list[str]):
                defaults["model"] = [_with_provider(name) for name in names]
        message = theirs.take("evo_config.task_sys_msg", str) or _message_in(folder / "run_evo.py")
        task = read_external_task(folder, "ShinkaEvolve", "shinka", "initial", "evaluate")
        notes = tuple(theirs.notes()) if config else ()
        task = msgspec.structs.replace(task, description=message.strip(), notes=notes)
        return LoadedTask(task, read_files(folder), defaults, proposals)

    def describe(self, environment: Environment) -> dict[str, Any]:
        # What a program printed is hidden, since these evaluators print their private metrics.
        return super().describe(environment) | {"shows_output": False}


def _with_provider(name: str) -> str:
    prefix = next(filter(name.startswith, _PROVIDER_OF_PREFIX), None)
    return f"{_PROVIDER_OF_PREFIX[prefix]}/{name}" if prefix else name


def _message_in(script: Path) -> str:
    """Finds the task's description in a launch script, by parsing the script, never running it."""
    if script.is_file():
        with contextlib.suppress(parsing.InvalidProgram):
            for node in ast.walk(parsing.parse(read_text(script))):
                match node:
                    case ast.Assign([target], ast.Constant(str(text))):
                        if "task_sys_msg" in ast.unparse(target).lower():
                            return text
                    case ast.keyword("task_sys_msg", ast.Constant(str(text))):
                        return text
    return ""
