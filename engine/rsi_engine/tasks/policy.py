"""Defines the kind of task in which a program is a policy for a Gymnasium environment."""

import importlib.machinery
import re
import sys
from pathlib import Path
from typing import Any

from rsi_engine.config.task import TaskSpec
from rsi_engine.tasks.base import LoadedTask, Task
from rsi_engine.tasks.files import read_files, read_without_keys
from rsi_engine.tasks.starting_policy import starting_program
from rsi_sandbox.protocol import Environment

POLICY_DEFAULTS: dict[str, Any] = {"seeds": "0-31", "heldout_seeds": "1000-1099", "call_timeout": 5}
_MIN_EPISODES_PER_PART = 16
_MAX_DOC_LENGTH = 6000


class PolicyTask(Task):
    """Scores a policy by its mean return, with one episode for each seed."""

    scoring_kind = "policy"
    is_policy = True
    recording_suffix = ".mp4"

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return False

    @classmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        module, colon, _ = source.partition(":")
        files = _module_files(module.partition(".")[0]) if colon else {}
        task = TaskSpec(name=source, kind="policy", env_id=source, has_outside_code=bool(colon))
        return LoadedTask(task, files, POLICY_DEFAULTS)

    def describe(self, environment: Environment) -> dict[str, Any]:
        own = {"task_template": "task-policy.md", "documentation": _trimmed_doc(environment.doc)}
        return super().describe(environment) | own

    def starting_program(self, environment: Environment) -> str:
        return starting_program(self.spec, environment)

    def max_parts(self, episodes: int, slots: int) -> int:
        # Episodes differ in length, so smaller parts keep every slot busy to the end.
        return min(episodes // _MIN_EPISODES_PER_PART, 2 * slots)

    def can_draw(self, files: dict[str, bytes]) -> bool:
        return True


def _module_files(name: str) -> dict[str, bytes]:
    """Reads the source of an environment that is not installed, which the sandbox cannot see."""
    folders = [str(Path.cwd()), *(p for p in sys.path if not p.endswith("-packages"))]
    found = importlib.machinery.PathFinder.find_spec(name, folders)
    if found is None or name == "rsi_sandbox":
        return {}
    if found.submodule_search_locations:
        package = Path(next(iter(found.submodule_search_locations)))
        return {f"{name}/{path}": data for path, data in read_files(package).items()}
    beside = Path(str(found.origin)).parent.glob("*.py")
    return {path.name: read_without_keys(path) for path in beside if path.stem.isidentifier()}


def _trimmed_doc(doc: str) -> str:
    """Trims a Gymnasium docstring to the sections that say how to play."""
    noise = r"^#+ *(Arguments|Version History|References|Credits|Vectorized environment)\b"
    sections = re.split(r"(?m)^(?=#+ )", doc)
    kept = "".join(part for part in sections if not re.match(noise, part, re.I))
    compact = re.sub(r" {2,}|(?<=-{3})-+", " ", kept)
    return re.sub(r"(?m)^#+ ", "### ", compact)[:_MAX_DOC_LENGTH].strip()
