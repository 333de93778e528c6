"""What a learned controller sees of a search, and what it is rewarded for.

A run is cut into stints of about equal cost, and one operator is chosen for each. An operator is
known only by how it has done in this run, never by its name, so a new one needs no new weights.
Nothing here depends on a task's units.
"""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from rsi_engine.config.budget import shares_used
from rsi_engine.core import events
from rsi_engine.core.candidates import START, Candidate
from rsi_engine.core.events import Event
from rsi_engine.core.state import State

Features = tuple[float, ...]
SEARCH_FEATURES = ("budget left", "stagnation", "age", "best rival's gain")
OUTCOME_FEATURES = ("tried", "last gain", "recent gain", "cost", "failure rate")
HISTORY_FEATURES = ("share", "rest", "drought", "beats parents", "parent rank", "parent size")
FEATURES = (*SEARCH_FEATURES, *OUTCOME_FEATURES, *HISTORY_FEATURES)
_MOST_PROPOSALS = 40
_RANKED_AMONG = 50
_NEWS = 0.35


class Stint(NamedTuple):
    seen: dict[str, Features]
    """Of each operator, as it began. Under `""`: of one that has not been tried."""
    gains: dict[str, float]
    """For each that worked in it: its part of the lead over the start, for a stint's cost."""


@dataclass
class _Tally:
    proposals: int = 0
    steps: int = 0
    tokens: int = 0
    gain: float = 0.0
    better: int = 0
    failed: int = 0


@dataclass
class _Form:
    whole: _Tally = field(default_factory=_Tally)
    last_gain: float = 0.0
    recent_gain: float = 0.0
    beats_parents: float = 0.0
    last_stint: int = 0
    drought: int = 0
    parent: Candidate | None = None


class Experience:
    def __init__(self, *, keeps_stints: bool = False) -> None:
        self.number = 0
        """Of the stint under way."""
        self.seen: dict[str, Features] = {}
        self.stints = deque[Stint](maxlen=None if keeps_stints else 0)
        self._forms = defaultdict[str, _Form](_Form)
        self._tallies = defaultdict[str, _Tally](_Tally)
        self._record, self._stagnation = -math.inf, 0

    def tell(self, event: Event, state: State) -> None:
        if not isinstance(event, events.Scored | events.Failed | events.Skipped):
            return
        child = state.candidates[event.candidate]
        gain, self._record = child.fitness - self._record, max(self._record, child.fitness)
        if child.id == START:
            self._look(state)
        elif not child.request:
            self._count(child, min(max(gain, 0.0), 1e100), state)
            spent = sum(_cost(tally, state) for tally in self._tallies.values())
            proposals = sum(tally.proposals for tally in self._tallies.values())
            if spent >= self._stint_cost(state) or proposals >= _MOST_PROPOSALS:
                self._close(state)

    def _count(self, child: Candidate, gain: float, state: State) -> None:
        name = child.order.operator
        form, usage = self._forms[name], state.by_operator[name]
        form.parent = state.candidates[next(iter(child.order.parents), START)]
        steps, tokens = usage.steps - form.whole.steps, usage.tokens - form.whole.tokens
        for tally in (self._tallies[name], form.whole):
            tally.proposals += 1
            tally.steps += steps
            tally.tokens += tokens
            tally.gain += gain
            tally.better += child.fitness > form.parent.fitness
            tally.failed += child.status == "failed"

    def _prices(self, state: State) -> dict[str, float]:
        return {n: _cost(f.whole, state) / f.whole.proposals for n, f in self._forms.items()}

    def _stint_cost(self, state: State) -> float:
        """Half of what the dearest operator pays for a proposal."""
        return max(*self._prices(state).values(), 1e-12) / 2

    def _close(self, state: State) -> None:
        lead = min(self._record - state.candidates[START].fitness, 1e100)
        gains = {}
        for name, tally in self._tallies.items():
            stints = max(_cost(tally, state) / self._stint_cost(state), 0.5)
            gains[name] = min(tally.gain / lead / stints, 1.0) if tally.gain else 0.0
            form = self._forms[name]
            form.last_gain = math.sqrt(gains[name])
            form.recent_gain += _NEWS * (form.last_gain - form.recent_gain)
            form.beats_parents = math.sqrt(tally.better / tally.proposals)
            form.last_stint, form.drought = self.number, 0 if tally.gain else form.drought + 1
        self.stints.append(Stint(self.seen, gains))
        self._stagnation = 0 if any(gains.values()) else self._stagnation + 1
        self._tallies.clear()
        self.number += 1
        self._look(state)

    def _look(self, state: State) -> None:
        used = max(shares_used(state.budget, state.used(state.updated)).values(), default=0.5)
        search = (max(1 - used, 0.0), _soft(self._stagnation, 4), _soft(self.number, 10))

        def rival(name: str) -> float:
            return max((f.recent_gain for n, f in self._forms.items() if n != name), default=0.0)

        self.seen = {"": (*search, rival(""), *[0.0] * (len(FEATURES) - len(SEARCH_FEATURES)))}
        prices, recent = self._prices(state), state.scored[-_RANKED_AMONG:]
        spent = sum(_cost(form.whole, state) for form in self._forms.values()) or 1.0
        for name, form in self._forms.items():
            assert form.parent
            growth = form.parent.size / max(state.candidates[START].size, 1)
            self.seen[name] = (
                *search,
                rival(name),
                1.0,
                form.last_gain,
                form.recent_gain,
                math.sqrt(prices[name] / max(*prices.values(), 1e-12)),
                form.whole.failed / form.whole.proposals,
                _cost(form.whole, state) / spent,
                _soft(self.number - 1 - form.last_stint, 4),
                _soft(form.drought, 3),
                form.beats_parents,
                sum(each.fitness > form.parent.fitness for each in recent) / len(recent),
                math.tanh(growth - 1),
            )


def _cost(tally: _Tally, state: State) -> float:
    """Its share of the run's steps, plus its share of the tokens."""
    return tally.steps / max(state.total.steps, 1) + tally.tokens / max(state.total.tokens, 1)


def _soft(count: int, half: int) -> float:
    """From 0 towards 1, so that a long run looks no stranger than a short one."""
    return count / (count + half)
