"""Implements EliteSearch, after RSIKit: a generational search that keeps the best programs.

Parents are drawn uniformly from the elites, which stay fixed during a generation. When all of its
children have finished, the best of the elites and the children become the next elites.

A model's proposals cost too much to wait for a whole generation. So with a model, a child can be a
parent as soon as it is scored, the best program is the likeliest parent, and some parents are the
best on a single seed, as in GEPA.

With a model, a working start first gets five edits, and then mostly edits and remixes. A blank
policy first gets five new programs.
"""

import random
from typing import Annotated

from msgspec import Struct, structs

from rsi_engine.config.options import About
from rsi_engine.config.spec import Budget, Count, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import FORK, START, Candidate, ranked
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.search.algorithms.base import Move, Search, Wait, ids, some, with_mates, with_tuning

_DEFAULT_GENERATIONS = 20
_FIRST_PROPOSALS = 5  # These all edit a working start, or are all new programs if there is none.
_SHARE_OF_BEST = 0.6
_SHARE_OF_SPECIALISTS = 0.2  # A specialist is the best program on one of the seeds.
_FROM_WORKING_CODE = {"edit": 0.65, "remix": 0.2, "rewrite": 0.1, "new": 0.05}
_FROM_NOTHING = {"new": 0.2, "remix": 0.4, "edit": 0.4}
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
        self._has_working_start = task.program is not None and not task.prefers_new
        self._best_by_seed: list[Candidate] = []

    @classmethod
    def budget(cls, settings: EliteSettings, given: Budget) -> Budget:
        """Turns `--generations` into a limit on proposals."""
        if settings.generations is None and given != Budget():
            return given
        total = settings.population * (settings.generations or _DEFAULT_GENERATIONS)
        return structs.replace(given, proposals=min(total, given.proposals or total))

    def ask(self, state: SearchState, rng: random.Random) -> Move:
        """Asks for a child while the generation has room, and ends it once all have settled."""
        # The programs that a fork inherits make up a generation of their own.
        has_inherited = bool(self._children) and self._children[-1].order.operator == FORK
        is_cut_short = has_inherited and not state.requests
        if len(self._children) < self.settings.population and not is_cut_short:
            if self.has_model:
                return self._request_of_a_model(state, rng)
            parents = ids(some(rng, self.elites, 3))
            return ProposalRequest(parents=parents, with_model={}, generation=self.generation)
        if any(child.status == "pending" for child in self._children):
            return Wait()
        survivors = self._best_so_far()
        new = sum(survivor not in self.elites for survivor in survivors)
        text = f"Generation {self.generation} is done: {new} of {len(survivors)} elites are new."
        return events.Decided(kind="generation", text=text, candidates=ids(survivors))

    def _best_so_far(self) -> list[Candidate]:
        """Returns the programs that would be the elites if the generation ended now."""
        scored = [child for child in self._children if child.status == "scored"]
        return ranked(self.elites + scored)[: self.settings.elites]

    def _request_of_a_model(self, state: SearchState, rng: random.Random) -> ProposalRequest:
        pool = self._best_so_far()
        parent = self._draw_parent(pool, rng)
        if self._has_working_start:
            first_operator = "edit"
            shares = _FROM_WORKING_CODE
        else:
            first_operator = "new"
            shares = _FROM_NOTHING
        if state.proposals < min(_FIRST_PROPOSALS, self.settings.population):
            shares = {first_operator: 1}
            parent = pool[0]
        if self.generation > 1:
            shares = with_tuning(**shares)
        return ProposalRequest(
            parents=with_mates(rng, parent, pool),
            inspirations=ids(pool[:5]),
            with_model=shares,
            generation=self.generation,
        )

    def _draw_parent(self, pool: list[Candidate], rng: random.Random) -> Candidate:
        draw = rng.random()
        if draw < _SHARE_OF_BEST:
            return pool[0]
        parent = rng.choice(pool)
        if draw > 1 - _SHARE_OF_SPECIALISTS and self._best_by_seed:
            parent = rng.choice(self._best_by_seed)  # One that leads on more seeds is likelier.
        return parent

    def on_settled(self, candidate: Candidate) -> None:
        """Keeps track of the best program on each seed."""
        if not (self.has_model and candidate.result):
            return
        scores = candidate.result.scores
        if not self._best_by_seed:
            self._best_by_seed = [candidate] * len(scores)
        for place, (score, holder) in enumerate(zip(scores, self._best_by_seed, strict=True)):
            assert holder.result
            record = (self.sign * holder.result.scores[place], holder.fitness)
            if (self.sign * score, candidate.fitness) > record:
                self._best_by_seed[place] = candidate

    def on_asked(self, candidate: Candidate) -> None:
        if candidate.id == START:
            self.elites.append(candidate)
        else:
            self._children.append(candidate)

    def on_decided(self, decision: events.Decided, state: SearchState) -> None:
        """Starts the next generation, with the survivors as its elites."""
        self.elites = [state.candidates[id] for id in decision.candidates]
        self._children = []
        self.generation += 1
