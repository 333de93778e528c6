"""Scores the start and the winner again before an exact verdict, in case their data has changed.

Their first scores may be hours apart, or come from workers with different copies of a data file.
"""

import msgspec

from rsi_engine.judging import rounds
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.evidence import Round, differ
from rsi_engine.runs.state.search_state import SearchState
from rsi_sandbox.outcomes import Observation

_MAX_ROUNDS = 2
_CHANGED = (
    "The starting program or the winner no longer scores what it first did, so something that the "
    "scorer reads has changed. The verdict uses their new scores."
)


def next_step(
    state: SearchState, winner: Candidate
) -> events.Scheduled | events.Calibrated | events.Noticed | None:
    """Scores both until two scorings in a row agree. If none do, the task is noisy after all."""
    noise = state.evidence.noise
    played = _rounds(state, winner)
    if state.needs_test or noise is None:
        return None
    if played and _agrees_with_the_last(state, winner, played):
        is_unsaid = len(played) > 1 and _CHANGED not in state.engine.warnings
        return events.Noticed(text=_CHANGED, level="warning") if is_unsaid else None
    if len(played) == _MAX_ROUNDS:
        text = "Scores are noisy after all: they changed each time that they were taken again."
        return msgspec.structs.replace(noise, by_repeat=True, text=text)
    plan = rounds.schedule(state, "rescore", [state.candidates[START], winner], state.search_seeds)
    # Jobs that come one at a time go to the same worker, and so see the same copy of the data.
    return msgspec.structs.replace(plan, batch=1) if state.task.repository else plan


def changed_scores(state: SearchState, winner: Candidate) -> dict[str, tuple[Observation, ...]]:
    """Returns both sides' new observations, by id, if their first ones no longer hold."""
    played = _rounds(state, winner)
    if len(played) < _MAX_ROUNDS or state.needs_test:
        return {}
    return {id: played[-1].observations(id) for id in (START, winner.id)}


def _rounds(state: SearchState, winner: Candidate) -> list[Round]:
    played = state.played("rescore") if winner.id != START else []
    return [each for each in played if winner.id in each.scores]


def _agrees_with_the_last(state: SearchState, winner: Candidate, played: list[Round]) -> bool:
    for candidate in (state.candidates[START], winner):
        assert candidate.result
        scorings = [list(candidate.result.scores), *(each.scores[candidate.id] for each in played)]
        for old, new in zip(*scorings[-2:], strict=True):
            if old is None or new is None or differ([old, new]):
                return False
    return True
