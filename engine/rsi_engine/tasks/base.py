"""Defines the interface of a kind of task: how it is loaded, described, scored and drawn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from rsi_engine.config.spec import Evaluation
from rsi_engine.config.task import TaskSpec
from rsi_engine.files import parsing
from rsi_engine.files.file_set import FileSet, OneFile
from rsi_engine.runs import events
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks import missing
from rsi_engine.tasks.files import TaskFiles, read_stored_files, runnable
from rsi_engine.util import keys
from rsi_engine.util.errors import UsageError
from rsi_sandbox.jobs import Job, ProgramJob
from rsi_sandbox.protocol import Environment, Scoring

SHIPPED = Path(__file__).with_name("shipped")
FOLDER_DEFAULTS: dict[str, Any] = {"seeds": "0", "heldout_seeds": "none"}
_DEFAULT_TIMEOUT = 60.0

Purpose = Literal["first", "repeat", "final"]
"""Says why a program is scored: for the first time, again, or for the verdict."""
ReadTaskFile = Callable[[str], bytes]


class LoadedTask(NamedTuple):
    """Holds what loading a task gives: its record, its files, and its own default settings."""

    task: TaskSpec
    files: dict[str, bytes]
    defaults: dict[str, Any]  # Options of `rsi-tui run`, which the user's own options override.
    default_proposals: int | None = None

    @classmethod
    def of_folder(
        cls,
        task: TaskSpec,
        files: TaskFiles,
        defaults: dict[str, Any],
        proposals: int | None = None,
    ) -> "LoadedTask":
        """Returns a loaded task whose files were read from a folder."""
        task = msgspec.structs.replace(
            task, mounted=files.mounted, with_keys=files.with_keys(), notes=task.notes + files.notes
        )
        return cls(task, files.copied, defaults, proposals)


class Probe(NamedTuple):
    """Holds a job that runs a broken program, and what to say if it does not fail."""

    job: Job
    message: str
    is_fatal: bool = False


class Task(ABC):
    """Gives a stored `TaskSpec` the behaviour of its kind.

    To add a kind, subclass this in a new file and name it in `registry.py`. The defaults suit a
    folder whose `evaluate.py` calls the functions of a program.
    """

    scoring_kind = "function"  # Names its evaluator in the sandbox's `worker/task_kinds.py`.
    is_external = False
    """Whether it is another tool's task, whose scorer loads the program into its own process."""
    is_policy = False
    default_memory_mb = 1024
    traced_seeds = 0  # How many seeds a trace for a model may cover. With 0, none is made.
    recording_suffix = ".png"
    start_name = "the starting program"  # What messages call it.

    def __init__(self, spec: TaskSpec, read_file: ReadTaskFile) -> None:
        """`read_file` gives one of the task's files, from a plan or from a run's folder."""
        self.spec = spec
        self._read_file = read_file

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
            raise UsageError("--metric needs --command, or another tool's task folder.")
        if not self.is_policy and (settings.env_args or settings.max_steps):
            raise UsageError("--env-arg and --max-steps apply to Gymnasium environments only.")

    def with_limits(self, settings: Evaluation) -> Evaluation:
        """Fills in the limits on time and memory that nobody gave."""
        timeout = settings.timeout or _DEFAULT_TIMEOUT
        return msgspec.structs.replace(
            settings,
            timeout=timeout,
            call_timeout=min(settings.call_timeout or timeout, timeout),
            memory=settings.memory or self.default_memory_mb,
        )

    def stored_files(self, folder: Path) -> dict[str, bytes]:
        """Reads the copy of the task's files that a run keeps."""
        return read_stored_files(folder)

    def describe(self, environment: Environment) -> dict[str, Any]:
        """Returns the prompt variables that tell a model what a program for this task must do."""
        variables = {"task_template": "task-function.md", "documentation": "", "shows_output": True}
        return variables | {"environment": environment}

    def starting_program(self, environment: Environment) -> str:
        """Returns the code that a run begins with."""
        return str(self.spec.program)

    def other_starts(self, environment: Environment) -> tuple[str, ...]:
        """Returns other forms of a generated starting program, for a search to restart from."""
        return ()

    def fingerprint(self, code: str) -> str:
        """Returns a hash that equal programs share. Raises `InvalidProgram` for unusable code."""
        if self.spec.language != "python":
            return parsing.digest(code.strip())
        return parsing.fingerprint(code, is_policy=self.is_policy)

    def check_change(self, code: str, parent: str) -> None:
        """Raises `InvalidProgram` if a free operator has changed what it may not."""
        if parsing.frozen_parts(code) != parsing.frozen_parts(parent):
            message = "it changes text outside the EVOLVE-BLOCK markers"
            raise parsing.InvalidProgram("invalid", message)

    def file_set(self, code: str) -> FileSet:
        """Returns the files that a candidate's stored `code` stands for."""
        return OneFile(self.spec.file_name, code, self.spec.language)

    def job(
        self, code: str, seeds: Sequence[int], purpose: Purpose, state: SearchState | None
    ) -> Job:
        """Returns the job by which the sandbox scores a program. Outside a run, `state` is None."""
        return ProgramJob((code,), seeds=tuple(seeds))

    def probes(self, seed: int) -> list[Probe]:
        """Returns broken programs that ought to fail, to be tried before the search begins."""
        return []

    def start_error(self, rejected: events.Rejected) -> str:
        """Returns the message for a starting program that fails, with any advice."""
        hints = self.install_hints(f"{rejected.error}\n{rejected.detail}\n{rejected.output}")
        return "\n".join([f"The starting program fails: {rejected.error.rstrip('.')}.", *hints])

    def install_hints(self, error: str) -> list[str]:
        """Says how to install what the text of an error shows to be missing."""
        return missing.install_hints(error)

    def scoring(self, settings: Evaluation, files: dict[str, bytes]) -> Scoring:
        """Builds the instructions by which the sandbox scores a program."""
        assert settings.timeout and settings.call_timeout
        env_args = self.spec.env_args | settings.env_args
        if self.spec.holds_out_data:
            env_args["heldout_seeds"] = settings.heldout_seeds or ()
        with_keys = {
            name: keys.for_sandbox(files[name], Path(source))
            for name, source in self.spec.with_keys.items()
            if name in files
        }
        return Scoring(
            kind=self.scoring_kind,
            env_id=self.spec.env_id,
            env_args=env_args,
            files=runnable(files | with_keys),
            instances=self.spec.names,
            max_steps=settings.max_steps,
            allow_non_finite=self.spec.allow_non_finite,
            timeout=settings.timeout,
            call_timeout=settings.call_timeout,
        )

    def max_parts(self, episodes: int, slots: int) -> int:
        """Says into how many parts so many episodes are worth splitting, to run side by side."""
        return slots

    def first_score_warnings(self, metrics: dict[str, float], feedback: str) -> list[str]:
        """Returns warnings about the scorer that only the starting program's result reveals."""
        return []

    def passes_record(self, metrics: dict[str, float]) -> bool:
        """Says whether a program's metrics show it to be better than the best known."""
        return metrics.get("share_of_best_known", 0) > 1

    def can_draw(self, files: dict[str, bytes]) -> bool:
        """Says whether the sandbox can make a video or a picture of a program."""
        return False
