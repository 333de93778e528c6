"""Gathers what a run's log holds about one of the two programs that the judge compares."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile

from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.paired_tests import Pair
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util.stats import ONE_SIDED
from rsi_sandbox.outcomes import Observation


@dataclass(frozen=True, kw_only=True)
class Side:
    """Holds what has been observed of one program."""

    code: str
    fingerprint: str = ""
    searched: tuple[Observation, ...] = ()
    """Its observations on the search's seeds."""
    tested: tuple[Observation, ...] = ()
    """Its observations in the test, each of which makes a pair with the other side's."""
    repeated: tuple[Observation, ...] = ()
    """For the start, its observations on one and the same seed, which show the noise."""
    heldout: events.Measured | None = None
    may_be_trimmed: bool = (
        False  # Whether trimming is still to drop any code that it does not need.
    )
    chance: float = ONE_SIDED  # The chance of a false gain that the test's interval may take.
    failure: str | None = None  # How it failed to be scored, if it did.
    is_unchecked: bool = False  # Whether its scoring left out a slow check.
    may_go_untraced: bool = False  # Whether tracing its metric can wait until it has won.
    inspections: Mapping[str, events.Inspected] = field(default_factory=dict)

    @property
    def search_scores(self) -> list[float]:
        """Returns its score on each of the search's seeds."""
        return [each.score for each in self.searched if each.score is not None]


def side_of(state: SearchState, candidate: Candidate) -> Side:
    """Returns what is known of a candidate, apart from any test."""
    side = Side(code=str(candidate.code))
    if candidate.result:
        side = scored_side(state, candidate, candidate.result)
    return replace(
        side,
        repeated=_repeats_of_start(state, side) if candidate.id == START else (),
        heldout=state.leaders.heldout.get(candidate.id),
        failure=candidate.error or candidate.flaw,
    )


def scored_side(state: SearchState, candidate: Candidate, scored: events.Scored) -> Side:
    """Returns what a first score shows of a candidate. The score need not be logged yet."""
    return Side(
        code=str(candidate.code),
        fingerprint=scored.fingerprint,
        searched=_searched(state, scored),
        is_unchecked=scored.is_unchecked,
        inspections=candidate.inspections,
    )


def paired_scores(start: Side, candidate: Side) -> list[tuple[float, float]]:
    """Returns the test's pairs of scores, less any in which a side failed."""
    return scores_of(zip(start.tested, candidate.tested, strict=False))


def scores_of(pairs: Iterable[Pair]) -> list[tuple[float, float]]:
    """Returns the scores in pairs of observations, less any pair in which a side failed."""
    return [(a.score, b.score) for a, b in pairs if a.score is not None and b.score is not None]


def _searched(state: SearchState, result: events.Scored) -> tuple[Observation, ...]:
    if result.observations:
        return result.observations
    # Of a policy, the log has only the scores and the mean of each metric.
    pairs = zip(state.search_seeds, result.scores, strict=False)
    return tuple(Observation(seed, score, result.metrics) for seed, score in pairs)


def _repeats_of_start(state: SearchState, side: Side) -> tuple[Observation, ...]:
    first = side.searched[0]
    probes = takewhile(lambda each: each.plan.purpose == "noise", state.evidence.rounds)
    later = [
        each for probe in probes if START in probe.scores for each in probe.observations(START)
    ]
    return (first, *(each for each in later if each.seed == first.seed))
