"""Pools every score that a candidate has had into one estimate of how good it really is.

A top score on a noisy task is partly luck. So the engine scores rival candidates again, in rounds,
all on the same new seeds, and searches rank candidates by their `estimate`.
"""

import bisect
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence

from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import (
    START,
    TRIM,
    Candidate,
    CandidateIndex,
    rank_key,
    ranked,
)
from rsi_engine.util.stats import bounded
from rsi_sandbox.outcomes import Observation

_MAX_CONTENDERS = 32
_MIN_SEEDS_BEFORE_DEADLINE = 5
_OUTWEIGHS_SEARCH = 3
"""A search score may be overfitted, so it is ignored once repeats outnumber it by this factor."""


class Round:
    """Follows one round, in which several candidates are scored on the same list of seeds."""

    def __init__(self, plan: events.Scheduled, number: int) -> None:
        self.plan = plan
        self.number = number
        self.is_late = False  # Whether its latest batch ended past its deadline.
        self._observed: dict[tuple[str, int], Observation] = {}  # By candidate and position.
        self.scores: dict[str, list[float | None]] = {id: [] for id in plan.candidates}
        """Each remaining candidate's scores so far, in the seeds' order. None is a failure."""

    @property
    def position(self) -> int:
        """Counts the seeds on which every remaining candidate has been scored."""
        return min(map(len, self.scores.values()), default=0)

    def next_seeds(self) -> tuple[int, ...]:
        """Returns the batch of seeds that is being played."""
        return self.plan.seeds[self.position : self.position + self.plan.batch]

    def add(self, event: events.Repeated, seconds: float) -> None:
        """Records a batch. A failure puts any candidate but the start out of a contest."""
        self.is_late = self.plan.deadline is not None and seconds >= self.plan.deadline
        if event.error and event.candidate != START and self.plan.purpose != "noise":
            del self.scores[event.candidate]
            return
        scores = self.scores[event.candidate]
        new_scores = iter(event.scores)
        observations = iter(event.observations)
        for seed in self.next_seeds():
            if seed in event.left_out:
                scores.append(None)
                continue
            if event.observations:
                self._observed[event.candidate, len(scores)] = next(observations)
            scores.append(next(new_scores, None))

    def observations(self, id: str) -> tuple[Observation, ...]:
        """Returns a candidate's observations, which are bare scores where the log has no more."""
        pairs = enumerate(zip(self.plan.seeds, self.scores[id], strict=False))
        return tuple(self._observed.get((id, n)) or Observation(*pair) for n, pair in pairs)

    def is_over(self) -> bool:
        """Says whether the round is complete, or at least level and past its deadline."""
        if self.plan.purpose != "noise" and len(self.scores) < 2:
            return True
        if any(len(scores) > self.position for scores in self.scores.values()):
            return False
        begins_test = self.plan.purpose == "test" and self.plan.stage == 0
        enough = _MIN_SEEDS_BEFORE_DEADLINE if begins_test else 1
        return self.position >= len(self.plan.seeds) or (self.is_late and self.position >= enough)


class Evidence:
    """Holds what is known about the task's noise, and updates the estimates after each round."""

    def __init__(self, candidates: CandidateIndex, sign: int) -> None:
        self._candidates = candidates
        self._sign = sign
        self.noise: events.Calibrated | None = None
        self.seeds_differ = False  # Whether any candidate's score has varied with the search seed.
        self.rounds: list[Round] = []
        self.open_round: Round | None = None
        self.contenders: list[Candidate] = []  # The few with the highest estimates, best first.
        self.steps_in_search_rounds = 0
        self._sums = defaultdict[Candidate, float](float)

    def apply(self, event: events.Event, seconds: float) -> None:
        """Takes in one event, which came after `seconds` of running time."""
        match event:
            case events.Scored() if self._candidates[event.candidate].order.operator != TRIM:
                self.seeds_differ = self.seeds_differ or differ(event.scores)
                bisect.insort(self.contenders, self._candidates[event.candidate], key=rank_key)
                del self.contenders[_MAX_CONTENDERS:]
            case events.Refused():
                self.contenders = [each for each in self.contenders if not each.flaw]
            case events.Calibrated():
                self.noise = event
            case events.Scheduled():
                self.open_round = Round(event, len(self.rounds))
                self.rounds.append(self.open_round)
            case events.Asked() if self.open_round and self.open_round.plan.purpose != "search":
                self.open_round = None  # More budget came, so the search goes on instead.
            case events.Confirming():
                self.open_round = None
            case events.Repeated():
                self._add(self.rounds[-1], event, seconds)

    def _add(self, round_: Round, event: events.Repeated, seconds: float) -> None:
        round_.add(event, seconds)
        if round_.plan.purpose == "search":
            self.steps_in_search_rounds += event.steps
        if event.error and event.candidate != START:
            candidate = self._candidates[event.candidate]
            candidate.flaw = event.error
            candidate.estimate = min(each.estimate for each in self._candidates.scored)
        if round_.is_over():
            self.open_round = None
            if round_.plan.purpose in ("search", "pick"):
                self._update_estimates(round_)
        self.contenders = ranked(each for each in self.contenders if not each.flaw)

    def _update_estimates(self, round_: Round) -> None:
        # A seed on which the start and a rival both fail counts for nobody.
        rivals = [scores for id, scores in round_.scores.items() if id != START]
        places = [n for n in range(round_.position) if all(each[n] is not None for each in rivals)]
        count = len(places)
        means: dict[Candidate, float] = {}
        for id, scores in round_.scores.items():
            known = [score for score in map(scores.__getitem__, places) if score is not None]
            if count and len(known) == count:
                means[self._candidates[id]] = self._sign * statistics.fmean(map(bounded, known))
        if len(means) < 2:
            return
        # What all the rivals gained or lost together is due to the seeds, the machine, or the luck
        # that put them on top. Taking it out keeps them comparable with all other candidates.
        shift = statistics.median_high(mean - bounded(c.estimate) for c, mean in means.items())
        for candidate, mean in means.items():
            assert candidate.result
            self._sums[candidate] += count * (mean - shift)
            candidate.repeats += count
            weight = len(candidate.result.scores)
            if candidate.repeats >= _OUTWEIGHS_SEARCH * weight:
                weight = 0
            total = self._sums[candidate] + weight * bounded(candidate.fitness)
            candidate.estimate = total / (candidate.repeats + weight)


def differ(scores: Sequence[float]) -> bool:
    """Says whether scores differ by more than floating-point rounding."""
    return not math.isclose(min(scores), max(scores), rel_tol=1e-12)
