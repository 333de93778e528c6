"""Puts the test of a winner into words, as one sentence or as the parts of a result screen."""

from typing import NamedTuple

from rsi_engine.config.task import TaskSpec
from rsi_engine.runs import events
from rsi_engine.runs.findings import first_failure
from rsi_engine.runs.state.candidates import START
from rsi_engine.util.amounts import amount, measured
from rsi_engine.util.words import counted
from rsi_sandbox.worker.commands import units

_OPENINGS = {"improved": "Improved", "no-gain": "No gain shown", "refused": "Refused"}
_ONE_INPUT = "on the benchmark's own input only"
_FITTED = "Its numbers were optimised against the scorer, and may use any tolerance that it has."
_MAX_DIGITS = 8


class Wording(NamedTuple):
    """Holds the parts of a verdict. It has either a `reason`, or a `change` and its `gain`."""

    opening: str  # Such as `Improved`.
    reason: str = ""  # Why there is no gain to speak of.
    change: str = ""  # Such as `310 ms → 152 ms`.
    gain: str = ""  # Such as `2.04 times as fast`.
    interval: str = ""  # Such as `95% interval 1.95 to 2.13`.
    sample: str = ""  # Such as `on 6 pairs of runs`.
    scope: str = ""  # The data that the result is limited to, if it is.
    notes: tuple[str, ...] = ()  # Whole sentences.

    @property
    def sentence(self) -> str:
        """Joins the parts."""
        grounds = self.reason or f"{self.change}, {self.gain}"
        if self.sample:
            grounds += f" ({', '.join(filter(None, [self.interval, self.sample]))})"
        if self.scope:
            grounds += f", {self.scope}"
        return " ".join([f"{self.opening}: {grounds}.", *self.notes])


def wording_of(test: events.Tested, task: TaskSpec) -> Wording:
    """Returns the parts of the verdict that a test's event stands for."""
    assert test.outcome
    opening = _OPENINGS[test.outcome]
    reason = _reason(test, task)
    if reason:
        kept = ("The starting program is kept.",) if test.refused else ()
        return Wording(opening, reason, notes=kept)
    assert test.best is not None
    is_sampled = test.basis not in ("exact", "search data")
    return Wording(
        opening,
        change=f"{score_in_words(test.start, test)} → {score_in_words(test.best, test)}",
        gain=_gain(test, task),
        interval=_interval(test, task) if is_sampled and test.n > 1 else "",
        sample=f"on {_count(test, task)}" if is_sampled else "",
        scope=_scope(test),
        notes=_notes(test, task),
    )


def ratio_of(test: events.Tested, task: TaskSpec) -> float | None:
    """Says how many times better the winner is, if the score is a time, a rate or a size."""
    if test.unit is None or test.best is None or min(test.start, test.best) <= 0:
        return None
    return test.best / test.start if task.maximise else test.start / test.best


def ratio_interval(test: events.Tested, task: TaskSpec) -> tuple[float, float] | None:
    """Returns the ends of that ratio's interval, if the test gave them."""
    ratio = ratio_of(test, task)
    if ratio is None:
        return None
    if test.ratio_low is not None and test.ratio_high is not None:
        return test.ratio_low, test.ratio_high
    return (ratio, ratio) if test.low == test.high else None


def ratio_in_words(ratio: float, test: events.Tested) -> str:
    """Writes a ratio as in `2.04 times as fast`."""
    better = "better" if units.quantity(str(test.unit)) == "size" else "as fast"
    return f"{_times(ratio)} times {better}"


def score_in_words(score: float, test: events.Tested) -> str:
    """Writes a score or a gain with its unit, and with the digits that the test supports."""
    if test.ratio_low and test.ratio_high:
        margin = score * (test.ratio_high / test.ratio_low - 1) / 2
    else:
        margin = (test.high or 0.0) / 2 - (test.low or 0.0) / 2
    return measured(score, margin, test.unit)


def _reason(test: events.Tested, task: TaskSpec) -> str:
    failure = first_failure(test.findings)
    if failure and test.refused:
        return f"{test.refused} scored better, but {failure.detail.rstrip('.')}"
    if failure:
        return failure.detail.rstrip(".")
    if test.candidate == START:
        return f"no program beat the starting one, which scores {score_in_words(test.start, test)}"
    if task.change and not task.change.measured:
        return "the change touches only protected files. To measure one, give its path to --edit"
    if test.basis == "same program":
        return "the change leaves the measured code as it was, comments and layout aside"
    return ""


def _gain(test: events.Tested, task: TaskSpec) -> str:
    assert test.best is not None
    ratio = ratio_of(test, task)
    if ratio and ratio_interval(test, task):
        return ratio_in_words(ratio, test)
    return f"a gain of {score_in_words(task.sign * (test.best - test.start), test)}"


def _interval(test: events.Tested, task: TaskSpec) -> str:
    assert test.low is not None and test.high is not None
    ends = [score_in_words(test.low, test), score_in_words(test.high, test)]
    ratios = ratio_interval(test, task)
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


def _scope(test: events.Tested) -> str:
    if test.basis == "search data":
        return "on the search's own data only"
    return _ONE_INPUT if test.is_one_input else ""


def _notes(test: events.Tested, task: TaskSpec) -> tuple[str, ...]:
    notes = []
    if test.basis == "exact":
        notes.append("The score is exact.")
    elif test.shows_loss and test.basis != "search data":
        kept = f"{test.candidate} is worse, so the starting program is kept."
        notes.append("The change is worse than the base." if task.change else kept)
    if test.is_fitted and test.improved:
        notes.append(_FITTED)
    return tuple(notes)
