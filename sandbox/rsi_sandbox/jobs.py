"""Defines the jobs that the engine gives a sandbox. Each says what to run, and on which seeds."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from rsi_sandbox.call_protocol import Counterexample

Recording = Literal["file", "frames", "trace"]
"""Is an MP4 or PNG file, small frames to show in a terminal, or a `Trace` as JSON."""


class _Job(Struct, frozen=True, kw_only=True, tag=True):
    """A worker tells jobs apart by their class name, which their JSON has under `type`."""

    seeds: tuple[int, ...] = ()


class ProgramJob(_Job, frozen=True):
    """Asks for one-file programs to be scored on each seed.

    They may share a process, so they must be variants of one candidate.
    """

    programs: tuple[str, ...]
    max_steps: int | None = None  # It ends episodes before their own limit.
    record: Recording | None = None
    """Makes pictures of one program on one seed, or a trace that dwells on the first seed."""
    own_seeds: tuple[int, ...] = ()
    """For each policy, the seed that its environment gets in place of the job's only one."""


class SolveJob(_Job, frozen=True, kw_only=True):
    """Asks for the result of a function to be optimised. Its `recording` is a `Solved`, as JSON."""

    program: str
    function: str
    template: str  # The program, with a function that returns `given_value.READ_VALUE`.
    method: str
    settings: dict[str, float]  # The method's keyword arguments.
    state: bytes  # Where an earlier burst of this run of the method ended, if there was one.
    sign: int
    seed: int  # It seeds the method's own randomness.
    evaluations: int
    seconds: float


class ChangedFile(Struct, frozen=True):
    """Holds the new content of one of a repository's files."""

    content: bytes
    mode: int | None = None  # As `stat` gives it. If None, the file keeps the mode that it had.


ChangedFiles = dict[str, ChangedFile | None]
"""Maps the path of each file that differs from the snapshot to its content, or None if deleted."""


class ChangeJob(_Job, frozen=True, kw_only=True):
    """Asks for a repository to be built, checked and scored with some of its files changed."""

    files: ChangedFiles = {}
    clean: bool = False  # Whether to build from nothing, and not on top of the start's build.
    only: Literal["check", "command"] | None = None  # If set, the other of the two is left out.
    brings_tests: bool = False  # If so, the check may pass fewer tests than the start's did.
    unit: str | None = None  # The unit that the metric must be converted to.
    defers_check: bool = False  # If so, a slow check is left out, and the outcome says so.
    bars: tuple[float | None, ...] = ()
    """The command is stopped once its metric, as it goes, is behind two of these in a row."""
    sign: int = 1  # It is -1 if a lower metric is better.


class CallsJob(_Job, frozen=True, kw_only=True):
    """Asks whether a changed repository's Python functions do what the start's do.

    Its outcome has `calls`, or a failure if the change cannot be built. The check is not judged.
    """

    files: ChangedFiles
    seed: int
    editable: tuple[str, ...]  # The paths that may change. All other code is protected.
    clean: bool = False  # As in a `ChangeJob`.
    tolerance: float | None = None  # If None, 1e-9, or rounding error for narrower floats.
    known: tuple[Counterexample, ...] = ()  # These are tried first.
    known_only: bool = False  # Whether to try nothing else.
    suggested: tuple[str, ...] = ()
    """Holds snippets of Python, each ending in a call, which run on both versions."""

    def __post_init__(self) -> None:
        force_setattr(self, "seeds", (self.seed,))


class OutputsJob(_Job, frozen=True, kw_only=True):
    """Asks whether, on one seed, a changed repository prints and writes what the start does.

    Its outcome has `outputs`, or a failure if the changed repository's command fails.
    """

    files: ChangedFiles
    tolerance: float | None = None
    measured: tuple[str, ...] = ()  # The names of printed numbers that are meant to change.


class TraceJob(_Job, frozen=True, kw_only=True):
    """Asks what a repository's command runs and reads on one seed, and what computes its metric.

    Its outcome has `trace`, or a failure if the version cannot be built.
    """

    files: ChangedFiles = {}
    editable: tuple[str, ...]


class ProfileJob(_Job, frozen=True, kw_only=True):
    """Asks where a repository's command spends its time on one seed. Its outcome has `stacks`."""

    files: ChangedFiles = {}
    language: Literal["python", "compiled"]
    command: str | None = None  # If set, it is run in place of the sandbox's.
    seconds: float  # How long the command usually takes.
    is_wall_time: bool = True  # If the score is not, Python's start-up and imports are left out.


class TrialJob(_Job, frozen=True, kw_only=True):
    """Asks for another check or command than the sandbox's to be run, for up to `seconds`."""

    stage: Literal["check", "command"]
    command: str
    seconds: float


class StyleTool(Struct, frozen=True, kw_only=True):
    """Describes a formatter or a linter, and the files that it is to look at."""

    name: str
    probe: str  # This command succeeds if the tool is installed.
    command: str
    """A formatter's reads the file `$1` on its input, and prints it. A linter's is given `$@`."""
    formats: bool = False
    paths: tuple[str, ...] = ()


class StyleJob(_Job, frozen=True, kw_only=True):
    """Asks what formatters and linters find in a change. Its outcome has `style`."""

    files: ChangedFiles
    tools: tuple[StyleTool, ...]


_RepositoryJob = ChangeJob | CallsJob | OutputsJob | TraceJob | ProfileJob | TrialJob | StyleJob
Job = ProgramJob | SolveJob | _RepositoryJob


def outcome_count(job: Job) -> int:
    """Says how many outcomes a sandbox gives for a job: one for each program in it."""
    return len(job.programs) if isinstance(job, ProgramJob) else 1
