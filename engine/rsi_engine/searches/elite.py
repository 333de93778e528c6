"""Implements EliteSearch, after RSIKit: a generational search that keeps the best programs.

Parents are drawn uniformly from the elites, which stay fixed during a generation. When all of its
children have finished, the best of the elites and the children become the next elites.
"""

import random
from typing import Annotated

from msgspec import Struct, structs

from rsi_engine.config.options import About
from rsi_engine.config.spec import Budget, Count, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.core import events
from rsi_engine.core.candidates import START, Candidate, ranked
from rsi_engine.core.search_state import SearchState
from rsi_engine.searches.base import Move, ProposalRequest, Search, Wait, ids, some, with_tuning

_DEFAULT_GENERATIONS = 20
_GENERATIONS_HELP = f"A budget, in generations. With no budget at all: {_DEFAULT_GENERATIONS}."


class EliteSettings(Struct, frozen=True, kw_only=True):
    """Holds the flags of `--search elite`."""

    elites: Annotated[Count, About("Programs that survive a generation.", "N")] = 10
    population: Annotated[Count, About("Slots in a generation.", "N")] = 50
    generations: Annotated[Count | None, About(_GENERATIONS_HELP, "N")] = None


class EliteSearch(Search[EliteSettings]):
    """Asks for a generation of children, waits for their scores, and picks the next elites."""

    Settings = EliteSettings

    def __init__(self, settings: EliteSettings, spec: Spec, task: TaskSpec) -> None:
        super().__init__(settings, spec, task)
        self.generation = 1
        self.elites: list[Candidate] = []
        self._children: list[Candidate] = []

    @classmethod
    def budget(cls, settings: EliteSettings, given: Budget) -> Budget:
        if settings.generations is None and given != Budget():
            return given
        total = settings.population * (settings.generations or _DEFAULT_GENERATIONS)
        return structs.replace(given, proposals=min(total, given.proposals or total))

    def ask(self, state: SearchState, rng: random.Random) -> Move:
        if len(self._children) < self.settings.population:
            is_first = self.generation == 1
            return ProposalRequest(
                parents=ids(some(rng, self.elites, 3)),
                inspirations=ids(self.elites[:5]),
                with_model={"new": 1} if is_first else with_tuning(new=0.2, remix=0.4, edit=0.4),
                generation=self.generation,
            )
        if any(child.status == "pending" for child in self._children):
            return Wait()
        scored = [child for child in self._children if child.status == "scored"]
        survivors = ranked(self.elites + scored)[: self.settings.elites]
        new = sum(survivor not in self.elites for survivor in survivors)
        text = f"Generation {self.generation} is done: {new} of {len(survivors)} elites are new."
        return events.Decided(kind="generation", text=text, candidates=ids(survivors))

    def on_asked(self, candidate: Candidate) -> None:
        (self.elites if candidate.id == START else self._children).append(candidate)

    def on_decided(self, decision: events.Decided, state: SearchState) -> None:
        self.elites = [state.candidates[id] for id in decision.candidates]
        self._children = []
        self.generation += 1
