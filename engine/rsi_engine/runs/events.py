"""Defines every kind of event. A run is the list of its events, and nothing else.

An event's class name, in lower case, is its tag in stored runs and in `--json` output, and its
fields are the keys. Neither may change; a new field needs a default.
"""

from typing import Any, Literal

from msgspec import Struct, field, structs

from rsi_engine.config.origin import Origin
from rsi_engine.config.requirements import Results
from rsi_engine.config.space import Value
from rsi_engine.config.spec import Spec
from rsi_engine.config.study import Study
from rsi_engine.config.task import TaskSpec
from rsi_engine.runs.commands import Command
from rsi_engine.runs.findings import Finding, VerdictOutcome
from rsi_engine.runs.hot_spots import HotSpot
from rsi_engine.util.errors import RunError
from rsi_engine.util.stats import ONE_SIDED
from rsi_sandbox.call_protocol import CallsReport
from rsi_sandbox.outcomes import Observation, OutputsReport, StyleReport
from rsi_sandbox.protocol import Report
from rsi_sandbox.trace_protocol import CommandTrace

RoundPurpose = Literal["noise", "search", "pick", "test", "rescore"]
Simplification = Literal["none", "level", "drop", "tune", "round"]
ShortName = Literal["short", "shortest"]
Basis = Literal[
    "fresh seeds",
    "repeats",
    "validation instances",
    "validation repeats",
    "search data",
    "exact",
    "same program",
]


class _Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=str.lower, gc=False):
    """The event writer fills in `seq`, which counts from 1, and `time`, in Unix seconds."""

    seq: int = 0
    time: float = 0.0


class Started(_Event, frozen=True, kw_only=True):
    """The run was created, with these settings. Only training runs and labs have a `study`."""

    id: str
    spec: Spec
    task: TaskSpec
    study: Study | None = None
    origin: Origin | None = None  # Only a fork has one.


class Opened(_Event, frozen=True, kw_only=True):
    """An engine process began or resumed the run. Its events are in the storage `format` given."""

    pid: int = 0
    sandbox: Report | None = None
    device: str | None = None
    format: int = 1
    scorer: str = ""  # A hash of the task's files, by which a resume knows that they are the same.
    machine: str = ""  # Its processor and its system, in words.


class Froze(_Event, frozen=True, kw_only=True):
    """The machine slept or stood still for this long, which does not count as running time."""

    seconds: float


class Noticed(_Event, frozen=True, kw_only=True):
    """The engine has a message for the user.

    A `warning` is repeated in the run's summary, `trouble` is shown until a model next replies,
    and a `limit` says what a lab's results do not show.
    """

    text: str
    level: Literal["info", "warning", "trouble", "limit"] = "info"
    done: float | None = None
    """How much of a lab is done, from 0 to 1, in stages that draw no curve."""


class Asked(_Event, frozen=True, kw_only=True):
    """An operator was asked for a new candidate. The starting program's operator is `start`."""

    candidate: str
    operator: str
    parents: tuple[str, ...] = ()
    inspirations: tuple[str, ...] = ()  # Other candidates that the prompt shows for their ideas.
    model: str | None = None
    group: str | None = None  # The island, family or idea that the candidate belongs to.
    chain: str | None = field(default=None, name="line")
    """Names a sequence of proposals in which the operator continues from its last state."""
    generation: int | None = None
    guidance: str = ""  # Text that the search adds to the prompt.
    show_seeds: bool = True
    unlike: tuple[str, ...] = ()
    """Candidates that the new program must not resemble by more than `max_similarity`."""
    max_similarity: float | None = None
    move: Literal["continue", "polish", "widen", "restart"] | None = None
    """What the controller had `tune` do with its chain."""
    progress: dict[str, Any] = {}  # What it knew of that chain, for training the DQN.
    values: dict[str, float] = {}  # The value that it gave to each move, or else to each operator.
    requested: bool = False
    """Whether the candidate answers the user's oldest open `Breed` or `Submit` command."""


class Consulted(_Event, frozen=True, kw_only=True):
    """The search asked a model a question of its own, for a plan, a vote or a reflection."""

    topic: str
    template: str
    candidates: tuple[str, ...] = ()
    variables: dict[str, Any] = {}
    model: str | None = None


class Sent(_Event, frozen=True, kw_only=True):
    """A paid call is about to be made. It ends with a `Replied` or an `Unanswered`."""

    candidate: str | None = None
    topic: str | None = None
    model: str
    max_dollars: float


