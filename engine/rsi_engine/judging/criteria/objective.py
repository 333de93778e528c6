"""Defines the criterion that looks for a gain in the score."""

from rsi_engine.judging.criteria.base import Criterion, MorePairs
from rsi_engine.judging.gains import Gain, exact_gain, paired_gain
from rsi_engine.judging.sides import Side, paired_scores
from rsi_engine.judging.testing import MIN_PAIRS, scale_of
from rsi_engine.runs.findings import OBJECTIVE, Finding


class Objective(Criterion):
    """Passes if the whole of the gain's interval is above zero. No gain is no reason to refuse."""

    name = OBJECTIVE
    screens = False

    def assess(self, start: Side, candidate: Side) -> Finding | MorePairs:
        if start.fingerprint == candidate.fingerprint:
            return self.not_checked("nothing that is measured differs from the start")
        gain = self.gain(start, candidate)
        if gain is None:
            return MorePairs()
        if gain.low > 0:
            return self.passed("the score is better")
        if gain.high < 0:
            return self.not_checked("there is no gain: the score is worse")
        return self.not_checked("no gain in the score was shown")

    def gain(self, start: Side, candidate: Side) -> Gain | None:
        """Returns the candidate's gain, or None if too few pairs have been scored to tell."""
        state = self.state
        if start.fingerprint == candidate.fingerprint:
            return exact_gain(start.search_scores, start.search_scores, state.task.sign)
        if candidate.failure:
            return None
        if not state.needs_test:  # Scoring again could only give the same.
            return exact_gain(start.search_scores, candidate.search_scores, state.task.sign)
        pairs = paired_scores(start, candidate)
        if len(pairs) < (MIN_PAIRS if state.has_shown_noise else 1):
            return None
        return paired_gain(pairs, state.task.sign, candidate.chance, scale_of(state))
