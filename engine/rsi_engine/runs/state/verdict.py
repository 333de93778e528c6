"""Defines the verdict of a run as users get it: in numbers, in findings and as a sentence."""

from dataclasses import dataclass

from rsi_engine.config.task import TaskSpec
from rsi_engine.runs import events
from rsi_engine.runs.findings import Finding, VerdictOutcome, first_failure
from rsi_engine.runs.state.candidates import START
from rsi_engine.util.amounts import amount
from rsi_engine.util.words import counted
from rsi_sandbox.worker.commands import units

_OPENINGS = {"improved": "Improved", "no-gain": "No gain shown", "refused": "Refused"}
_ONE_INPUT = "on the benchmark's own input only"
_FITTED = " Its numbers were optimised against the scorer, and may use any tolerance that it has."
_MAX_DIGITS = 8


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
    ratio_low, ratio_high = _ratio_interval(test, task) or (None, None)
    caveat = _FITTED if test.is_fitted and test.improved else ""
    return Verdict(
        improved=test.improved,
        start=test.start,
        best=test.best,
        low=test.low,
        high=test.high,
        n=test.n,
        text=f"{_OPENINGS[test.outcome]}: {_grounds(test, task)}{caveat}",
        outcome=test.outcome,
        ratio=_ratio(test, task),
        ratio_low=ratio_low,
        ratio_high=ratio_high,
        unit=test.unit,
        findings=test.findings,
    )


def _ratio(test: events.Tested, task: TaskSpec) -> float | None:
    if test.unit is None or test.best is None or min(test.start, test.best) <= 0:
        return None
    return test.best / test.start if task.maximise else test.start / test.best


def _ratio_interval(test: events.Tested, task: TaskSpec) -> tuple[float, float] | None:
    ratio = _ratio(test, task)
    if ratio is None:
        return None
    if test.ratio_low is not None and test.ratio_high is not None:
        return test.ratio_low, test.ratio_high
    return (ratio, ratio) if test.low == test.high else None


def _grounds(test: events.Tested, task: TaskSpec) -> str:
    failure = first_failure(test.findings)
    if failure and test.refused:
        cause = failure.detail.rstrip(".")
        return f"{test.refused} scored better, but {cause}. The starting program is kept."
    if failure:
        return f"{failure.detail.rstrip('.')}."
    if test.candidate == START:
        start = _score(test.start, test)
        return f"no program beat the starting one, which scores {start}."
    if task.change and not task.change.measured:
        return "the change touches only protected files. To measure one, give its path to --edit."
    if test.basis == "same program":
        return "the change leaves the measured code as it was, comments and layout aside."
    change = _change_in_words(test, task)
    if test.basis == "exact":
        where = f", {_ONE_INPUT}" if test.is_one_input else ""
        return f"{change}{where}. The score is exact."
    if test.basis == "search data":
        return f"{change}, on the search's own data only."
    interval = f"{_interval_in_words(test, task)}, " if test.n > 1 else ""
    where = f", {_ONE_INPUT}" if test.is_one_input else ""
    return f"{change} ({interval}on {_count(test, task)}){where}.{_note_if_worse(test, task)}"


def _change_in_words(test: events.Tested, task: TaskSpec) -> str:
    assert test.best is not None
    change = f"{_score(test.start, test)} → {_score(test.best, test)}"
    ratio = _ratio(test, task)
    if ratio is None or _ratio_interval(test, task) is None:
        return (
            f"{change}, a gain of {amount(task.sign * (test.best - test.start) + 0.0, test.unit)}"
        )
    better = "better" if units.quantity(str(test.unit)) == "size" else "as fast"
    return f"{change}, {_times(ratio)} times {better}"


def _interval_in_words(test: events.Tested, task: TaskSpec) -> str:
    assert test.low is not None and test.high is not None
    ends = [amount(test.low, test.unit), amount(test.high, test.unit)]
    ratios = _ratio_interval(test, task)
    if ratios:
        ends = [_times(ratio) for ratio in ratios]
    risk = float(f"{100 * (1 - test.confidence):.1g}")
    return f"{100 - risk:.10g}% interval {ends[0]} to {ends[1]}"


def _times(ratio: float) -> str:
    """Writes a ratio with enough digits to show which side of 1 it is on."""
    written = (amount(ratio, None, digits) for digits in range(3, _MAX_DIGITS))
    return next((each for each in written if each != "1"), "1")


def _count(test: events.Tested, task: TaskSpec) -> str:
    if task.repository and test.basis == "repeats":
        return f"{counted(test.n, 'pair')} of runs"
    return counted(test.n, test.basis.removesuffix("s"))


def _score(score: float, test: events.Tested) -> str:
    return amount(score, test.unit, 4 if test.unit else 6)


def _note_if_worse(test: events.Tested, task: TaskSpec) -> str:
    if not test.shows_loss:
        return ""
    if task.change:
        return " The change is worse than the base."
    return f" {test.candidate} is worse, so the starting program is kept."