class Unanswered(_Event, frozen=True, kw_only=True):
    """A paid call ended with no reply. `dollars` is the most that may have been billed for it."""

    candidate: str | None = None
    topic: str | None = None
    model: str
    dollars: float
    reason: str


class Replied(_Event, frozen=True, kw_only=True):
    """A model replied, for a candidate or to a topic. The reply is saved before it is read."""

    candidate: str | None = None
    topic: str | None = None
    purpose: str
    model: str
    system: str
    prompt: str
    text: str
    reasoning: str = ""
    truncated: bool = False
    refused: bool = False  # Whether the model declined, or a content filter ended the reply.
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # These two are parts of `input_tokens`.
    cache_write_tokens: int = 0
    dollars: float | None = None
    is_upper_bound: bool = False  # Whether `dollars` is only the most that it can have cost.
    seconds: float = 0.0
    diff: str | None = None  # What a coding agent changed in its copy of the files.
    failure: str | None = None  # How the agent failed, or what but `--max-tokens` cut the reply.


class Written(_Event, frozen=True, kw_only=True):
    """A candidate got its code. The last three fields say what the operator spent on making it."""

    candidate: str
    code: str
    name: str = ""
    description: str = ""
    operator_state: dict[str, Any] | None = field(default=None, name="tuning")
    """Whatever the operator needs in order to continue from here. Only that operator reads it."""
    unpruned: str = ""
    """The code before terms with a weight of zero were removed, if there were any."""
    params: dict[str, Value] = {}  # The value that the code gives each setting of the run's space.
    other_starts: tuple[str, ...] = ()  # Other forms of the starting program, to restart from.
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0


class Repaired(Written, frozen=True, kw_only=True):
    """A candidate whose code had failed got new code."""


class Rejected(_Event, frozen=True, kw_only=True):
    """A candidate's code, or the reply that should hold it, is unusable. A repair may follow.

    `kind` is one of the sandbox's (syntax, error, invalid, timeout, memory, crash), or `reply`
    if no program could be read from the reply, or `truncated`, or `similar`, or `read` if the reply
    only asks to see the files that `detail` lists, or `agent` if a coding agent failed,
    or `refused` if the model declined, or `finding` if it has a `score` but the judge refuses it.
    """

    candidate: str
    kind: str
    error: str
    detail: str = ""
    output: str = ""
    fingerprint: str | None = None
    score: float | None = None
    findings: tuple[Finding, ...] = ()
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0


class Scored(_Event, frozen=True, kw_only=True):
    """A candidate was scored on the search's seeds. `score` is the mean of `scores`."""

    candidate: str
    score: float
    scores: tuple[float, ...]
    fingerprint: str
    metrics: dict[str, float] = {}
    feedback: str = ""
    output: str = ""
    trace: str = ""  # How the program behaved, in words. Only a run with a model has these two.
    contract: str = ""  # The calls that the scorer makes. Only the starting program has this.
    observations: tuple[Observation, ...] = ()  # A policy has none.
    hot_spots: tuple[HotSpot, ...] = ()  # A repository's leader has them, in a run with a model.
    is_unchecked: bool = False  # Whether a slow `--check` was not run, for want of a clear lead.
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0


class Failed(_Event, frozen=True, kw_only=True):
    """A candidate ended with an error, and will not be repaired again."""

    candidate: str
    error: str


class Skipped(_Event, frozen=True, kw_only=True):
    """A candidate ended with neither a score nor an error, for example as a duplicate."""

    candidate: str
    reason: str
    given_back: bool = False  # Whether it spends no proposal, since no model would take it on.
    fingerprint: str | None = None
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0


class Measured(_Event, frozen=True, kw_only=True):
    """A candidate was scored again: on fresh seeds, to confirm it, or on the held-out seeds."""

    candidate: str
    panel: Literal["fresh", "heldout"]
    score: float | None
    scores: tuple[float, ...] = ()
    metrics: dict[str, float] = {}
    error: str | None = None
    episodes: int = 0
    steps: int = 0


class Promoted(_Event, frozen=True, kw_only=True):
    """A candidate that was tied with the best one took its place, after fresh seeds were tried."""

    candidate: str


class Calibrated(_Event, frozen=True, kw_only=True):
    """The engine measured the task's noise, by scoring one program several times."""

    by_seed: bool  # Whether the score changes with the seed.
    by_repeat: bool  # Whether it changes on one and the same seed, as a timing does.
    fresh_seeds: bool  # Whether seeds drawn at random give the scorer new cases.
    is_suspected: bool = (
        False  # Whether to search as if there were noise, though none may show yet.
    )
    deviation: float = 0.0
    text: str = ""  # It says the same in words, and what confirming a winner will cost.


