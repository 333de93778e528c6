"""Defines the criterion that a winner is no worse than the start on `--holdout`."""

from rsi_engine.judging.criteria.base import Criterion, HeldOutScores
from rsi_engine.judging.gains import Gain, paired_gain
from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task

_DEVIATIONS_OF_LOSS = 3


class Holdout(Criterion):
    """Fails a candidate that fails the held-out command, or that is clearly worse on it."""

    name = "holdout"
    screens = False  # What it finds must never guide the search.
    is_private = True

    @classmethod
    def for_run(cls, state: SearchState, task: Task) -> list[Criterion]:
        return [cls(state, task)] if state.task.repository and state.task.has_holdout else []

    def assess(self, start: Side, candidate: Side) -> Finding | HeldOutScores:
        if start.fingerprint == candidate.fingerprint:
            return self.not_checked("the code is the start's")
        if start.heldout is None or not start.heldout.scores:
            return self.not_checked("the start has no score on --holdout")
        if candidate.heldout is None:
            return HeldOutScores()
        if candidate.heldout.error:
            return self.failed(f"it fails on held-out data: {candidate.heldout.error}")
        pairs = list(zip(start.heldout.scores, candidate.heldout.scores, strict=True))
        gain = paired_gain(pairs, self.state.task.sign)
        change = f"{gain.start:.4g} → {gain.best:.4g}"
        if self._is_worse(pairs, gain, start):
            return self.failed(f"it is worse on held-out data: {change}")
        return self.passed(f"it is not shown to be worse on held-out data: {change}")

    def _is_worse(self, pairs: list[tuple[float, float]], gain: Gain, start: Side) -> bool:
        """Takes a loss as real if scores are exact, or if it is too large to be their noise."""
        noise = self.state.evidence.noise
        if noise is None or not self.state.has_shown_noise:
            return gain.size < 0
        if gain.n > 1 and gain.high < 0:
            return True
        # A few seeds of very different sizes give a wide interval, even if each shows a large loss.
        usual = abs(start.search_scores[0])
        share = _DEVIATIONS_OF_LOSS * noise.deviation / usual if usual else 0.0
        sign = self.state.task.sign
        return all(sign * (old - new) > share * abs(old) for old, new in pairs)
