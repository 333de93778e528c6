"""Defines the verdict of a run as users get it: in numbers, in findings and as a sentence."""

from dataclasses import dataclass

from rsi_engine.config.task import TaskSpec
from rsi_engine.runs import events
from rsi_engine.runs.findings import Finding, VerdictOutcome
from rsi_engine.runs.state.verdict_wording import ratio_interval, ratio_of, wording_of


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Says whether the winner beat the starting program, on scores that took no part in the search.

    `start` and `best` are the test's means, in the task's units. `low` and `high` bound the gain
    with 95% confidence, and are positive when the winner is better. `n` counts pairs of scores.
    Where scores are tested as ratios, the means are geometric, and leave out a timing's outliers.
    A change that is refused before it is tested has no `best`, `low` or `high`.
    """

    improved: bool
    start: float
    best: float | None
    low: float | None
    high: float | None
    n: int
    text: str  # The verdict as a sentence.
    outcome: VerdictOutcome
    ratio: float | None  # For a time, a rate or a size: how many times better the winner is.
    ratio_low: float | None = None  # These two are its interval.
    ratio_high: float | None = None
    unit: str | None
    findings: tuple[Finding, ...]

    def __str__(self) -> str:
        return self.text


def verdict_of(test: events.Tested, task: TaskSpec) -> Verdict:
    """Returns the verdict that a test's event stands for."""
    assert test.outcome
    ratio_low, ratio_high = ratio_interval(test, task) or (None, None)
    return Verdict(
        improved=test.improved,
        start=test.start,
        best=test.best,
        low=test.low,
        high=test.high,
        n=test.n,
        text=wording_of(test, task).sentence,
        outcome=test.outcome,
        ratio=ratio_of(test, task),
        ratio_low=ratio_low,
        ratio_high=ratio_high,
        unit=test.unit,
        findings=test.findings,
    )
