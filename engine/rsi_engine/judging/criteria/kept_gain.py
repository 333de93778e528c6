"""Defines the criterion by which trimming decides that a smaller patch keeps the winner's gain."""

from rsi_engine.judging.criteria.base import Criterion, MorePairs
from rsi_engine.judging.gains import exact_gain, paired_gain
from rsi_engine.judging.sides import Side, paired_scores
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task

MAX_PAIRS = 5
_MIN_PAIRS = 3
_CHANCE = 0.0125  # Half of the usual, since the pairs are looked at more than once.
# A loss below both of these is too small to keep a hunk for.
_SMALL_SHARE_OF_GAIN = 0.05
_SMALL_SHARE_OF_SCORE = 0.02
_LARGE_SHARE_OF_GAIN = 0.15  # A loss above this keeps a hunk, even if the noise leaves it in doubt.


class KeptGain(Criterion):
    """Fails a smaller patch that scores worse than the whole one, which takes the start's place."""

    name = "kept gain"

    def __init__(self, state: SearchState, task: Task, gain: float, fitness: float) -> None:
        """`gain` and `fitness` are the whole patch's, and say how large a loss matters."""
        super().__init__(state, task)
        self._small_loss = min(_SMALL_SHARE_OF_GAIN * gain, _SMALL_SHARE_OF_SCORE * abs(fitness))
        self._large_loss = _LARGE_SHARE_OF_GAIN * gain

    def assess(self, start: Side, candidate: Side) -> Finding | MorePairs:
        if self.state.has_shown_noise:
            is_lost = self._is_lost_in_noise(start, candidate)
        else:
            is_lost = self._is_lost_exactly(start, candidate)
        if is_lost is None:
            return MorePairs()
        return self.failed("it scores worse") if is_lost else self.passed("it scores as well")

    def _is_lost_exactly(self, whole: Side, smaller: Side) -> bool | None:
        scores = [each.score for each in smaller.tested if each.score is not None]
        if not scores:
            return None
        return exact_gain(whole.search_scores, scores, self.state.task.sign).size < 0

    def _is_lost_in_noise(self, whole: Side, smaller: Side) -> bool | None:
        pairs = paired_scores(smaller, whole)
        if len(pairs) < _MIN_PAIRS:
            return None
        loss = paired_gain(pairs, self.state.task.sign, _CHANCE)
        if loss.low > 0 and loss.size > self._small_loss:
            return True
        if loss.size <= self._small_loss and loss.high < self._large_loss:
            return False
        return loss.size > self._large_loss if loss.n == MAX_PAIRS else None
