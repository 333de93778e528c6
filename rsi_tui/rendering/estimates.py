"""Says how sure a score or a gain is, and writes it with the digits that its noise supports.

These intervals are a guide only. A leader was chosen for its scores, so they flatter it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util.amounts import amount, measured
from rsi_engine.util.stats import bounded
from rsi_sandbox.worker.commands import units
from rsi_tui.rendering.text import Palette

_Z = 1.96


class Gain(NamedTuple):
    """Holds a gain, which is positive when better, and half the width of its 95% interval."""

    size: float
    margin: float | None  # It is 0 if scores are exact, and None if no noise has shown.

    @property
    def is_clear(self) -> bool:
        return self.margin is None or abs(self.size) > self.margin

    def styled(self, state: RunState, colours: Palette) -> Text:
        """Shows the gain, with a `?` after one that may be only noise."""
        if not self.size:
            return Text("0 ", colours.muted)
        sign = "+" if self.size > 0 else "−"
        words = sign + short(abs(self.size), state, 3 if self.is_clear else 2)
        if not self.is_clear:
            return Text.assemble((f"{words}?", colours.muted))
        return Text.assemble((f"{words} ", colours.good if self.size > 0 else colours.bad))


def margin_of(candidate: Candidate, state: RunState) -> float | None:
    """Returns half the width of the 95% interval of a candidate's search score."""
    if candidate.result is None:
        return None
    return _margin(candidate.result.scores, state, [candidate.result.score])


def gain_of(candidate: Candidate, base: Candidate, state: RunState) -> Gain | None:
    """Compares two candidates seed by seed, if both have scores."""
    if not (candidate.result and base.result) or candidate is base:
        return None
    pairs = zip(candidate.result.scores, base.result.scores, strict=False)
    differences = [bounded(ours) - bounded(theirs) for ours, theirs in pairs]
    margin = _margin(differences, state, [candidate.result.score, base.result.score])
    return Gain(bounded(candidate.fitness) - bounded(base.fitness), margin)


def score_text(candidate: Candidate, state: RunState) -> str:
    """Writes a candidate's search score, or a dash if it has none."""
    result = candidate.result
    if result is None:
        return "–"
    # A single score borrows the start's margin, and a better program may well be steadier.
    fewest = 3 if len(result.scores) == 1 else 2
    return measured(result.score, margin_of(candidate, state), _time_unit(state), fewest)


def mean_text(measurement: events.Measured, state: RunState) -> str:
    """Writes a score on held-out or fresh seeds."""
    if measurement.score is None:
        return "fails"
    margin = _margin(measurement.scores, state, [measurement.score])
    return measured(measurement.score, margin, _time_unit(state))


def sample_text(scores: Sequence[float]) -> str:
    """Writes the mean of some episodes' returns."""
    return measured(sum(map(bounded, scores)) / len(scores), spread_margin(scores))


def margin_text(margin: float | None, state: RunState) -> str:
    """Writes a margin as in `±17`, or says that the score is exact."""
    if margin is None:
        return ""
    return f"±{short(margin, state, 2)}" if margin else "exact"


def short(size: float, state: RunState, digits: int) -> str:
    """Shows a positive number in few characters."""
    unit = _time_unit(state)
    if unit or 1e-4 <= size < 1e6:
        return amount(size, unit, digits)
    return f"{size:.0e}".replace("e-0", "e-").replace("e+0", "e")


def spread_margin(values: Sequence[float]) -> float | None:
    """Returns half the width of the 95% interval of a mean, unless the values are all the same."""
    count = len(values)
    if count < 2:
        return None
    mean = sum(map(bounded, values)) / count
    deviation = math.sqrt(sum((bounded(value) - mean) ** 2 for value in values) / (count - 1))
    return _students_t(count - 1) * deviation / math.sqrt(count) or None


def _time_unit(state: RunState) -> str | None:
    """Returns the unit of a time. Any other unit is the same for all scores, and so left out."""
    unit = state.unit
    return unit if unit and units.is_time(unit) else None


def _margin(values: Sequence[float], state: RunState, scores: Sequence[float]) -> float | None:
    """Returns the margin of the mean of `values`, which are one score or a difference of two."""
    if not isinstance(state, SearchState) or state.evidence.noise is None:
        return spread_margin(values)
    if not (state.is_noisy or state.task.instances):
        return 0.0
    if len(values) > 1:
        return spread_margin(values)
    sizes = [1.0] * len(scores)
    start = state.candidates[START].score
    if state.unit and start:  # The noise of a time grows with that time.
        sizes = [score / start for score in scores]
    return _Z * state.evidence.noise.deviation * math.hypot(*sizes) or None


def _students_t(degrees: int) -> float:
    """Approximates the 97.5% point to within 1%, since SciPy would take a second to load."""
    return {1: 12.71, 2: 4.3}.get(degrees, _Z + 2.37 / degrees + 3.8 / degrees**2)
