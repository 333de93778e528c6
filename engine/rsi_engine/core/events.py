"""Everything that can happen in a run. A run is the list of these, and nothing else."""

from typing import Any, Literal

from msgspec import Struct, structs

from rsi_engine.config.spec import Spec
from rsi_engine.config.study import Study
from rsi_engine.core.commands import Command
from rsi_engine.operators.tune.chain import TuningChain
from rsi_engine.tasks.base import TaskSpec
from rsi_engine.util.errors import RunError
from rsi_sandbox.protocol import Report


class _Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=str.lower, gc=False):
    """The journal fills in `seq`, from 1, and `time`, in Unix seconds."""

    seq: int = 0
    time: float = 0.0


class Started(_Event, frozen=True, kw_only=True):
    id: str
    spec: Spec
    task: TaskSpec
    study: Study | None = None
    """Set for a training run or a lab, which then has no search."""


class Opened(_Event, frozen=True, kw_only=True):
    """An engine has its sandbox or device, and is at work: at the start, and at each resume."""

    pid: int
    sandbox: Report | None = None
    device: str | None = None


class Noticed(_Event, frozen=True, kw_only=True):
    text: str
    level: Literal["info", "warning", "trouble", "limit"] = "info"
    """A warning stays in the run's summary. Trouble lasts until a model next replies.

    A limit says what a lab's results do not show.
    """
    done: float | None = None
    """The share of a study that is done, where no curve tells it."""


class Asked(_Event, frozen=True, kw_only=True):
    """A candidate is ordered. The starting program's operator is `start`."""

    candidate: str
    operator: str
    parents: tuple[str, ...] = ()
    inspirations: tuple[str, ...] = ()
    model: str | None = None
    group: str | None = None
    """Its island, family or idea."""
    line: str | None = None
    """The name of its line of tuning."""
    generation: int | None = None
    guidance: str = ""
    """What the search adds to the prompt."""
    show_seeds: bool = True
    unlike: tuple[str, ...] = ()
    """Candidates that it must not resemble by more than `max_similarity`."""
    max_similarity: float | None = None
    values: dict[str, float] = {}
    """What the controller thought of each operator."""
    requested: bool = False
    """Whether it answers the user's oldest open request."""


class Consulted(_Event, frozen=True, kw_only=True):
    """A search puts a question of its own to a model: a plan, a vote or a reflection."""

    topic: str
    template: str
    candidates: tuple[str, ...] = ()
    variables: dict[str, Any] = {}
    model: str | None = None


class Replied(_Event, frozen=True, kw_only=True):
    """A model's answer, committed before it is read. It is for a candidate or for a topic."""

    candidate: str | None = None
    topic: str | None = None
    purpose: str
    model: str
    system: str
    prompt: str
    text: str
    reasoning: str = ""
    truncated: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = None
    seconds: float = 0.0


class Written(_Event, frozen=True, kw_only=True):
    """A candidate has code."""

    candidate: str
    code: str
    name: str = ""
    description: str = ""
    tuning: TuningChain | None = None
    unpruned: str = ""
    """The code with its terms of weight zero, for which a later line may yet find a use."""
    episodes: int = 0
    steps: int = 0


class Repaired(Written, frozen=True, kw_only=True):
    """A later revision of a candidate's code."""


class Rejected(_Event, frozen=True, kw_only=True):
    """A revision is no good. The candidate goes to repair, or fails.

    `kind` is a sandbox's (syntax, error, invalid, timeout, memory, crash), or reply (no program
    could be read from it), truncated, or similar.
    """

    candidate: str
    kind: str
    error: str
    detail: str = ""
    output: str = ""
    fingerprint: str | None = None
    episodes: int = 0
    steps: int = 0


class Scored(_Event, frozen=True, kw_only=True):
    candidate: str
    score: float
    scores: tuple[float, ...]
    fingerprint: str
    metrics: dict[str, float] = {}
    feedback: str = ""
    output: str = ""
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0


class Failed(_Event, frozen=True, kw_only=True):
    candidate: str
    error: str


class Skipped(_Event, frozen=True, kw_only=True):
    candidate: str
    reason: str
    fingerprint: str | None = None
    episodes: int = 0
    steps: int = 0


class Measured(_Event, frozen=True, kw_only=True):
    """More evidence on a leader. `fresh` may guide the search; `heldout` never does."""

    candidate: str
    panel: Literal["fresh", "heldout"]
    score: float | None
    scores: tuple[float, ...] = ()
    metrics: dict[str, float] = {}
    error: str | None = None
    episodes: int = 0
    steps: int = 0


class Recorded(_Event, frozen=True, kw_only=True):
    """The leader was filmed after a generation. `path` is within the run's folder."""

    candidate: str
    generation: int
    path: str | None
    error: str | None = None


class Decided(_Event, frozen=True, kw_only=True):
    """A search's own move, such as a migration or a cull. `text` says it in words."""

    kind: str
    text: str
    candidates: tuple[str, ...] = ()
    group: str | None = None
    data: dict[str, Any] = {}


class Observed(_Event, frozen=True, kw_only=True):
    """A point on an arm's curve: the mean over seeds, the quartiles, and each seed's own value."""

    chart: str
    axis: str
    arm: str
    x: float
    mean: float
    low: float
    high: float
    values: tuple[float | None, ...] = ()
    done: float
    """The share of the whole study that is done."""


class Referenced(_Event, frozen=True, kw_only=True):
    """A level to draw on a chart, such as the optimum."""

    chart: str
    name: str
    value: float


class Checkpointed(_Event, frozen=True, kw_only=True):
    file: str


class Concluded(_Event, frozen=True, kw_only=True):
    """A result, with its 95% interval. An arm's first is its headline."""

    arm: str
    metric: str
    mean: float
    low: float | None
    high: float | None
    n: int
    values: tuple[float | None, ...] = ()
    published: float | None = None


class Claimed(_Event, frozen=True, kw_only=True):
    """Whether a claim held. None: these seeds cannot tell."""

    text: str
    held: bool | None
    evidence: str
    p: float | None = None


class Steered(_Event, frozen=True, kw_only=True):
    id: str
    command: Command


class Stopped(_Event, frozen=True, kw_only=True):
    status: Literal["finished", "stopped", "failed"]
    reason: str
    exit_code: int = 0
    is_final: bool = False

    @classmethod
    def by(cls, error: RunError) -> "Stopped":
        return cls(
            status="failed", reason=str(error), exit_code=error.exit_code, is_final=error.is_final
        )

    def as_error(self, advice: str = "") -> RunError:
        error = RunError(self.reason if self.is_final else f"{self.reason} {advice}".strip())
        error.exit_code, error.is_final = self.exit_code, self.is_final
        return error


def content(event: _Event) -> dict[str, Any]:
    """All its fields but the journal's own."""
    return {k: v for k, v in structs.asdict(event).items() if k not in ("seq", "time")}


Event = (
    Started
    | Opened
    | Noticed
    | Asked
    | Consulted
    | Replied
    | Written
    | Repaired
    | Rejected
    | Scored
    | Failed
    | Skipped
    | Measured
    | Recorded
    | Decided
    | Observed
    | Referenced
    | Checkpointed
    | Concluded
    | Claimed
    | Steered
    | Stopped
)
