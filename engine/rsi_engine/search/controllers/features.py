"""Computes the features that the DQN controller sees, and the rewards that it is trained on.

A run is cut into decision intervals of about equal cost, and one operator is chosen for each. The
features describe how an operator has done in this run, and what kind of change it makes. None of
them depends on the units of a task's score.
"""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from rsi_engine.config.budget import shares_used
from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.usage import Usage
from rsi_engine.search.controllers.base import operator_cost

Features = tuple[float, ...]
# Files of weights list these names, so they may not change.
SEARCH_FEATURES = ("budget left", "stagnation", "age", "best rival's gain")
OUTCOME_FEATURES = ("tried", "last gain", "recent gain", "cost", "failure rate")
HISTORY_FEATURES = ("share", "rest", "drought", "beats parents", "parent rank", "parent size")
TASK_FEATURES = ("policy", "noisy", "repository")
KIND_FEATURES = ("tunes", "solves", "combines")
FEATURES = (*SEARCH_FEATURES, *OUTCOME_FEATURES, *HISTORY_FEATURES, *TASK_FEATURES, *KIND_FEATURES)
_KINDS = {"tune": "tunes", "solve": "solves", "splice": "combines", "remix": "combines"}
_MAX_PROPOSALS_PER_INTERVAL = 40
_RANKED_AMONG = 50
_SMOOTHING = 0.35


class DecisionInterval(NamedTuple):
    """Records what the controller saw when an interval began, and what each operator gained."""

    features: dict[str, Features]  # By operator. The key `""` stands for any not yet tried.
    gains: dict[str, float]
    """Each operator's gain for one interval's cost, as a share of the run's lead over the start."""
    offered: frozenset[str]  # The operators that could be chosen next, if the log shows them.


def features_of(operator: str, features: dict[str, Features]) -> Features:
    """Returns all of `FEATURES` for an operator, given those that a tracker holds."""
    kinds = (float(_KINDS.get(operator) == kind) for kind in KIND_FEATURES)
    return (*features.get(operator, features[""]), *kinds)


