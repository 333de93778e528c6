"""What the engine and a sandbox say to each other."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, Literal, Protocol

from msgspec import Struct

Notify = Callable[[str], None]
"""Takes a line of progress for the user."""
Recording = Literal["file", "frames"]
"""An MP4 or a PNG; or small frames for a terminal, which `worker.recording.unpack` reads."""


class SandboxError(Exception):
    """The machinery failed. No candidate is to blame."""


class BadTask(Exception):
    """The task cannot be set up: an unknown environment, say, or a broken evaluator."""


class Scoring(Struct, frozen=True, kw_only=True):
    """How to score a program. It reaches scorers only, never a candidate's process."""

    kind: Literal["policy", "function", "openevolve", "shinka"]
    env_id: str = ""
    env_args: dict[str, Any] = {}
    files: dict[str, bytes] = {}
    max_steps: int | None = None
    allow_non_finite: bool = False
    suffix: str = ".py"
    cascade: tuple[float, ...] | None = None
    metric: str | None = None
    timeout: float = 60.0
    call_timeout: float = 60.0


class Resources(Struct, frozen=True, kw_only=True):
    slots: int = 1
    memory_mb: int = 1024
    scratch_mb: int = 128
    in_process: bool = False
    shares_task: bool = False
    """Whether candidates may read the task's files, since its scorer runs in their process."""


class Space(Struct, frozen=True, omit_defaults=True):
    """A Gymnasium space as plain data. Bounds are inclusive, flat, and None where infinite.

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
    """What a scorer found out about a Gymnasium task. Empty for other tasks."""

    doc: str = ""
    observation: Space | None = None
    action: Space | None = None
    max_steps: int = 0


class Report(Struct, frozen=True):
    """A started sandbox, as probed from inside."""

    backend: str
    python: str
    libraries: tuple[str, ...]
    gaps: dict[str, str]
    """Protections that are not in force: for each name, what a candidate could do."""
    slots: int = 1

    @property
    def confined(self) -> bool:
        return "files" not in self.gaps and "network" not in self.gaps


class Failure(Struct, frozen=True):
    kind: str
    message: str
    detail: str = ""
    seed: int | None = None


class Outcome(Struct, frozen=True, kw_only=True):
    """One program on a list of seeds: a score for each, or a failure."""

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
    @property
    def slots(self) -> int:
        """How many calls it can work on at once, just now."""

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
