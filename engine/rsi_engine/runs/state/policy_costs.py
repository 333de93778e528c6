"""Estimates the cost of what follows a policy's search: the test, the reports and the shortening.

Episodes get longer as a policy improves, and steps slower as the machine gets busy, so the
estimates rest on the leader's episodes and on the latest work.
"""

import re
from collections import deque

from rsi_engine.config.budget import Used
from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.confirmation import Reserve
from rsi_sandbox.worker.common.env_ids import is_own_environment

MIN_SHORTENING_EPISODES = 300
"""With fewer episodes than these, no shorter program could be both found and tested."""
_EPISODES_PER_WEIGHT = 50  # With fewer, too few weights can be dropped to be worth the time.
_MAX_SHORTENING_EPISODES = 20_000
_SHORTENING_SHARE_OF_BUDGET = 0.15
_SHORTENING_SHARE_OF_SEARCH = 1 / 3
_SHORTENING_SHARE_WITH_A_MODEL = 2  # A paid search plays few episodes, and they cost little.
_CONSTANTS_SHARE_OF_SEARCH = 0.05
_MAX_EPISODES_FOR_CONSTANTS = 600
_REMEMBERED_JOBS = 32
_SCORINGS_FOR_PACE = 4
_SCORINGS_IN_FLIGHT = 2  # For each slot.
_EPISODES_PER_SLOT = 16  # Fewer are not worth splitting.
_OFFERS = 2
_MARGIN = 1.25


class PolicyCosts:
    """Follows the pace of a run's episodes, and divides its budget by that."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._latest = deque[tuple[int, float]](maxlen=_REMEMBERED_JOBS)  # Steps and seconds.
        self._searched_steps = 0

    def apply(self, event: events.Event) -> None:
        """Takes in one event."""
        if isinstance(event, events.Written | events.Scored | events.Skipped) and event.steps:
            self._latest.appendleft((event.steps, event.seconds))
            self._searched_steps += event.steps

    def seconds_in_round(self) -> float:
        """Estimates the running time of an episode like the leader's, in a batch of a round."""
        seeds = self._state.spec.evaluation.seeds or ()
        return self._episode_seconds(self._leader) / self._slots_for(len(seeds))

    def seconds_for_offers(self) -> float:
        """Estimates the time that scoring the short programs on the held-out seeds takes."""
        return _OFFERS * self._heldout_seconds(self._leader)

    def episodes_for_constants(self) -> int:
        """Says how many episodes may go to picking the best constant action."""
        episodes = _CONSTANTS_SHARE_OF_SEARCH * self._searched_steps / _length(self._longer)
        return min(int(episodes), _MAX_EPISODES_FOR_CONSTANTS)

    def episodes_for_shortening(self) -> int:
        """Says how many episodes shortening should get, in proportion to the search's steps."""
        share = _SHORTENING_SHARE_OF_SEARCH
        if self._state.spec.models.proposers:
            share = _SHORTENING_SHARE_WITH_A_MODEL
        episodes = share * self._searched_steps / _length(self._leader)
        return min(int(episodes), _MAX_SHORTENING_EPISODES)

    def reserve(self, before: Used, confirming: Reserve, *, is_searching: bool) -> Reserve:
        """Returns what is kept beyond `confirming`, of what the budget had left at `before`.

        Nothing is kept for shortening unless it is enough, and the search keeps half of the time.
        """
        budget = self._state.budget
        episodes = max((budget.episodes or 0) - before.episodes, 0)
        seconds = 60 * max((budget.minutes or 0) - before.minutes, 0)
        wanted = self.episodes_for_shortening()
        if budget.episodes:
            wanted = min(wanted, int(_SHORTENING_SHARE_OF_BUDGET * episodes))
        if budget.minutes:
            affordable = _SHORTENING_SHARE_OF_BUDGET * seconds / self.seconds_in_round()
            wanted = min(wanted, int(affordable))
        kept = self._seconds_for_reports()
        if is_searching:
            kept += self._seconds_in_flight()
        if wanted < max(MIN_SHORTENING_EPISODES, _EPISODES_PER_WEIGHT * _weights(self._leader)):
            wanted = 0
        else:
            kept += wanted * self.seconds_in_round() + self.seconds_for_offers()
        minutes = min(kept / 60, seconds / 120 - confirming.minutes)
        return Reserve(wanted, max(minutes, 0.0))

    @property
    def _leader(self) -> Candidate:
        return self._state.leaders.history[-1]

    @property
    def _start(self) -> Candidate:
        return self._state.candidates[START]

    @property
    def _longer(self) -> Candidate:
        """Returns the start or the leader, whichever plays longer episodes.

        A baseline may last as long: a walker falls at once with no torque, but stands with some.
        """
        return max(self._start, self._leader, key=_length)

    def _seconds_in_flight(self) -> float:
        """Estimates how long the candidates that are in hand take, once the search is to end."""
        seeds = self._state.spec.evaluation.seeds or ()
        return _SCORINGS_IN_FLIGHT * len(seeds) * self._episode_seconds(self._leader)

    def _seconds_for_reports(self) -> float:
        """Adds up the held-out scores and the two baselines."""
        constants = self.episodes_for_constants()
        seconds = constants * self._episode_seconds(self._longer) / self._slots_for(constants)
        seconds += self._heldout_seconds(self._leader) + self._heldout_seconds(self._start)
        return seconds + 2 * self._heldout_seconds(self._longer)

    def _heldout_seconds(self, candidate: Candidate) -> float:
        count = len(self._state.spec.evaluation.heldout_seeds or ())
        return _MARGIN * count * self._episode_seconds(candidate) / self._slots_for(count)

    def _episode_seconds(self, candidate: Candidate) -> float:
        """Returns the time that one slot takes for a candidate's episode, at the latest pace."""
        assert self._leader.result
        steps = 0
        seconds = 0.0
        for more_steps, more_seconds in self._latest:
            steps += more_steps
            seconds += more_seconds
            if steps >= _SCORINGS_FOR_PACE * self._leader.result.steps:
                break
        return max(_length(candidate) * seconds / max(steps, 1), 1e-4)

    def _slots_for(self, episodes: int) -> int:
        """Counts the slots that share one program's episodes. A user's environment takes one."""
        sandbox = self._state.engine.sandbox
        if sandbox is None or is_own_environment(self._state.task.env_id):
            return 1
        return min(sandbox.slots, max(episodes // _EPISODES_PER_SLOT, 1))


def _weights(candidate: Candidate) -> int:
    return len(re.findall(r"\d\.\d", str(candidate.code)))


def _length(candidate: Candidate) -> float:
    """Returns the mean number of steps in a scored candidate's episodes."""
    assert candidate.result
    return max(candidate.result.steps / len(candidate.result.scores), 1.0)
