"""Implements AlphaEvolve (arXiv 2506.13131), which keeps varied programs on several islands.

Survivors: programs fall into cells, by default by their gain and the spread of their scores. An
island keeps the best program for each cell and metric, and now and then offers one to another.
Parents: on a random island, take one of the top fifth by a random metric, or at times any member.
The paper gives no rules for sampling or migration, so these are ours.

The `original` and `improved` variants follow RSIKit: an island keeps only its best program, and the
weaker half are regularly reseeded from the stronger. `improved` starts each with a new program.
"""

import math
import random
import statistics
from typing import Annotated, Literal

from msgspec import Struct

from rsi_engine.config.options import About
from rsi_engine.config.spec import Share, Size, SmallCount, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.search.algorithms import base
from rsi_engine.search.algorithms.base import Move, Search, ids

Variant = Literal["paper", "original", "improved"]
Cell = tuple[tuple[int, int], ...]
_TOP_SHARE = 0.2
_BINS_PER_OCTAVE = 2
_EXPLORE_HELP = "How often a parent is drawn uniformly. In alphaevolve, 0.3 for paper, else 0.2."


class AlphaSettings(Struct, frozen=True, kw_only=True):
    """Holds the flags of `--search alphaevolve`."""

    variant: Annotated[Variant, About("Which AlphaEvolve.")] = "paper"
    islands: Annotated[SmallCount, About("Populations that evolve apart.", "N")] = 4
    exploration: Annotated[Share | None, About(_EXPLORE_HELP, "P")] = None
    inspirations: Annotated[Size, About("Other programs, drawn at random, in a prompt.", "N")] = 3
    migration_interval: base.MigrationInterval = 100


