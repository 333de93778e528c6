"""Keeps track of a run's best candidate. Everything that shows "the best" reads it from here."""

from collections import deque

from rsi_engine.core import events
from rsi_engine.core.candidates import Candidate, CandidateIndex, ranked

_MAX_TIES = 50


class Leaders:
    """Holds each candidate that has been the best, and the later measurements of them.

    A higher score makes a candidate the best. Any other change is a decision of the engine's,
    which it logs as a `Promoted` event.
    """

    def __init__(self, candidates: CandidateIndex) -> None:
        self._candidates = candidates
        self.history: list[Candidate] = []
        """Every candidate that has been the best, in order. The last is the best now."""
        self.untested_ties = deque[Candidate](maxlen=_MAX_TIES)
        """Candidates with the same score as the best, not yet measured on fresh seeds."""
        self.challenger: Candidate | None = None
        """The last such candidate to have been measured on fresh seeds."""
        self.heldout: dict[str, events.Measured] = {}
        self.steps_measuring = {"fresh": 0, "heldout": 0}

    def ranking(self) -> list[Candidate]:
        """Returns every scored candidate: the best one first, and then the rest by score."""
        return list(dict.fromkeys([*self.history[-1:], *ranked(self._candidates.scored)]))

    def apply(self, event: events.Event) -> None:
        match event:
            case events.Scored():
                candidate = self._candidates[event.candidate]
                if not self.history or candidate.fitness > self.history[-1].fitness:
                    self.untested_ties.clear()
                    self._make_best(candidate)
                elif candidate.fitness == self.history[-1].fitness:
                    self.untested_ties.append(candidate)
            case events.Promoted():
                self._make_best(self._candidates[event.candidate])
            case events.Measured():
                self.steps_measuring[event.panel] += event.steps
                if event.panel == "heldout":
                    self.heldout[event.candidate] = event
                elif (candidate := self._candidates[event.candidate]) in self.untested_ties:
                    self.untested_ties.remove(candidate)
                    self.challenger = candidate

    def _make_best(self, candidate: Candidate) -> None:
        self.history.append(candidate)
        candidate.was_best, self.challenger = True, None