class Scheduled(_Event, frozen=True, kw_only=True):
    """A round began, in which these candidates take turns to be scored on `batch` of the seeds."""

    purpose: RoundPurpose
    candidates: tuple[str, ...]
    seeds: tuple[int, ...]
    batch: int
    deadline: float | None = None  # The running time, in seconds, at which the round is cut short.
    stage: int = 0  # Counts the earlier rounds of the same test.
    most_pairs: int | None = None  # The pairs of the whole test, if it does not end early.
    chance: float = ONE_SIDED  # The whole test's chance of showing a false gain.


class Repeated(_Event, frozen=True, kw_only=True):
    """A candidate was scored on its next batch of seeds in the latest round, or failed on it."""

    candidate: str
    scores: tuple[float, ...] = ()
    observations: tuple[Observation, ...] = ()  # Only the rounds that the judge reads have these.
    left_out: tuple[int, ...] = ()  # The seeds that have no score, since the start fails on them.
    error: str | None = None
    episodes: int = 0
    steps: int = 0


class Confirming(_Event, frozen=True, kw_only=True):
    """The search ended, and up to `evaluations` will now go to picking and testing a winner."""

    reason: str
    spent: tuple[str, ...] = ()  # The limits of the budget that the search has used its share of.
    evaluations: int
    extra_pairs: int = 0  # So many pairs of them are for the test, on top of its usual share.
    deadline: float | None = None


class Picked(_Event, frozen=True, kw_only=True):
    """A candidate was picked as the winner. It is the best, unless the search resumes."""

    candidate: str


class Ablated(_Event, frozen=True, kw_only=True):
    """The winner was scored without one hunk of its patch, to see whether the gain needs it."""

    candidate: str
    hunk: int  # It counts from 0, and hunks that depend on each other count as one.
    place: str  # The file and line of each.
    needed: bool
    error: str | None = None  # How the winner fails without the hunk, if it does.
    episodes: int = 0
    steps: int = 0


class Inspected(_Event, frozen=True, kw_only=True):
    """The sandbox did a job for the judge. `error` says how the candidate failed in it."""

    candidate: str
    topic: str
    error: str | None = None
    detail: str = ""
    calls: CallsReport | None = None
    outputs: OutputsReport | None = None
    trace: CommandTrace | None = None
    style: StyleReport | None = None


class Refused(_Event, frozen=True, kw_only=True):
    """The judge refused a candidate after it was scored. It now counts as failed."""

    candidate: str
    error: str
    findings: tuple[Finding, ...]


class Required(_Event, frozen=True, kw_only=True):
    """The engine decided whether a repository's candidates must give the start's results."""

    results: Results
    reason: str


class Protected(_Event, frozen=True, kw_only=True):
    """The engine watched the start's commands, and settled which files a candidate may change."""

    trace: CommandTrace
    files: dict[str, str] = {}  # Those that are now protected too, each with the reason.
    unlocked: tuple[str, ...] = ()  # Those that are ordinary source, though named like a test.


class Tested(_Event, frozen=True, kw_only=True):
    """The judge gave its verdict on the winner. `Verdict` explains the fields."""

    candidate: str
    improved: bool
    start: float
    best: float | None
    low: float | None
    high: float | None
    n: int
    basis: Basis
    outcome: VerdictOutcome | None = None
    unit: str | None = None
    ratio_low: float | None = None
    ratio_high: float | None = None
    is_fitted: bool = False  # Whether `solve` optimised the winner's numbers against the scorer.
    confidence: float = 0.95  # That of the interval.
    is_one_input: bool = False  # Whether nothing that a repository's command does follows the seed.
    findings: tuple[Finding, ...] = ()
    refused: str | None = None  # If the start is kept, the candidate that the findings are about.

    @property
    def shows_loss(self) -> bool:
        """Says whether the winner is shown to be worse, so that the start is the best."""
        return self.high is not None and self.high < 0


class Baselined(_Event, frozen=True, kw_only=True):
    """Random actions and the best constant action were scored on the held-out seeds."""

    random: tuple[float, ...] = ()  # These two are empty if the environment refused an action.
    constant: tuple[float, ...] = ()
    action: str | None = None  # The constant action, as Python.
    fresh_score: float | None = None  # Its mean on the fresh seeds that picked it.
    threshold: float | None = None  # The score at which the environment counts as solved.


