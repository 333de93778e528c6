"""AlphaEvolve (arXiv 2506.13131): islands of diverse winners, with no generation barrier.

The paper gives no rules for sampling or migration, so these are ours. The `original` and
`improved` variants follow RSIKit, with one champion an island.
"""

import math
import random
import statistics
from typing import Annotated, Literal

from msgspec import Struct

from rsi_engine.config.options import About
from rsi_engine.config.spec import Count, Share, Size, SmallCount, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.core import events
from rsi_engine.core.candidates import START, Candidate
from rsi_engine.core.search_state import SearchState
from rsi_engine.searches.base import (
    Move,
    ProposalRequest,
    Search,
    ids,
    island_names,
    some,
    with_mates,
    with_tuning,
)

Cell = tuple[tuple[int, int], ...]
_TOP_SHARE = 0.2
_BINS_AN_OCTAVE = 2


class AlphaSettings(Struct, frozen=True, kw_only=True):
    variant: Annotated[Literal["paper", "original", "improved"], About("Which AlphaEvolve.")] = (
        "paper"
    )
    islands: Annotated[SmallCount, About("Populations that evolve apart.", "N")] = 4
    exploration: Annotated[
        Share | None,
        About(
            "How often a parent is drawn uniformly. In alphaevolve, 0.3 for paper, else 0.2.", "P"
        ),
    ] = None
    inspirations: Annotated[Size, About("Other programs, drawn at random, in a prompt.", "N")] = 3
    migration_interval: Annotated[
        Count, About("Proposals between exchanges among islands.", "N")
    ] = 100


class AlphaEvolve(Search[AlphaSettings]):
    Settings = AlphaSettings
    default_proposals = 250

    def __init__(self, settings: AlphaSettings, spec: Spec, task: TaskSpec) -> None:
        super().__init__(settings, spec, task)
        self._is_paper = settings.variant == "paper"
        self._islands: dict[str, dict[tuple[Cell, str], Candidate]] = {
            name: {} for name in island_names(settings.islands)
        }
        self._measures: dict[Candidate, dict[str, float]] = {}
        self._cells: dict[Candidate, Cell] = {}
        self._unfounded = list(self._islands) if settings.variant == "improved" else []
        self._descriptors, self._start_fitness = task.descriptors, 0.0
        self._accepted = self._exchanges = 0

    def members(self, island: str) -> list[Candidate]:
        return list(dict.fromkeys(self._islands[island].values()))

    def ask(self, state: SearchState, rng: random.Random) -> Move:
        is_due = self._accepted >= (self._exchanges + 1) * self.settings.migration_interval
        if is_due and len(self._islands) > 1:
            return self._migration(rng) if self._is_paper else self._reseeding(rng)
        if self._unfounded:
            island = self._unfounded[state.proposals % len(self._unfounded)]
            return ProposalRequest(parents=(START,), with_model={"new": 1}, group=island)
        island = rng.choice(list(self._islands))
        everyone = list(dict.fromkeys(c for name in self._islands for c in self.members(name)))
        parent = self._parent(island, everyone, rng)
        return ProposalRequest(
            parents=with_mates(rng, parent, everyone),
            inspirations=ids(self._inspirations(parent, everyone, rng)),
            with_model=with_tuning(edit=1),
            group=island,
            show_seeds=self.settings.variant != "original",
        )

    def _parent(self, island: str, everyone: list[Candidate], rng: random.Random) -> Candidate:
        members, exploration = self.members(island), self.settings.exploration
        if exploration is None:
            exploration = 0.3 if self._is_paper else 0.2
        if rng.random() < exploration:
            return rng.choice(members if self._is_paper else everyone)
        metric = rng.choice(sorted({metric for _, metric in self._islands[island]}))
        members.sort(key=lambda member: -self._measures[member].get(metric, -math.inf))
        return rng.choice(members[: math.ceil(_TOP_SHARE * len(members))])

    def _inspirations(
        self, parent: Candidate, everyone: list[Candidate], rng: random.Random
    ) -> list[Candidate]:
        """From any island, and from cells that are not yet shown if there are any."""
        seen, distinct, alike = {self._cells[parent]}, list[Candidate](), list[Candidate]()
        for other in some(rng, [each for each in everyone if each is not parent], len(everyone)):
            (alike if self._cells[other] in seen else distinct).append(other)
            seen.add(self._cells[other])
        return [*distinct, *alike][: self.settings.inspirations]

    def _migration(self, rng: random.Random) -> events.Decided:
        source, destination = rng.sample(list(self._islands), 2)
        migrant = rng.choice(self.members(source))
        text = f"{migrant.id} is offered from {source} to {destination}."
        return events.Decided(
            kind="migration", text=text, candidates=(migrant.id,), group=destination
        )

    def _reseeding(self, rng: random.Random) -> events.Decided:
        names = sorted(self._islands, key=lambda name: -self.members(name)[0].fitness)
        strong, weak = names[: -(len(names) // 2)], names[-(len(names) // 2) :]
        seeds = {name: self.members(rng.choice(strong))[0].id for name in weak}
        text = f"Reseeded {', '.join(f'{name} from {id}' for name, id in seeds.items())}."
        return events.Decided(
            kind="reseed", text=text, candidates=tuple(seeds.values()), data=seeds
        )

    def on_settled(self, candidate: Candidate) -> None:
        if candidate.result is None:
            return
        if candidate.id == START:
            self._start_fitness = candidate.fitness
        else:
            self._accepted += 1
        self._describe(candidate, candidate.result)
        group = candidate.order.group
        if group in self._unfounded:  # Its founder stays even if the start was better.
            self._unfounded.remove(group)
            self._islands[group].clear()
        for island in [group] if group else self._islands:
            self._offer(island, candidate)

    def on_decided(self, decision: events.Decided, state: SearchState) -> None:
        self._exchanges += 1
        if decision.kind == "migration":
            self._offer(str(decision.group), state.candidates[decision.candidates[0]])
        for island, id in decision.data.items():
            self._islands[island].clear()
            self._offer(island, state.candidates[id])

    def _describe(self, candidate: Candidate, result: events.Scored) -> None:
        measures, cell = {"mean": candidate.fitness}, Cell()
        if self._is_paper:
            fitnesses = [self.sign * min(max(score, -1e150), 1e150) for score in result.scores]
            spread = statistics.pstdev(fitnesses)
            cell = (_bin(candidate.fitness - self._start_fitness), _bin(spread))
            known = {"complexity": candidate.size} | result.metrics
            cell = tuple(_bin(known[name]) for name in self._descriptors if name in known) or cell
            if result.metrics:
                measures = result.metrics | measures
            elif len(fitnesses) > 1:
                measures |= {"worst": min(fitnesses), "steadiness": -spread}
        self._measures[candidate], self._cells[candidate] = measures, cell

    def _offer(self, island: str, candidate: Candidate) -> None:
        winners = self._islands[island]
        for metric, value in self._measures[candidate].items():
            holder = winners.get(place := (self._cells[candidate], metric))
            if holder is None or value > self._measures[holder][metric]:
                winners[place] = candidate


def _bin(value: float) -> tuple[int, int]:
    """By sign and size, so that no range need be known and no bin ever moves."""
    if value == 0:
        return 0, 0
    return (1 if value > 0 else -1), math.floor(_BINS_AN_OCTAVE * math.log2(min(abs(value), 1e300)))