class AlphaEvolve(Search[AlphaSettings]):
    """Keeps the islands, each a mapping from a cell and a metric to the best program there."""

    Settings = AlphaSettings

    def __init__(self, settings: AlphaSettings, spec: Spec, task: TaskSpec) -> None:
        super().__init__(settings, spec, task)
        self._is_paper = settings.variant == "paper"
        names = base.island_names(settings.islands)
        self._islands: dict[str, dict[tuple[Cell, str], Candidate]] = {name: {} for name in names}
        self._metrics: dict[Candidate, dict[str, float]] = {}
        self._cells: dict[Candidate, Cell] = {}
        self._unseeded_islands = names if settings.variant == "improved" else []
        self._descriptors = task.descriptors
        self._start_fitness = 0.0
        self._scored_count = 0
        self._exchange_count = 0

    def members(self, island: str) -> list[Candidate]:
        """Returns the distinct programs on an island."""
        return list(dict.fromkeys(self._islands[island].values()))

    def ask(self, state: SearchState, rng: random.Random) -> Move:
        """Exchanges programs among islands when that is due, and otherwise asks for a child."""
        is_due = self._scored_count >= (self._exchange_count + 1) * self.settings.migration_interval
        if is_due and len(self._islands) > 1:
            return self._migration(rng) if self._is_paper else self._reseeding(rng)
        if self._unseeded_islands:
            island = self._unseeded_islands[state.proposals % len(self._unseeded_islands)]
            return ProposalRequest(parents=(START,), with_model={"new": 1}, group=island)
        island = rng.choice(list(self._islands))
        population = self._population()
        parent = self._parent(island, population, rng)
        return ProposalRequest(
            parents=base.with_mates(rng, parent, population),
            inspirations=ids(self._inspirations(parent, population, rng)),
            with_model=base.with_tuning(edit=1),
            group=island,
            show_seeds=self.settings.variant != "original",
        )

    def _population(self) -> list[Candidate]:
        """Returns the distinct programs on all of the islands."""
        winners = (winner for island in self._islands.values() for winner in island.values())
        return list(dict.fromkeys(winners))

    def _exploration(self) -> float:
        if self.settings.exploration is not None:
            return self.settings.exploration
        return 0.3 if self._is_paper else 0.2

    def _parent(self, island: str, population: list[Candidate], rng: random.Random) -> Candidate:
        members = self.members(island)
        if rng.random() < self._exploration():
            return rng.choice(members if self._is_paper else population)
        metric = rng.choice(sorted({metric for _, metric in self._islands[island]}))
        members.sort(key=lambda member: -self._metrics[member].get(metric, -math.inf))
        return rng.choice(members[: math.ceil(_TOP_SHARE * len(members))])

    def _inspirations(
        self, parent: Candidate, population: list[Candidate], rng: random.Random
    ) -> list[Candidate]:
        """Draws programs for the prompt from any island, first from cells not yet shown."""
        others = [each for each in population if each is not parent]
        shown_cells = {self._cells[parent]}
        distinct = []
        repeats = []
        for other in base.some(rng, others, len(others)):
            cell = self._cells[other]
            if cell in shown_cells:
                repeats.append(other)
            else:
                distinct.append(other)
                shown_cells.add(cell)
        return (distinct + repeats)[: self.settings.inspirations]

    def _migration(self, rng: random.Random) -> events.Decided:
        source, target = rng.sample(list(self._islands), 2)
        migrant = rng.choice(self.members(source))
        text = f"{migrant.id} is offered from {source} to {target}."
        return events.Decided(kind="migration", text=text, candidates=(migrant.id,), group=target)

    def _reseeding(self, rng: random.Random) -> events.Decided:
        names = sorted(self._islands, key=lambda name: -self.members(name)[0].estimate)
        half = len(names) // 2
        strong = names[:-half]
        weak = names[-half:]
        seeds = {name: self.members(rng.choice(strong))[0].id for name in weak}
        summary = ", ".join(f"{name} from {id}" for name, id in seeds.items())
        text = f"Reseeded {summary}."
        copied = tuple(seeds.values())
        return events.Decided(kind="reseed", text=text, candidates=copied, data=seeds)

    def on_settled(self, candidate: Candidate) -> None:
        """Gives a scored program its cell, and offers it to its island."""
        if candidate.result is None:
            return
        if candidate.id == START:
            self._start_fitness = candidate.fitness
        else:
            self._scored_count += 1
        self._record_cell_and_metrics(candidate, candidate.result)
        group = candidate.order.group
        if group in self._unseeded_islands:  # Its first program stays even if the start was better.
            self._unseeded_islands.remove(group)
            self._islands[group].clear()
        if group:
            self._add_if_best(group, candidate)
        else:  # The starting program belongs to no island, and is offered to them all.
            for island in self._islands:
                self._add_if_best(island, candidate)

    def on_reestimated(self, candidates: list[Candidate]) -> None:
        """Lets the programs compete for their cells again, with their new means."""
        for candidate in candidates:
            self._metrics[candidate]["mean"] = candidate.estimate
        for candidate in candidates:  # One that a lucky rival had pushed out may come back.
            if candidate.order.group and not candidate.flaw:
                self._add_if_best(candidate.order.group, candidate)

    def on_decided(self, decision: events.Decided, state: SearchState) -> None:
        """Offers a migrant to its new island, or starts reseeded islands afresh."""
        self._exchange_count += 1
        if decision.kind == "migration":
            self._add_if_best(str(decision.group), state.candidates[decision.candidates[0]])
        for island, id in decision.data.items():
            self._islands[island].clear()
            self._add_if_best(island, state.candidates[id])

    def _record_cell_and_metrics(self, candidate: Candidate, result: events.Scored) -> None:
        metrics = {"mean": candidate.fitness}
        cell: Cell = ()
        if self._is_paper:
            # The scores are clipped, so that their squares cannot overflow.
            fitnesses = [self.sign * min(max(score, -1e150), 1e150) for score in result.scores]
            spread = statistics.pstdev(fitnesses)
            cell = self._cell_of(candidate, result, spread)
            if result.metrics:
                metrics = result.metrics | metrics
            elif len(fitnesses) > 1:
                metrics |= {"worst": min(fitnesses), "steadiness": -spread}
        self._metrics[candidate] = metrics
        self._cells[candidate] = cell

    def _cell_of(self, candidate: Candidate, result: events.Scored, spread: float) -> Cell:
        """Places a program by the task's descriptors, or else by its gain and its spread."""
        known = {"complexity": candidate.size} | result.metrics
        described = tuple(_bin(known[name]) for name in self._descriptors if name in known)
        if described:
            return described
        return _bin(candidate.fitness - self._start_fitness), _bin(spread)

    def _add_if_best(self, island: str, candidate: Candidate) -> None:
        winners = self._islands[island]
        for metric, value in self._metrics[candidate].items():
            key = (self._cells[candidate], metric)
            current = winners.get(key)
            if current is None or value > self._metrics[current][metric]:
                winners[key] = candidate


def _bin(value: float) -> tuple[int, int]:
    """Bins a value by its sign and logarithm, so that no range is needed and no bin ever moves."""
    if value == 0:
        return 0, 0
    octaves = math.log2(min(abs(value), 1e300))
    sign = 1 if value > 0 else -1
    return sign, math.floor(_BINS_PER_OCTAVE * octaves)
