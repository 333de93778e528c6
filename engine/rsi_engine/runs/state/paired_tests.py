"""Follows each test of a winner against the start, and shares one chance of error among them."""

from rsi_engine.runs import events
from rsi_engine.runs.findings import OBJECTIVE, Finding
from rsi_engine.runs.state.candidates import START, Candidate, CandidateIndex
from rsi_engine.runs.state.evidence import Round
from rsi_engine.util.stats import ONE_SIDED
from rsi_sandbox.outcomes import Observation

_CHANCE_OF_LATER_TESTS = 0.02
"""All the tests after the first share this chance of a false gain, so a run's stays under 5%."""

Pair = tuple[Observation, Observation]


class PairedTest:
    """Holds the stages of one test. Each is a round of the same rivals."""

    def __init__(self, first: Round) -> None:
        self.stages = [first]
        self.plan = first.plan
        self.has_shown_gain = False

    @property
    def most_pairs(self) -> int:
        """Counts the pairs that it has if it does not end early."""
        return self.plan.most_pairs or len(self.plan.seeds)

    @property
    def played(self) -> int:
        """Counts the pairs so far, those in which a side failed included."""
        return sum(stage.position for stage in self.stages)

    def holds(self, id: str) -> bool:
        """Says whether a candidate other than the start took part, and has not failed."""
        return id != START and id in self.stages[-1].scores

    def pairs(self, id: str) -> list[Pair]:
        """Returns the start's and a candidate's observations, wherever both have a score."""
        pairs: list[Pair] = []
        for stage in self.stages:
            pairs += zip(stage.observations(START), stage.observations(id), strict=False)
        return [pair for pair in pairs if all(each.score is not None for each in pair)]


class PairedTests(list[PairedTest]):
    """Lists a run's tests, over all of its resumes."""

    def __init__(self, candidates: CandidateIndex) -> None:
        self._candidates = candidates

    def next_chance(self) -> float:
        """Returns the chance of a false gain that a new test may take.

        A test that shows a gain hands its chance on: had that gain been false, the run's one
        error would already have been made.
        """
        spent = sum(not test.has_shown_gain for test in self)
        return _CHANCE_OF_LATER_TESTS / (spent * (spent + 1)) if spent else ONE_SIDED

    def of_program(self, candidate: Candidate) -> list[tuple[PairedTest, str]]:
        """Returns the tests of a candidate's program, each with the id that it had there.

        The ids can differ, since a winner is trimmed anew after a resume.
        """
        assert candidate.result
        found = []
        for test in self:
            for id in filter(test.holds, test.plan.candidates):
                result = self._candidates[id].result
                if result and result.fingerprint == candidate.result.fingerprint:
                    found.append((test, id))
        return found

    def apply(self, event: events.Event, rounds: list[Round]) -> None:
        """Takes in one event, which `rounds` already reflect."""
        match event:
            case events.Scheduled(purpose="test", stage=0):
                self.append(PairedTest(rounds[-1]))
            case events.Scheduled(purpose="test"):
                self[-1].stages.append(rounds[-1])
            case events.Tested() | events.Refused() if self and self[-1].holds(event.candidate):
                self[-1].has_shown_gain |= any(map(_is_gain, event.findings))


def _is_gain(finding: Finding) -> bool:
    return finding.criterion == OBJECTIVE and finding.status == "passed"
