"""Says how sure a score or a gain is, from the scores that a search already has.

These intervals are a guide only. A leader was chosen for its scores, so only the final test proves.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util.stats import bounded
from rsi_tui.rendering.text import Palette

_Z = 1.96


class Gain(NamedTuple):
    """Holds a gain, which is positive when better, and half the width of its 95% interval."""

    size: float
    margin: float | None  # It is 0 if scores are exact, and None if no noise has shown.

    @property
    def is_clear(self) -> bool:
        return self.margin is None or abs(self.size) > self.margin

    def styled(self, colours: Palette) -> Text:
        """Shows the gain, with a `?` after one that may be only noise."""
        if not self.size:
            return Text("0 ", colours.muted)
        words = ("+" if self.size > 0 else "−") + short(abs(self.size))
        if not self.is_clear:
            return Text.assemble((f"{words}?", colours.muted))
        return Text.assemble((f"{words} ", colours.good if self.size > 0 else colours.bad))


def margin_of(candidate: Candidate, state: SearchState) -> float | None:
    """Returns half the width of the 95% interval of a candidate's search score."""
    return _margin(candidate.result.scores, state, 1) if candidate.result else None


def gain_of(candidate: Candidate, base: Candidate, state: SearchState) -> Gain | None:
    """Compares two candidates seed by seed, if both have scores."""
    if not (candidate.result and base.result) or candidate is base:
        return None
    pairs = zip(candidate.result.scores, base.result.scores, strict=False)
    differences = [bounded(ours) - bounded(theirs) for ours, theirs in pairs]
    return Gain(bounded(candidate.fitness) - bounded(base.fitness), _margin(differences, state, 2))


def margin_text(margin: float | None) -> str:
    return "" if margin is None else f"±{short(margin, 2)}" if margin else "exact"


def short(size: float, digits: int = 3) -> str:
    """Shows a positive number in few characters."""
    if 10**digits <= size < 1e5:
        return f"{size:.0f}"
    words = f"{size:.{digits}g}" if 1e-3 <= size < 1e5 else f"{size:.0e}"
    return f"{size:.0f}" if "e+0" in words and size < 1e5 else words.replace("e-0", "e-")


def _margin(values: Sequence[float], state: SearchState, sources: int) -> float | None:
    noise, count = state.evidence.noise, len(values)
    if noise and not (state.is_noisy or state.task.instances):
        return 0.0
    if count < 2:
        return _Z * noise.deviation * math.sqrt(sources) if noise and noise.deviation else None
    mean = sum(map(bounded, values)) / count
    deviation = math.sqrt(sum((bounded(v) - mean) ** 2 for v in values) / (count - 1))
    # Equal scores on a few seeds do not make a noisy task exact.
    return _students_t(count - 1) * deviation / math.sqrt(count) or None


def _students_t(degrees: int) -> float:
    """Approximates the 97.5% point to within 1%, since SciPy would take a second to load."""
    return {1: 12.71, 2: 4.3}.get(degrees, _Z + 2.37 / degrees + 3.8 / degrees**2)