class Shortening(_Event, frozen=True, kw_only=True):
    """Up to about `episodes` will now go to finding a shorter policy than the best, if any do."""

    candidate: str
    numbers: int  # How many tunable numbers the best policy has.
    episodes: int = 0
    deadline: float | None = None
    lacks_budget: bool = False
    no_loss: float = 0.0  # These two are the most that `short.py` and `shortest.py` may lose.
    small_loss: float = 0.0


class Shortened(_Event, frozen=True, kw_only=True):
    """A trial was made from the one at the index `parent`, and scored. Trial 0 is the best."""

    change: Simplification
    parent: int = 0
    cuts: tuple[int, ...] = ()  # The offsets in the parent's code at which something was dropped.
    code: str
    numbers: int
    scores: tuple[float, ...] = ()  # All trials share their seeds. One that fails has no scores.
    episodes: int = 0
    steps: int = 0


class Compared(_Event, frozen=True, kw_only=True):
    """The trial at this index was scored on the seeds that test the short programs."""

    trial: int
    scores: tuple[float, ...] = ()
    episodes: int = 0
    steps: int = 0


class Offered(_Event, frozen=True, kw_only=True):
    """A short program passed its test, and was scored on the held-out seeds."""

    name: ShortName
    code: str
    numbers: int
    max_loss: float  # The most that it loses against the best, with 95% confidence.
    heldout: float | None = None
    error: str | None = None


class Recorded(_Event, frozen=True, kw_only=True):
    """The best candidate was filmed after a generation. `path` is within the run's folder."""

    candidate: str
    generation: int
    path: str | None
    error: str | None = None


class Decided(_Event, frozen=True, kw_only=True):
    """The search changed its population, as in a migration or a cull. `text` says how."""

    kind: str
    text: str
    candidates: tuple[str, ...] = ()
    group: str | None = None
    data: dict[str, Any] = {}


class Observed(_Event, frozen=True, kw_only=True):
    """A study added a point to a curve: the mean over seeds, the quartiles, and each value."""

    chart: str
    axis: str
    arm: str
    x: float
    mean: float
    low: float
    high: float
    values: tuple[float | None, ...] = ()
    done: float  # How much of the whole study is done, from 0 to 1.


class Referenced(_Event, frozen=True, kw_only=True):
    """A study added a reference level to a chart, such as the optimum."""

    chart: str
    name: str
    value: float


class Checkpointed(_Event, frozen=True, kw_only=True):
    """A study saved a checkpoint, from which a resume will continue."""

    file: str


class Concluded(_Event, frozen=True, kw_only=True):
    """A study reported a result, with its 95% interval. An arm's first result is its main one."""

    arm: str
    metric: str
    mean: float
    low: float | None
    high: float | None
    n: int
    values: tuple[float | None, ...] = ()
    published: float | None = None


class Claimed(_Event, frozen=True, kw_only=True):
    """A lab tested a claim. `held` is None if its seeds were too few to tell."""

    text: str
    held: bool | None
    evidence: str
    p: float | None = None


class Steered(_Event, frozen=True, kw_only=True):
    """The engine accepted a command from the user. `id` is the name of the command's file."""

    id: str
    command: Command


class Stopped(_Event, frozen=True, kw_only=True):
    """The engine process ended. If `is_final`, a resume would only end the same way."""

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
        error.exit_code = self.exit_code
        error.is_final = self.is_final
        return error


def content(event: _Event) -> dict[str, Any]:
    """Returns the event's fields, without `seq` and `time`."""
    return {k: v for k, v in structs.asdict(event).items() if k not in ("seq", "time")}


Settled = Scored | Failed | Skipped  # Each candidate ends with exactly one of these.
_RunEvent = Started | Opened | Froze | Noticed | Steered | Sent | Unanswered | Stopped
_CandidateEvent = Asked | Replied | Written | Repaired | Rejected | Settled | Measured | Promoted
_StudyEvent = Observed | Referenced | Checkpointed | Concluded | Claimed
_NoiseEvent = Calibrated | Scheduled | Repeated | Confirming | Picked | Ablated
_JudgeEvent = Required | Protected | Inspected | Refused | Tested
PolicyReport = Baselined | Shortening | Shortened | Compared | Offered
Event = (
    _RunEvent
    | _CandidateEvent
    | Consulted
    | Decided
    | Recorded
    | _NoiseEvent
    | _JudgeEvent
    | PolicyReport
    | _StudyEvent
)
