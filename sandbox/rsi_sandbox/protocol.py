"""Defines the `Sandbox` interface, and the data that the engine and a sandbox exchange."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, Literal, Protocol

from msgspec import Struct

Notify = Callable[[str], None]  # Shows the user one line of progress.
Recording = Literal["file", "frames"]  # An MP4 or PNG file, or small frames to show in a terminal.


class SandboxError(Exception):
    """Reports that the sandbox itself failed, through no fault of a candidate."""


class BadTask(Exception):
    """Reports a task that cannot be set up, such as an unknown environment or broken evaluator."""


class Scoring(Struct, frozen=True, kw_only=True):
    """Says how to score a program. It is sent to scorers, never to a candidate's process."""

    kind: str  # This is a key of `worker.task_kinds.TASK_KINDS`.
    env_id: str = ""
    env_args: dict[str, Any] = {}
    files: dict[str, bytes] = {}
    instances: tuple[str, ...] = ()  # If there are any, the scorer gets `instances[seed]`.
    max_steps: int | None = None
    allow_non_finite: bool = False
    suffix: str = ".py"
    cascade: tuple[float, ...] | None = None
    metric: str | None = None
    timeout: float = 60.0
    call_timeout: float = 60.0


class Resources(Struct, frozen=True, kw_only=True):
    """Says how many evaluations a worker runs at once (its slots), and what each may use."""

    slots: int = 1
    memory_mb: int = 1024
    scratch_mb: int = 128
    in_process: bool = False
    shares_task: bool = False  # The task's evaluator runs in the guest, which may read its files.


class Space(Struct, frozen=True, omit_defaults=True):
    """Describes a Gymnasium space. Bounds are inclusive, flattened, and None where infinite.

    A very large space has one `low` and one `high` for all its values.
    """

    kind: str
    text: str
    shape: tuple[int, ...] = ()
    dtype: str = ""
    low: tuple[float | None, ...] = ()
    high: tuple[float | None, ...] = ()
    parts: tuple["Space", ...] = ()
    keys: tuple[str, ...] = ()


class Environment(Struct, frozen=True):
    """Describes a Gymnasium task, as the sandbox found it. It is empty for other tasks."""

    doc: str = ""
    observation: Space | None = None
    action: Space | None = None
    max_steps: int = 0


class Report(Struct, frozen=True):
    """Describes a started sandbox: its Python, its libraries and any missing protections."""

    backend: str
    python: str
    libraries: tuple[str, ...]
    gaps: dict[str, str]  # Maps each missing protection to what a candidate could do without it.
    slots: int = 1

    @property
    def confined(self) -> bool:
        return "files" not in self.gaps and "network" not in self.gaps


class Failure(Struct, frozen=True):
    """Says why a program has no score. `kind` is one of `worker.common.errors.FAILURE_KINDS`."""

    kind: str
    message: str
    detail: str = ""
    seed: int | None = None


class Outcome(Struct, frozen=True, kw_only=True):
    """Holds the result of running one program on some seeds: a score for each, or a failure."""

    scores: tuple[float, ...] = ()
    metrics: dict[str, float] = {}
    feedback: str = ""
    output: str = ""
    recording: bytes = b""
    failure: Failure | None = None
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0

    @property
    def score(self) -> float | None:
        return None if self.failure else self.mean

    @property
    def mean(self) -> float:
        try:
            return fmean(self.scores)
        except OverflowError:  # Finite scores have a finite mean, even if their sum is not.
            return sum(score / len(self.scores) for score in self.scores)


class Sandbox(Protocol):
    """Scores programs in isolation from the engine."""

    @property
    def slots(self) -> int:
        """Return how many calls to `evaluate` it can currently work on at once."""

    async def evaluate(
        self,
        programs: Sequence[str],
        seeds: Sequence[int],
        max_steps: int | None = None,
        *,
        record: Recording | None = None,
    ) -> list[Outcome]:
        """Score each program on each seed. `max_steps` ends episodes before their own limit.

        `record` makes pictures of one program on one seed.
        Programs in one call may share a process, so they must be variants of one candidate.
        """
