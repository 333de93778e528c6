"""Defines the interface of a kind of task: how it is loaded, described, scored and drawn."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

from rsi_engine.config.spec import Evaluation
from rsi_engine.config.task import TaskSpec
from rsi_engine.programs import parsing
from rsi_engine.util.errors import UsageError
from rsi_sandbox.protocol import Environment, Scoring

SHIPPED = Path(__file__).with_name("shipped")
FOLDER_DEFAULTS: dict[str, Any] = {"seeds": "0", "heldout_seeds": "none"}


class LoadedTask(NamedTuple):
    """Holds what loading a task gives: its record, its files, and its own default settings."""

    task: TaskSpec
    files: dict[str, bytes]
    defaults: dict[str, Any]  # Options of `rsi-tui run`, which the user's own options override.
    default_proposals: int | None = None


class Task(ABC):
    """Gives a stored `TaskSpec` the behaviour of its kind.

    To add a kind, subclass this in a new file and name it in `registry.py`. The defaults suit a
    folder whose `evaluate.py` calls the functions of a program.
    """

    scoring_kind = "function"  # Names its evaluator in the sandbox's `worker/task_kinds.py`.
    is_external = False
    """Whether it is another tool's task, whose scorer loads the program into its own process."""
    is_policy = False
    recording_suffix = ".png"

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec

    @classmethod
    @abstractmethod
    def recognises(cls, folder: Path) -> bool:
        """Says whether the folder is meant to hold a task of this kind."""

    @classmethod
    @abstractmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        """Loads the task that the user named. `config` is another tool's settings file."""

    def check(self, settings: Evaluation) -> None:
        """Raises `UsageError` if a setting does not apply to this kind of task."""
        if settings.metric and not self.is_external:
            raise UsageError("--metric applies to OpenEvolve and ShinkaEvolve folders only.")
        if not self.is_policy and (settings.env_args or settings.max_steps):
            raise UsageError("--env-arg and --max-steps apply to Gymnasium environments only.")

    def describe(self, environment: Environment) -> dict[str, Any]:
        """Returns the prompt variables that tell a model what a program for this task must do."""
        variables = {"task_template": "task-function.md", "documentation": "", "shows_output": True}
        return variables | {"environment": environment}

    def starting_program(self, environment: Environment) -> str:
        return str(self.spec.program)

    def fingerprint(self, code: str) -> str:
        """Returns a hash that equal programs share. Raises `InvalidProgram` for unusable code."""
        if self.spec.language != "python":
            return parsing.digest(code.strip())
        return parsing.fingerprint(code, is_policy=self.is_policy)

    def scoring(self, settings: Evaluation, files: dict[str, bytes]) -> Scoring:
        """Builds the instructions by which the sandbox scores a program."""
        assert settings.timeout and settings.call_timeout
        env_args = self.spec.env_args | settings.env_args
        if self.spec.holds_out_data:
            env_args["heldout_seeds"] = settings.heldout_seeds or ()
        return Scoring(
            kind=self.scoring_kind,
            env_id=self.spec.env_id,
            env_args=env_args,
            suffix=self.spec.suffix,
            cascade=self.spec.cascade,
            metric=self.spec.metric,
            files=files,
            instances=self.spec.names,
            max_steps=settings.max_steps,
            allow_non_finite=self.spec.allow_non_finite,
            timeout=settings.timeout,
            call_timeout=settings.call_timeout,
        )

    def max_parts(self, episodes: int, slots: int) -> int:
        """Says into how many parts so many episodes are worth splitting, to run side by side."""
        return slots

    def first_score_warnings(self, metrics: dict[str, float]) -> list[str]:
        """Returns warnings about the scorer that only the starting program's metrics reveal."""
        return []

    def can_draw(self, files: dict[str, bytes]) -> bool:
        """Says whether the sandbox can make a video or a picture of a program."""
        return False
