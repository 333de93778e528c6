"""Defines what a sandbox reports of a job: an observation for each seed, and what it cost."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from rsi_sandbox.call_protocol import CallsReport
from rsi_sandbox.profile_protocol import Stack
from rsi_sandbox.trace_protocol import CommandTrace


class Failure(Struct, frozen=True):
    """Says why a program has no score. `kind` is one of `worker.common.errors.FAILURE_KINDS`."""

    kind: str
    message: str
    detail: str = ""
    seed: int | None = None


class Output(Struct, frozen=True, gc=False):
    """Stands for something that a program printed, or for a file that it wrote."""

    digest: str
    size: int
    excerpt: str = ""
    results: str = ""  # For what a command printed, a digest that leaves out its measurements.


class Observation(Struct, frozen=True, omit_defaults=True, gc=False):
    """Says how one program did on one seed. Stored runs depend on these names."""

    seed: int
    score: float | None = None  # It is None if there is a failure.
    metrics: dict[str, float] = {}
    units: dict[str, str] = {}  # The unit of each metric that has one.
    harness: str = ""  # The benchmark harness whose result the score is, if there is one.
    benchmarks: tuple[str, ...] = ()  # The metrics that are its benchmarks' times, in seconds.
    seconds: float | None = None  # The wall time of a repository's command.
    peak_memory_mb: float | None = None
    outputs: dict[str, Output] = {}  # What it printed, and each file that it wrote, as `./PATH`.
    own_seeds: tuple[int, ...] = ()  # The seeds that a repository's command set for itself.
    curve: tuple[float, ...] = ()  # Some of the metric's values, if it was printed again and again.
    stopped_at: int = 0  # The printing of the metric at which the command was stopped, if it was.
    failure: Failure | None = None


class OutputsReport(Struct, frozen=True, kw_only=True):
    """Answers an `OutputsJob`."""

    difference: str = ""  # The first one, in a line for the user and for a model.
    compared: tuple[str, ...] = ()  # The streams and files in which anything could be compared.
    masked: int = 0  # How many values were left out, as measurements or as varying in the start.
    not_checked: str = ""  # Why nothing could be compared, if that was not for the masks.


class StyleReport(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Answers a `StyleJob`."""

    used: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # The tools that are not installed.
    complaints: tuple[str, ...] = ()  # The linters' lines, of kinds that the change adds to.
    formatted: dict[str, str] = {}  # The text that a formatter gives each file that it changes.


class Outcome(Struct, frozen=True, kw_only=True):
    """Holds one program's observations, in the order of the seeds, or just the one that failed."""

    observations: tuple[Observation, ...] = ()
    feedback: str = ""
    output: str = ""  # What it printed, cut to a length that suits a prompt.
    scorer_output: str = ""  # It may give answers away, so no prompt holds it.
    recording: bytes = b""
    calls: CallsReport | None = None  # It answers a `CallsJob`.
    outputs: OutputsReport | None = None  # It answers an `OutputsJob`.
    trace: CommandTrace | None = None  # It answers a `TraceJob`.
    stacks: tuple[Stack, ...] = ()  # They answer a `ProfileJob`.
    style: StyleReport | None = None  # It answers a `StyleJob`.
    check_seconds_saved: float = 0.0  # What a slow check takes, if the job has left it out.
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0

    @property
    def is_unchecked(self) -> bool:
        """Says whether a slow check was left out."""
        return self.check_seconds_saved > 0

    @property
    def failure(self) -> Failure | None:
        """Returns why the program has no score, if it has none."""
        return self.observations[-1].failure if self.observations else None

    @property
    def scores(self) -> tuple[float, ...]:
        """Returns the score on each seed, or nothing after a failure."""
        return tuple([each.score for each in self.observations if each.score is not None])

    @property
    def score(self) -> float | None:
        """Returns the mean score, or None after a failure."""
        return None if self.failure else self.mean

    @property
    def mean(self) -> float:
        """Returns the mean score of a program that has not failed."""
        return mean_of(self.scores)

    @property
    def metrics(self) -> dict[str, float]:
        """Returns the mean of each metric, over the seeds that gave it."""
        return mean_metrics(self.observations)


def failed(failure: Failure) -> tuple[Observation]:
    """Returns the observations of a program that has failed."""
    return (Observation(failure.seed or 0, failure=failure),)


def mean_of(scores: Sequence[float]) -> float:
    """Returns the mean of finite scores, which is finite even if their sum is not."""
    try:
        return fmean(scores)
    except OverflowError:
        return sum(score / len(scores) for score in scores)


def mean_metrics(observations: Sequence[Observation]) -> dict[str, float]:
    """Returns the mean of each metric, over the observations that have it."""
    values = defaultdict[str, list[float]](list)
    for observation in observations:
        for name, value in observation.metrics.items():
            values[name].append(value)
    return {name: mean_of(each) for name, each in values.items()}
