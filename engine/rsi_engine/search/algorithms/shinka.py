"""Implements ShinkaEvolve (arXiv 2509.19349), which evolves programs on a ring of islands.

Parents: on a random island, programs with high scores and few children are the likeliest.
Survivors: every scored child joins its island. A full one keeps its best and drops others at
random. At intervals, some programs move to the next island, and the model reflects on recent
programs to write recommendations for later prompts.

A parent's weight is sigmoid(10 · (score − median) / MAD) / (1 + children). `--novelty` asks again,
up to three times, for a program whose tokens are too like a member's.
"""

import itertools
import math
import random
import statistics
from collections.abc import Sequence
from typing import Annotated

from msgspec import Struct

from rsi_engine.config.options import About
from rsi_engine.config.spec import Amount, Count, Share, Size, SmallCount, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate, ranked
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.search.algorithms import base
from rsi_engine.search.algorithms.base import Move, Search, ids
from rsi_engine.search.algorithms.tactics import list_items

_MAX_RECOMMENDATIONS = 5
_PROGRAMS_TO_REFLECT_ON = 6
_REFLECTION_HELP = "Proposals between reflections; 0 for none."
_NOVELTY_HELP = "Ask again for a program more similar than this, such as 0.95."


class ShinkaSettings(Struct, frozen=True, kw_only=True):
    """Holds the flags of `--search shinka`."""

    islands: Annotated[SmallCount, About("Populations that evolve apart.", "N")] = 2
    island_size: Annotated[Count, About("Programs that an island keeps.", "N")] = 40
    elite_share: Annotated[Share, About("The share of an island that is safe.", "P")] = 0.3
    pressure: Annotated[Amount, About("How strongly parents are chosen by score.", "X")] = 10.0
    top_inspirations: Annotated[Size, About("An island's best programs in a prompt.", "N")] = 2
    inspirations: Annotated[Size, About("Other programs, drawn at random, in a prompt.", "N")] = 4
    migration_interval: base.MigrationInterval = 10
    migration_share: Annotated[Share, About("The share of an island that migrates.", "P")] = 0.1
    reflection_interval: Annotated[Size, About(_REFLECTION_HELP, "N")] = 10
    novelty: Annotated[Share | None, About(_NOVELTY_HELP, "P")] = None


