"""Computes the features that the DQN controller sees, and the rewards that it is trained on.

A run is cut into decision intervals of about equal cost, and one operator is chosen for each. The
features describe how an operator has done in this run, never its name, so a new operator needs no
new weights. None of them depends on the units of a task's score.
"""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from rsi_engine.config.budget import shares_used
from rsi_engine.controllers.base import operator_cost
from rsi_engine.core import events
from rsi_engine.core.candidates import START, Candidate
from rsi_engine.core.search_state import SearchState
from rsi_engine.core.state import RunState
from rsi_engine.core.usage import Usage

Features = tuple[float, ...]
# Files of weights list these names, so they may not change.
SEARCH_FEATURES = ("budget left", "stagnation", "age", "best rival's gain")
OUTCOME_FEATURES = ("tried", "last gain", "recent gain", "cost", "failure rate")
HISTORY_FEATURES = ("share", "rest", "drought", "beats parents", "parent rank", "parent size")
FEATURES = (*SEARCH_FEATURES, *OUTCOME_FEATURES, *HISTORY_FEATURES)
_MAX_PROPOSALS_PER_INTERVAL = 40
_RANKED_AMONG = 50
_SMOOTHING = 0.35


class DecisionInterval(NamedTuple):
    """Records what the controller saw when an interval began, and what each operator gained."""

    features: dict[str, Features]  # By operator. The key `""` stands for any not yet tried.
    gains: dict[str, float]
    """Each operator's gain for one interval's cost, as a share of the run's lead over the start."""


@dataclass
class _OperatorHistory:
    last_parent: Candidate
    usage: Usage = field(default_factory=Usage)
    last_gain: float = 0.0
    recent_gain: float = 0.0
    beats_parents: float = 0.0
    last_interval: int = 0
    intervals_without_gain: int = 0


class FeatureTracker:
    """Follows a run's events, and updates the features at the end of each decision interval."""

    def __init__(self, *, keeps_intervals: bool = False) -> None:
        self.interval_number = 0
        self.features: dict[str, Features] = {}
        self.intervals = deque[DecisionInterval](maxlen=None if keeps_intervals else 0)
        self._histories: dict[str, _OperatorHistory] = {}
        self._in_interval = defaultdict[str, Usage](Usage)
        self._better_than_parent = defaultdict[str, int](int)
        self._record, self._stagnation = -math.inf, 0

    def tell(self, event: events.Event, state: RunState) -> None:
        if not (isinstance(event, events.Settled) and isinstance(state, SearchState)):
            return
        child, total = state.candidates[event.candidate], state.usage.total
        gain, self._record = child.fitness - self._record, max(self._record, child.fitness)
        if child.id == START:
            self._update_features(state)
        elif not child.request:
            self._count(child, min(max(gain, 0.0), 1e100), state)
            spent = sum(operator_cost(usage, total) for usage in self._in_interval.values())
            proposals = sum(usage.asked for usage in self._in_interval.values())
            if spent >= self._interval_cost(total) or proposals >= _MAX_PROPOSALS_PER_INTERVAL:
                self._end_interval(state)

    def _count(self, child: Candidate, gain: float, state: SearchState) -> None:
        name, parent = child.order.operator, state.candidates.first_parent(child)
        history = self._histories.setdefault(name, _OperatorHistory(parent))
        history.last_parent, now, before = parent, state.usage.by_operator[name], history.usage
        steps, tokens = now.steps - before.steps, now.tokens - before.tokens
        self._better_than_parent[name] += child.fitness > parent.fitness
        for usage in (self._in_interval[name], history.usage):
            usage.asked += 1
            usage.steps += steps
            usage.output_tokens += tokens
            usage.gain += gain
            usage.failed += child.status == "failed"

    def _costs_per_proposal(self, total: Usage) -> dict[str, float]:
        usages = {name: history.usage for name, history in self._histories.items()}
        return {name: operator_cost(usage, total) / usage.asked for name, usage in usages.items()}

    def _interval_cost(self, total: Usage) -> float:
        """Returns half of what one proposal of the most expensive operator costs."""
        return max(self._costs_per_proposal(total).values()) / 2

    def _end_interval(self, state: SearchState) -> None:
        lead = min(self._record - state.candidates[START].fitness, 1e100)
        gains, total = {}, state.usage.total
        for name, usage in self._in_interval.items():
            intervals = max(operator_cost(usage, total) / self._interval_cost(total), 0.5)
            gains[name] = min(usage.gain / lead / intervals, 1.0) if usage.gain else 0.0
            history = self._histories[name]
            history.last_gain = math.sqrt(gains[name])
            history.recent_gain += _SMOOTHING * (history.last_gain - history.recent_gain)
            history.beats_parents = math.sqrt(self._better_than_parent.pop(name) / usage.asked)
            history.last_interval = self.interval_number
            history.intervals_without_gain = 0 if usage.gain else history.intervals_without_gain + 1
        self.intervals.append(DecisionInterval(self.features, gains))
        self._stagnation = 0 if any(gains.values()) else self._stagnation + 1
        self._in_interval.clear()
        self.interval_number += 1
        self._update_features(state)

    def _update_features(self, state: SearchState) -> None:
        used = max(shares_used(state.budget, state.used(state.clock.updated)).values(), default=0.5)
        number, histories, total = self.interval_number, self._histories, state.usage.total
        search = (max(1 - used, 0.0), _squash(self._stagnation, 4), _squash(number, 10))

        def best_rival(name: str) -> float:
            return max((h.recent_gain for n, h in histories.items() if n != name), default=0.0)

        untried = [0.0] * (len(FEATURES) - len(SEARCH_FEATURES))
        self.features = {"": (*search, best_rival(""), *untried)}
        costs, recent = self._costs_per_proposal(total), state.candidates.scored[-_RANKED_AMONG:]
        spent = sum(operator_cost(history.usage, total) for history in histories.values())
        for name, history in histories.items():
            parent, usage = history.last_parent, history.usage
            cost, failure_rate = costs[name] / max(costs.values()), usage.failed / usage.asked
            outcomes = (1.0, history.last_gain, history.recent_gain, math.sqrt(cost), failure_rate)
            share = operator_cost(usage, total) / spent
            rest = _squash(number - 1 - history.last_interval, 4)
            drought = _squash(history.intervals_without_gain, 3)
            parent_rank = sum(each.fitness > parent.fitness for each in recent) / len(recent)
            parent_size = math.tanh(parent.size / max(state.candidates[START].size, 1) - 1)
            past = (share, rest, drought, history.beats_parents, parent_rank, parent_size)
            self.features[name] = (*search, best_rival(name), *outcomes, *past)


def _squash(count: int, half: int) -> float:
    """Maps a count into [0, 1), so that a long run's features look like a short run's."""
    return count / (count + half)
