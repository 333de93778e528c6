"""Defines the kind of task in which a program is a policy for a Gymnasium environment."""

import re
from pathlib import Path
from typing import Any

from rsi_engine.config.task import TaskSpec
from rsi_engine.tasks.base import LoadedTask, Task
from rsi_engine.tasks.environment_files import read_environment
from rsi_engine.tasks.environment_names import EnvironmentFile
from rsi_engine.tasks.policies.starting_program import starting_programs
from rsi_sandbox.protocol import Environment
from rsi_sandbox.worker.common.env_ids import is_own_environment

POLICY_DEFAULTS: dict[str, Any] = {"seeds": "0-31", "heldout_seeds": "1000-1099", "call_timeout": 5}
_MIN_EPISODES_PER_PART = 16
_MAX_DOC_LENGTH = 6000


class PolicyTask(Task):
    """Scores a policy by its mean return, with one episode for each seed."""

    scoring_kind = "policy"
    is_policy = True
    traced_seeds = 8
    recording_suffix = ".mp4"

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        """Returns False, since a Gymnasium id names such a task, and never a folder."""
        return False

    @classmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        return cls.of_id(source, {})

    @classmethod
    def of_id(cls, env_id: str, env_args: dict[str, Any]) -> LoadedTask:
        """Loads the task for a Gymnasium id, with the environment's files if it is the user's."""
        files = read_environment(env_id, env_args)
        task = TaskSpec(name=env_id, kind="policy", env_id=env_id, has_outside_code=":" in env_id)
        return LoadedTask.of_folder(task, files, POLICY_DEFAULTS)

    @classmethod
    def of_file(cls, typed: str, file: EnvironmentFile, env_args: dict[str, Any]) -> LoadedTask:
        """Loads the task for an environment that the user named by its file."""
        files = read_environment(file.env_id, env_args, file.folder)
        task = TaskSpec(name=typed, kind="policy", env_id=file.env_id, has_outside_code=True)
        return LoadedTask.of_folder(task, files, POLICY_DEFAULTS)

    def describe(self, environment: Environment) -> dict[str, Any]:
        """Adds the environment's own documentation."""
        own = {"task_template": "task-policy.md", "documentation": _trimmed_doc(environment.doc)}
        return super().describe(environment) | own

    def starting_program(self, environment: Environment) -> str:
        if self.spec.program is not None:
            return self.spec.program
        return starting_programs(environment)[0]

    def other_starts(self, environment: Environment) -> tuple[str, ...]:
        if self.spec.program is not None:
            return ()
        return tuple(starting_programs(environment)[1:])

    def max_parts(self, episodes: int, slots: int) -> int:
        if is_own_environment(self.spec.env_id):
            return 1  # A user's environment plays all the seeds in order, as it may keep state.
        # Episodes differ in length, so smaller parts keep every slot busy to the end.
        return min(episodes // _MIN_EPISODES_PER_PART, 2 * slots)

    def can_draw(self, files: dict[str, bytes]) -> bool:
        return True


def _trimmed_doc(doc: str) -> str:
    """Trims a Gymnasium docstring to the sections that say how to play."""
    noise = r"^#+ *(Arguments|Version History|References|Credits|Vectorized environment)\b"
    sections = re.split(r"(?m)^(?=#+ )", doc)
    kept = "".join(part for part in sections if not re.match(noise, part, re.I))
    compact = re.sub(r" {2,}|(?<=-{3})-+", " ", kept)
    return re.sub(r"(?m)^#+ ", "### ", compact)[:_MAX_DOC_LENGTH].strip()
