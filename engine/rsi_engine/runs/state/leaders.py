"""Keeps track of a run's best candidate. Everything that shows "the best" reads it from here."""

from collections import deque

from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, TRIM, Candidate, CandidateIndex, score_key

_MAX_TIES = 50


class Leaders:
    """Holds the leader, which has the top search score, and the winner once one is picked.

    A higher score makes a candidate the leader. Any other change is a decision of the engine's,
    which it logs as a `Promoted`, `Picked` or `Tested` event.
    """

    def __init__(self, candidates: CandidateIndex) -> None:
        self._candidates = candidates
        self.history: list[Candidate] = []
        """Every candidate that has led, in order. The last is the leader."""
        self.untested_ties = deque[Candidate](maxlen=_MAX_TIES)
        """Candidates with the same score as the leader, not yet measured on fresh seeds."""
        self.challenger: Candidate | None = None
        """The last such candidate to have been measured on fresh seeds."""
        self.winner: Candidate | None = None
        self.heldout: dict[str, events.Measured] = {}
        self.steps_measuring = {"fresh": 0, "heldout": 0}

    @property
    def best(self) -> Candidate | None:
        """Returns the winner or, until one is picked, the leader."""
        return self.winner or (self.history[-1] if self.history else None)

    def ranking(self) -> list[Candidate]:
        """Returns every scored candidate: the best one first, and then the rest by score."""
        by_score = sorted(self._standing(), key=score_key)
        return list(dict.fromkeys(filter(None, [self.best, *by_score])))

    def apply(self, event: events.Event) -> None:
        """Takes in one event."""
        match event:
            case events.Scored():
                candidate = self._candidates[event.candidate]
                if candidate.order.operator == TRIM:
                    return
                if not self.history or candidate.fitness > self.history[-1].fitness:
                    self.untested_ties.clear()
                    self._make_leader(candidate)
                elif candidate.fitness == self.history[-1].fitness:
                    self.untested_ties.append(candidate)
            case events.Refused():
                self._replace(self._candidates[event.candidate])
            case events.Picked():
                self.winner = self._candidates[event.candidate]
            case events.Tested() if event.shows_loss:
                self.winner = self._candidates[START]
            case events.Asked() if event.operator != TRIM:
                self.winner = None
            case events.Promoted():
                self._make_leader(self._candidates[event.candidate])
            case events.Measured():
                self.steps_measuring[event.panel] += event.steps
                if event.panel == "heldout":
                    self.heldout[event.candidate] = event
                elif (candidate := self._candidates[event.candidate]) in self.untested_ties:
                    self.untested_ties.remove(candidate)
                    self.challenger = candidate

    def _standing(self) -> list[Candidate]:
        return [each for each in self._candidates.scored if each.status == "scored"]

    def _replace(self, refused: Candidate) -> None:
        """Lets the next best lead in place of a candidate that the judge has refused."""
        self.winner = None
        self.history = [each for each in self.history if each is not refused]
        proposed = (each for each in self._standing() if each.order.operator != TRIM)
        best = min((each for each in proposed if not each.stopped_at), key=score_key)
        if best.fitness > self.history[-1].fitness:
            self._make_leader(best)

    def _make_leader(self, candidate: Candidate) -> None:
        self.history.append(candidate)
        candidate.was_best = True
        self.challenger = None