@dataclass
class _OperatorHistory:
    """Holds how one operator has done in this run."""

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
        self._record = -math.inf  # It is the best fitness so far.
        self._stagnation = 0  # It counts the latest intervals in which no operator gained.
        self._offered = frozenset[str]()

    def tell(self, event: events.Event, state: RunState) -> None:
        """Takes the run's next event."""
        if isinstance(event, events.Asked) and event.values:
            self._offered = frozenset({event.operator, *event.values})
        if not isinstance(state, SearchState):
            return
        if isinstance(event, events.Calibrated):
            self._update_features(state)
        elif isinstance(event, events.Settled):
            self._on_settled(state.candidates[event.candidate], state)

    def _on_settled(self, child: Candidate, state: SearchState) -> None:
        gain = child.fitness - self._record
        self._record = max(self._record, child.fitness)
        if child.id == START:
            self._update_features(state)
        elif not child.request:
            self._count(child, min(max(gain, 0.0), 1e100), state)
            if self._is_interval_over(state):
                self._end_interval(state)

    def _is_interval_over(self, state: SearchState) -> bool:
        usages = self._in_interval.values()
        spent = sum(operator_cost(usage, state) for usage in usages)
        proposals = sum(usage.asked for usage in usages)
        return spent >= self._interval_cost(state) or proposals >= _MAX_PROPOSALS_PER_INTERVAL

    def _count(self, child: Candidate, gain: float, state: SearchState) -> None:
        """Adds a child's gain, and what its operator has used since its last one, to the totals."""
        name = child.order.operator
        parent = state.candidates.first_parent(child)
        history = self._histories.setdefault(name, _OperatorHistory(parent))
        history.last_parent = parent
        now = state.usage.by_operator[name]
        steps = now.steps - history.usage.steps
        tokens = now.tokens - history.usage.tokens
        seconds = now.seconds - history.usage.seconds
        self._better_than_parent[name] += child.fitness > parent.fitness
        for usage in (self._in_interval[name], history.usage):
            usage.asked += 1
            usage.steps += steps
            usage.seconds += seconds
            usage.output_tokens += tokens
            usage.gain += gain
            usage.failed += child.status == "failed"

    def _costs_per_proposal(self, state: SearchState) -> dict[str, float]:
        usages = {name: history.usage for name, history in self._histories.items()}
        return {name: operator_cost(usage, state) / usage.asked for name, usage in usages.items()}

    def _interval_cost(self, state: SearchState) -> float:
        """Returns half of what one proposal of the most expensive operator costs."""
        return max(self._costs_per_proposal(state).values()) / 2

    def _end_interval(self, state: SearchState) -> None:
        lead = min(self._record - state.candidates[START].fitness, 1e100)
        gains = {}
        for name, usage in self._in_interval.items():
            intervals = max(operator_cost(usage, state) / self._interval_cost(state), 0.5)
            history = self._histories[name]
            if usage.gain:
                gains[name] = min(usage.gain / lead / intervals, 1.0)
                history.intervals_without_gain = 0
            else:
                gains[name] = 0.0
                history.intervals_without_gain += 1
            history.last_gain = math.sqrt(gains[name])
            history.recent_gain += _SMOOTHING * (history.last_gain - history.recent_gain)
            history.beats_parents = math.sqrt(self._better_than_parent.pop(name) / usage.asked)
            history.last_interval = self.interval_number
        self.intervals.append(DecisionInterval(self.features, gains, self._offered))
        if any(gains.values()):
            self._stagnation = 0
        else:
            self._stagnation += 1
        self._in_interval.clear()
        self.interval_number += 1
        self._update_features(state)

    def _update_features(self, state: SearchState) -> None:
        """Builds each operator's row, in the order of `FEATURES`."""
        progress = self._progress_features(state)
        task = _task_features(state)
        untried = [0.0] * (len(OUTCOME_FEATURES) + len(HISTORY_FEATURES))
        self.features = {"": (*progress, self._best_rival_gain(""), *untried, *task)}
        costs = self._costs_per_proposal(state)
        spent = sum(operator_cost(history.usage, state) for history in self._histories.values())
        for name, history in self._histories.items():
            rival_gain = self._best_rival_gain(name)
            outcomes = _outcome_features(history, costs[name] / max(costs.values()))
            past = self._history_features(history, spent, state)
            self.features[name] = (*progress, rival_gain, *outcomes, *past, *task)

    def _progress_features(self, state: SearchState) -> Features:
        shares = shares_used(state.budget, state.used(state.clock.updated))
        budget_left = max(1 - max(shares.values(), default=0.5), 0.0)
        stagnation = _squash(self._stagnation, 4)
        age = _squash(self.interval_number, 10)
        return budget_left, stagnation, age

    def _best_rival_gain(self, operator: str) -> float:
        rivals = (history for name, history in self._histories.items() if name != operator)
        return max((rival.recent_gain for rival in rivals), default=0.0)

    def _history_features(
        self, history: _OperatorHistory, spent: float, state: SearchState
    ) -> Features:
        share = operator_cost(history.usage, state) / spent
        rest = _squash(self.interval_number - 1 - history.last_interval, 4)
        drought = _squash(history.intervals_without_gain, 3)
        parent = history.last_parent
        recent = state.candidates.scored[-_RANKED_AMONG:]
        parent_rank = sum(each.fitness > parent.fitness for each in recent) / len(recent)
        parent_size = math.tanh(parent.size / max(state.candidates[START].size, 1) - 1)
        return share, rest, drought, history.beats_parents, parent_rank, parent_size


def _outcome_features(history: _OperatorHistory, relative_cost: float) -> Features:
    tried = 1.0
    failure_rate = history.usage.failed / history.usage.asked
    return tried, history.last_gain, history.recent_gain, math.sqrt(relative_cost), failure_rate


def _task_features(state: SearchState) -> Features:
    is_policy = state.task.kind == "policy"
    is_repository = state.task.repository is not None
    return float(is_policy), float(state.is_noisy), float(is_repository)


def _squash(count: int, half: int) -> float:
    """Maps a count into [0, 1), so that a long run's features look like a short run's."""
    return count / (count + half)
