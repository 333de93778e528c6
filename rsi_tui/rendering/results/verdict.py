"""Opens a search's result with its verdict: one figure, its interval, and the findings."""

from rsi_engine.runs import events
from rsi_engine.runs.findings import Finding, first_failure
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.verdict_wording import (
    Wording,
    ratio_in_words,
    ratio_interval,
    ratio_of,
    score_in_words,
    wording_of,
)
from rsi_tui.rendering import estimates
from rsi_tui.rendering.results.model import Interval, Result, Row, Section
from rsi_tui.rendering.terms import terms_of
from rsi_tui.rendering.text import Tone
from rsi_tui.rendering.verdicts import OUTCOME_TONES

_MAX_REFUSED = 3
_STATUSES: dict[str, tuple[str, Tone]] = {
    "passed": ("✓ passed", "good"),
    "failed": ("✗ failed", "bad"),
    "not-checked": ("– not checked", "muted"),
}


def opening(state: SearchState, *, is_live: bool) -> Result:
    """Returns a result that holds the verdict and its evidence, or says that there is none yet."""
    test = state.confirmation.verdict if state.confirmation else None
    if test is None:
        result = _untested(state, is_live=is_live)
    else:
        result = _tested(state, test)
        rows = [_finding_row(finding) for finding in test.findings]
        result.sections.append(Section("Findings", rows))
    result.sections.append(_refused(state, named=test.refused if test else None))
    return result


def _untested(state: SearchState, *, is_live: bool) -> Result:
    best = state.best
    if best is None or state.task.change:
        return Result("There is no verdict yet.", "warn")
    start = estimates.score_text(state.candidates[START], state)
    measure = terms_of(state).measure
    if best.id == START:
        return Result("Nothing has beaten the start.", "warn", f"Its {measure} is {start}.")
    grounds = f"In the search, {measure} went from {start} to {estimates.score_text(best, state)}."
    if is_live:
        return Result("Still searching: the best score may be luck.", "warn", grounds)
    if state.needs_test:
        return Result("Not confirmed: the best score may be luck.", "warn", grounds)
    return Result("Not tested: the best score is the search's own.", "warn", grounds)


def _tested(state: SearchState, test: events.Tested) -> Result:
    assert test.outcome
    wording = wording_of(test, state.task)
    tone = OUTCOME_TONES[test.outcome]
    if wording.reason:
        return Result(f"{wording.opening}: {wording.reason}", tone, " ".join(wording.notes))
    parts = [f"{terms_of(state).measure} {wording.change}", wording.sample, wording.scope]
    grounds = " ".join([f"{', '.join(filter(None, parts))}.", *wording.notes])
    title = f"{wording.opening}: {_figure(state, test, wording)}"
    return Result(title, tone, grounds, _interval(state, test, wording))


def _figure(state: SearchState, test: events.Tested, wording: Wording) -> str:
    """Gives the gain if one is shown, and otherwise the most that may be hiding in the noise."""
    assert test.best is not None and test.high is not None
    ratios = ratio_interval(test, state.task)
    if ratios and (test.improved or test.high <= 0):
        return wording.gain
    if ratios:
        return f"at most {ratio_in_words(ratios[1], test)}"
    if test.high > 0 and not test.improved:
        return f"any gain is below {score_in_words(test.high, test)}"
    measure = terms_of(state).measure
    if test.best == test.start:
        return f"{measure} is the same"
    way = "higher" if test.best > test.start else "lower"
    return f"{measure} is {way} by {score_in_words(abs(test.best - test.start), test)}"


def _interval(state: SearchState, test: events.Tested, wording: Wording) -> Interval | None:
    if not wording.interval:
        return None
    assert test.best is not None and test.low is not None and test.high is not None
    ratio = ratio_of(test, state.task)
    ratios = ratio_interval(test, state.task)
    if ratio and ratios:
        return Interval(ratios[0], ratio, ratios[1], 1.0, "no gain", wording.interval)
    gain = state.task.sign * (test.best - test.start)
    return Interval(test.low, gain, test.high, 0.0, "no gain", wording.interval)


def _finding_row(finding: Finding) -> Row:
    label, tone = _STATUSES[finding.status]
    return Row(label, f"{finding.criterion}: {finding.detail}", tone)


def _refused(state: SearchState, named: str | None) -> Section:
    """Lists the candidates that beat the start but are not right, but for one that is `named`."""
    rows = []
    for candidate, findings in state.behaviour.refused():
        failure = first_failure(findings)
        if failure and candidate.id != named and not state.task.change:
            rows.append(Row(f"✗ {candidate.id}", failure.detail, "bad"))
    if len(rows) > _MAX_REFUSED:
        rows[_MAX_REFUSED:] = [Row("", f"and {len(rows) - _MAX_REFUSED:,} more", "muted")]
    return Section("Refused, though they scored better than the start", rows)
