"""Defines the kind of task that is a ShinkaEvolve folder.

The description is `task_sys_msg`, and the time limit is the job's `time`, or else 300 s. Both come
from a YAML file or from the text of `run_evo.py`, which is never run. `private` metrics reach no
prompt. `shinka.core.run_shinka_eval` is supplied, without its plots and early stopping. Any other
of its modules needs ShinkaEvolve installed.
"""

import ast
import re
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.files import parsing
from rsi_engine.tasks.base import FOLDER_DEFAULTS, LoadedTask
from rsi_engine.tasks.external.base import ExternalTask
from rsi_engine.tasks.external.config import ExternalConfig
from rsi_engine.util.files import read_table, read_text
from rsi_sandbox.protocol import Environment

_PROVIDER_OF_PREFIX = {
    "gpt": "openai",
    "o3": "openai",
    "o4": "openai",
    "claude": "anthropic",
    "gemini-": "gemini",
}


class ShinkaTask(ExternalTask):
    """Scores `initial.*` and its descendants by running the folder's `evaluate.py`."""

    scoring_kind = "shinka"
    tool = "ShinkaEvolve"
    script = "evaluate.py"

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return any(folder.glob("initial.*"))

    @classmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        """Loads the folder. What its config leaves out is looked for in `run_evo.py`."""
        folder = Path(source)
        theirs = ExternalConfig(_find_config(folder, config))
        files = cls.read_folder(folder, cls.script)
        launcher = folder / "run_evo.py"
        limit = theirs.take("job_config.time", str | int) or _argument(launcher, "time")
        defaults = FOLDER_DEFAULTS | {"timeout": _seconds(limit) or 300}
        proposals = None
        if config:  # A folder has configs for runs of several sizes, so none is used unasked.
            defaults |= theirs.options({"db_config.num_islands": "islands"})
            proposals = theirs.take("evo_config.num_generations", int)
            names = theirs.take("evo_config.llm_models", list[str])
            if names:
                defaults["model"] = [_with_provider(name) for name in names]
        message = theirs.take("evo_config.task_sys_msg", str) or _argument(launcher, "task_sys_msg")
        task = cls.read_spec(folder, "initial")
        notes = theirs.notes() if config else ()
        task = msgspec.structs.replace(task, description=message.strip(), notes=notes)
        return LoadedTask.of_folder(task, files, defaults, proposals)

    def describe(self, environment: Environment) -> dict[str, Any]:
        # What a program printed is hidden, since these evaluators print their private metrics.
        return super().describe(environment) | {"shows_output": False}


def _find_config(folder: Path, given: Path | None) -> Path | None:
    """Returns the given file, or else the folder's first, if it has ShinkaEvolve's settings."""
    paths = [given] if given else sorted(folder.glob("*.y*ml"))
    configs = [path for path in paths if "evo_config" in read_table(path)]
    return next(iter(configs), None)


def _with_provider(name: str) -> str:
    for prefix, provider in _PROVIDER_OF_PREFIX.items():
        if name.startswith(prefix):
            return f"{provider}/{name}"
    return name


def _seconds(limit: str | int) -> int | None:
    """Reads a job's time limit, such as "00:05:00". YAML may have made it a number already."""
    if isinstance(limit, int):
        return limit
    found = re.fullmatch(r"(\d+):(\d+):(\d+)", limit)
    if found is None:
        return None
    hours, minutes, seconds = map(int, found.groups())
    return 3600 * hours + 60 * minutes + seconds


def _argument(script: Path, name: str) -> str:
    """Finds the text that a launch script gives a setting, by parsing it, never running it."""
    if not script.is_file():
        return ""
    try:
        tree = parsing.parse(read_text(script))
    except parsing.InvalidProgram:
        return ""
    for node in ast.walk(tree):
        match node:
            case ast.Assign([target], ast.Constant(str(text))):
                if ast.unparse(target).lower().endswith(name):
                    return text
            case ast.keyword(keyword, ast.Constant(str(text))) if keyword == name:
                return text
    return ""
