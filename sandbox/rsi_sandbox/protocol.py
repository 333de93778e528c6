"""Defines the `Sandbox` interface, and what a sandbox is told of a task and tells of itself."""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from rsi_sandbox.jobs import Job
from rsi_sandbox.outcomes import Outcome

SNAPSHOT = "snapshot.zip"
Notify = Callable[[str], None]  # Shows the user one line of progress.


GAPS = {
    "files": "read and change your files",
    "secrets": "read the task's own files and other candidates' scratch folders",
    "network": "use the network",
    "signals": "signal other processes",
    "children": "leave processes behind",
    "memory": "use any amount of memory",
    "disk": "fill the disk with many files",
    "processes": "start any number of processes",
    "score": "tamper with its own score",
}
"""This maps each protection's name to what a candidate can do without it."""


class SandboxError(Exception):
    """Reports that the sandbox itself failed, through no fault of a candidate."""


class BadTask(Exception):
    """Reports a task that cannot be set up, such as an unknown environment or broken evaluator."""


class Commands(Struct, frozen=True, kw_only=True):
    """Says how to score a repository, whose files are in `Scoring.files[SNAPSHOT]`."""

    root: str  # The repository's absolute path, at which commands also see their workspace.
    command: str
    setup: str | None = None
    check: str | None = None
    holdout: str | None = None
    heldout_seeds: tuple[int, ...] = ()  # On these, `holdout` runs in place of `command`.
    metric: str | None = None
    guarded: tuple[str, ...] = ()  # Other metrics that must be read, wherever they are printed.
    variables: dict[str, str] = {}  # The user's environment variables that find the toolchain.
    ignored: tuple[str, ...] = ()  # Paths under `root` that commands see, but the snapshot lacks.
    caches: tuple[str, ...] = ()  # Paths among those that commands must make for themselves.
    timeout: float | None = None  # If None, these two follow what the unchanged repository uses.
    memory_mb: int | None = None


class TaskImage(Struct, frozen=True, kw_only=True):
    """Describes the Docker image that a SkyDiscover or Harbor task brings."""

    context: str  # The task's folder that holds the Dockerfile.
    name: str | None = None  # An image that the task names, which is used if Docker has it.
    solution: str | None = None  # Where a Harbor task's tests look for the program.
    is_required: bool = False  # If not, the scorer may run on this machine's tools instead.


class Scoring(Struct, frozen=True, kw_only=True):
    """Says how to score a program. It is sent to scorers, never to a candidate's process."""

    kind: str  # This is a key of `worker.task_kinds.TASK_KINDS`.
    env_id: str = ""
    env_args: dict[str, Any] = {}
    files: dict[str, bytes] = {}  # A name that ends in "/" is an empty folder.
    instances: tuple[str, ...] = ()  # If there are any, the scorer gets `instances[seed]`.
    max_steps: int | None = None
    allow_non_finite: bool = False
    timeout: float = 60.0
    call_timeout: float = 60.0
    commands: Commands | None = None

    # The rest describe another tool's task.
    name: str = "task"  # The name of its folder.
    script: str = ""  # The file that scores.
    suffix: str = ".py"
    cascade: tuple[float, ...] | None = None
    metric: str | None = None
    features: tuple[str, ...] = ()  # Metrics that describe a program, and are no part of its score.
    test_seeds: tuple[int, ...] = ()  # On these, SkyDiscover's script runs in `test` mode.
    image: TaskImage | None = None


class Resources(Struct, frozen=True, kw_only=True):
    """Says how many evaluations a worker runs at once (its slots), and what each may use."""

    slots: int = 1
    memory_mb: int = 1024
    scratch_mb: int = 128
    in_process: bool = False
    is_external: bool = False
    """Whether another tool's scorer runs in the guest, with this machine's tools and GPUs."""
    mounted: dict[str, str] = {}  # Maps a name in the task's folder to large data on this machine.

    @property
    def shares_task(self) -> bool:
        """Says whether the task's scorer runs in the guest, which may then read its files."""
        return self.in_process or self.is_external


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
    names: tuple[str, ...] = ()  # What a MuJoCo model calls each number, or "" if it does not.


class Environment(Struct, frozen=True):
    """Describes a Gymnasium task, as the sandbox found it. It is empty for other tasks."""

    doc: str = ""
    observation: Space | None = None
    action: Space | None = None
    max_steps: int = 0
    reward_threshold: float | None = None  # The mean return from which it counts as solved.
    class_name: str = ""  # With its module. It is empty if a wrapper has changed the spaces.


class Report(Struct, frozen=True):
    """Describes a started sandbox: its Python, its libraries and any missing protections."""

    backend: str
    python: str
    libraries: tuple[str, ...]
    gaps: dict[str, str]  # Maps each missing protection to what a candidate could do without it.
    slots: int = 1
    uses_own_image: bool | None = None  # It is None if the task brings no image.
    note: str = ""  # Says what was used in place of that image or left out of the task, and why.
    can_solve: bool = False  # Whether it takes a `SolveJob`.

    @property
    def confined(self) -> bool:
        return "files" not in self.gaps and "network" not in self.gaps


class Trace(Struct, frozen=True):
    """Describes in words how a program behaved, for a model to read."""

    text: str = ""
    contract: str = ""  # The functions that the scorer called, with the shapes of their values.


class Solved(Struct, frozen=True):
    """Says what a `SolveJob` reached, or why the function does not suit it."""

    refusal: str = ""
    count: int = 0  # How many numbers the function returns.
    is_whole: bool = False
    source: str = ""  # The best result of this run of the method, as a Python expression.
    fitness: float | None = None
    typical_loss: float = 0.0  # What a large change to one number costs. Greedy runs measure it.
    state: bytes = b""  # It is empty once the run of the method is over.


class Sandbox(Protocol):
    """Scores programs in isolation from the engine."""

    @property
    def slots(self) -> int:
        """Return how many calls to `evaluate` it can currently work on at once."""

    async def evaluate(self, job: Job) -> list[Outcome]:
        """Does a job, and returns an outcome for each of its programs."""