class Shinka(Search[ShinkaSettings]):
    """Evicts, migrates or reflects when one is due, and otherwise asks for another child."""

    Settings = ShinkaSettings
    default_proposals = 150

    def __init__(self, settings: ShinkaSettings, spec: Spec, task: TaskSpec) -> None:
        super().__init__(settings, spec, task)
        self.islands = {name: list[Candidate]() for name in base.island_names(settings.islands)}
        self.recommendations: list[str] = []
        self._attempts = 0
        self._migrations = 0
        self._reflections = 0
        self._unreviewed: list[Candidate] = []

    def ask(self, state: SearchState, rng: random.Random) -> Move:
        settings = self.settings
        for name, members in self.islands.items():
            if len(members) > settings.island_size:
                return self._eviction(name, rng)
        if len(self.islands) > 1 and self._is_due(settings.migration_interval, self._migrations):
            return self._migration(rng)
        can_reflect = self.has_model and self._unreviewed
        if can_reflect and self._is_due(settings.reflection_interval, self._reflections):
            return self._reflection()
        return self._request(rng)

    def _request(self, rng: random.Random) -> ProposalRequest:
        settings = self.settings
        name = rng.choice(list(self.islands))
        members = ranked(self.islands[name])
        [parent] = rng.choices(members, parent_weights(members, settings.pressure))
        others = [member for member in members if member is not parent]
        top = others[: settings.top_inspirations]
        rest = others[settings.top_inspirations :]
        return ProposalRequest(
            parents=base.with_mates(rng, parent, members)[:2],
            inspirations=ids([*top, *base.some(rng, rest, settings.inspirations)]),
            with_model=base.with_tuning(edit=0.6, rewrite=0.3, remix=0.1),
            group=name,
            guidance=self._guidance(),
            unlike=() if settings.novelty is None else ids(members),
            max_similarity=settings.novelty,
        )

    def _guidance(self) -> str:
        if not self.recommendations:
            return ""
        return "\n- ".join(["Lessons from this search so far:", *self.recommendations])

    def _reflection(self) -> events.Consulted:
        best = ranked(self._unreviewed)[:_PROGRAMS_TO_REFLECT_ON]
        return events.Consulted(
            topic=f"reflection after {self._attempts}",
            template="reflect",
            candidates=ids(best),
            variables={"recommendations": self.recommendations},
        )

    def _is_due(self, interval: int, done: int) -> bool:
        return interval > 0 and self._attempts // interval > done

    def _eviction(self, name: str, rng: random.Random) -> events.Decided:
        members = ranked(self.islands[name])
        size = self.settings.island_size
        safe = max(1, math.ceil(self.settings.elite_share * size))
        dropped = ids(base.some(rng, members[safe:], len(members) - size))
        text = f"{name.capitalize()} is full, and drops {', '.join(dropped)}."
        return events.Decided(kind="eviction", text=text, candidates=dropped, group=name)

    def _migration(self, rng: random.Random) -> events.Decided:
        names = list(self.islands)
        moves = []
        for source, destination in itertools.pairwise([*names, names[0]]):
            members = ranked(self.islands[source])
            movable = [each for each in members[1:] if each not in self.islands[destination]]
            count = math.ceil(self.settings.migration_share * len(members))
            moves += [(each.id, source, destination) for each in base.some(rng, movable, count)]
        summary = ", ".join(f"{id} to {destination}" for id, _, destination in moves)
        text = f"Migration: {summary or 'no program can move'}."
        moved = tuple(id for id, _, _ in moves)
        return events.Decided(kind="migration", text=text, candidates=moved, data={"moves": moves})

    def on_settled(self, candidate: Candidate) -> None:
        """Counts the attempt, and adds a scored program to its island."""
        if candidate.id != START:
            self._attempts += 1
        if not candidate.result:
            return
        group = candidate.order.group
        if group:
            self.islands[group].append(candidate)
            if self.has_model:
                self._unreviewed.append(candidate)
        else:  # The starting program belongs to no island, and joins them all.
            for members in self.islands.values():
                members.append(candidate)

    def on_decided(self, decision: events.Decided, state: SearchState) -> None:
        """Carries out an eviction or a migration."""
        if decision.kind == "eviction":
            for id in decision.candidates:
                self.islands[str(decision.group)].remove(state.candidates[id])
            return
        self._migrations = self._attempts // self.settings.migration_interval
        for id, source, destination in decision.data["moves"]:
            self.islands[source].remove(state.candidates[id])
            self.islands[destination].append(state.candidates[id])

    def on_consulted(self, question: events.Consulted) -> None:
        """Counts the programs so far as reflected on."""
        self._reflections = self._attempts // self.settings.reflection_interval
        self._unreviewed = []

    def on_answer(self, topic: str, text: str) -> None:
        """Replaces the recommendations with those in the model's reflection, if it lists any."""
        found = list_items(text)
        if found:
            self.recommendations = found[:_MAX_RECOMMENDATIONS]


def parent_weights(members: Sequence[Candidate], pressure: float) -> list[float]:
    """Weighs each by sigmoid(pressure · (score − median) / median deviation) / (1 + children)."""
    fitnesses = [member.estimate / 4 for member in members]  # So that no difference overflows.
    median = statistics.median(fitnesses)
    distances = [abs(fitness - median) for fitness in fitnesses]
    spread = statistics.median(distances) or max(distances) or 1.0
    weights = []
    for member, fitness in zip(members, fitnesses, strict=True):
        # Written with tanh, the sigmoid cannot overflow.
        sigmoid = (1 + math.tanh(pressure * (fitness - median) / spread / 2)) / 2
        weights.append(sigmoid / (1 + len(member.children)))
    return weights
