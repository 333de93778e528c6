"""LineageSearch, after RSIKit: plan families of ideas, then let them compete in batches."""

import math
import random
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta, Struct

from rsi_engine.config.options import About
from rsi_engine.config.spec import Count, Share, Size, SmallCount, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.core import commands, events
from rsi_engine.core.candidates import START, Candidate, ranked
from rsi_engine.core.search_state import SearchState
from rsi_engine.searches.base import (
    FREE_SHARES,
    Done,
    Move,
    ProposalRequest,
    Search,
    Wait,
    ids,
    with_mates,
    with_tuning,
)
from rsi_engine.searches.lineage.ballot import Ballot
from rsi_engine.searches.lineage.family import Family

_APPROACH = ("hypothesis", "mechanism", "change", "test")
_WITH_MODEL = {
    "found": {"new": 1.0},
    "refine": with_tuning(edit=1),
    "pivot": with_tuning(rewrite=1),
}
_FREE = {
    "found": {"mutate": 0.8, "tune": 0.2},
    "refine": FREE_SHARES,
    "pivot": {"mutate": 0.7, "splice": 0.3},
}


class LineageSettings(Struct, frozen=True, kw_only=True):
    families: Annotated[SmallCount, About("Families of ideas.", "N")] = 10
    approaches: Annotated[SmallCount, About("Approaches planned for each family.", "N")] = 10
    vote_lead: Annotated[SmallCount, About("The lead in votes that decides a plan.", "K")] = 3
    max_votes: Annotated[Size, About("Votes after which a plurality decides.", "N")] = 40
    batch_size: Annotated[Count, About("Children of one parent.", "N")] = 10
    bonus_batches: Annotated[Size, About("More batches a round, for the promising.", "N")] = 2
    cull_percent: Annotated[
        Annotated[float, Meta(ge=0, lt=100)], About("How many are culled after each step.", "P")
    ] = 90.0
    patience: Annotated[Count, About("Stale batches before a family stagnates.", "N")] = 3
    exploration: Annotated[Share, About("How often a parent is drawn uniformly.", "P")] = 0.2


@dataclass
class _Batch:
    family: Family
    parent: Candidate
    children: list[Candidate] = field(default_factory=list)


class Lineage(Search[LineageSettings]):
    """A round is a sweep, with a batch for each family, and then the bonus batches."""

    Settings = LineageSettings
    default_proposals = 500

    def __init__(self, settings: LineageSettings, spec: Spec, task: TaskSpec) -> None:
        super().__init__(settings, spec, task)
        self.families: dict[str, Family] = {}
        self._ballots: dict[str, Ballot] = {}
        self._batches: dict[str, _Batch] = {}
        self._steps = 0
        self._must_cull = False
        if self.has_model:
            self._open_ballot("families", ("name", "idea"), settings.families, None)

    def ask(self, state: SearchState, rng: random.Random) -> Move:
        if self._ballots or not self.families:
            return self._plan()
        if self._must_cull:
            return self._cull()
        for batch in self._batches.values():
            if len(batch.children) < self.settings.batch_size:
                return self._slot(batch, rng)
        if self._batches:
            return Wait()
        active = [family for family in self.families.values() if family.is_active]
        for family in active:
            if family.batches and not family.members:
                return _ending("retirement", family, "retires: none of its programs is left")
            if family.is_stagnant(self.settings.patience):
                return _ending(
                    "stagnation", family, f"stagnates after {len(family.stale)} stale batches"
                )
        if not active:
            return Done("every family has stagnated or retired")
        return self._next_step(active, rng)

    def _plan(self) -> Move:
        for name, ballot in self._ballots.items():
            if ballot.is_decided and name != "families":
                text = f"Approaches: {'; '.join(a['hypothesis'] for a in ballot.winner) or 'none'}"
                return events.Decided(
                    kind="plan", text=text, group=name, data={"approaches": ballot.winner}
                )
            if question := ballot.question():
                return question
        first = self._ballots.get("families")
        if self.families or (first and not first.is_decided):
            return Wait()
        planned = first.winner if first else []
        plain = [{"name": "", "idea": ""}] * self.settings.families
        families = [
            {
                "name": f"family {n} {each['name'][:40]}".strip(),
                "idea": each["idea"] or each["name"],
            }
            for n, each in enumerate(planned or plain, 1)
        ]
        text = (
            f"Families planned: {len(families)}."
            if planned
            else "With no plan, each family has its own founders."
        )
        return events.Decided(kind="plan", text=text, data={"families": families})

    def _next_step(self, active: list[Family], rng: random.Random) -> events.Decided:
        round_, step = divmod(self._steps, 1 + self.settings.bonus_batches)
        chosen = rng.choices(active, bonus_weights(active)) if step else active
        parents = {family.name: self._parent(family, rng) for family in chosen}
        what = (
            f"a bonus batch for {chosen[0].name}"
            if step
            else f"a batch for each active family ({len(active)})"
        )
        return events.Decided(
            kind="bonus" if step else "round", text=f"Round {round_ + 1}: {what}.", data=parents
        )

    def _parent(self, family: Family, rng: random.Random) -> str:
        if not family.members:
            return START
        by_rank = [1 / rank for rank in range(1, len(family.members) + 1)]
        is_uniform = rng.random() < self.settings.exploration
        return rng.choices(family.members, None if is_uniform else by_rank)[0].id

    def _slot(self, batch: _Batch, rng: random.Random) -> ProposalRequest:
        family = batch.family
        living = [member for each in self.families.values() for member in each.members]
        return ProposalRequest(
            parents=with_mates(rng, batch.parent, living),
            with_model=_WITH_MODEL[family.next_kind],
            free=_FREE[family.next_kind],
            group=family.name,
            guidance=family.guidance(len(batch.children)),
            keeps_parent=True,
        )

    def _cull(self) -> events.Decided:
        living = ranked(
            member
            for family in self.families.values()
            if family.is_active
            for member in family.members
        )
        kept = math.ceil(round(len(living) * (1 - self.settings.cull_percent / 100), 6))
        text = f"Culled {len(living) - kept} of {len(living)} programs."
        return events.Decided(kind="cull", text=text, candidates=ids(living[kept:]))

    def tell(self, event: events.Event, state: SearchState) -> None:
        super().tell(event, state)
        if isinstance(event, events.Steered) and isinstance(event.command, commands.Extend):
            self._revive()

    def _revive(self) -> None:
        """More budget for a search that has ended gives each stagnant family its patience back."""
        if not any(family.is_active for family in self.families.values()):
            for family in self.families.values():
                family.is_active, family.stale = bool(family.members), []

    def on_asked(self, candidate: Candidate) -> None:
        if group := candidate.order.group:
            self._batches[group].children.append(candidate)

    def on_settled(self, candidate: Candidate) -> None:
        if batch := self._batches.get(candidate.order.group or ""):
            settled = sum(child.status != "pending" for child in batch.children)
            if settled == self.settings.batch_size:
                batch.family.take_batch(batch.children, self.sign)
                del self._batches[batch.family.name]
                self._must_cull = not self._batches

    def on_decided(self, decision: events.Decided, state: SearchState) -> None:
        match decision.kind, decision.group:
            case "plan", None:
                self._ballots.clear()
                for each in decision.data["families"]:
                    self.families[each["name"]] = Family(each["name"], each["idea"])
                    if each["idea"]:
                        self._open_ballot(each["name"], _APPROACH, self.settings.approaches, each)
            case "plan", str(name):
                del self._ballots[name]
                self.families[name].approaches = decision.data["approaches"]
            case "cull", _:
                self._must_cull, culled = False, set(decision.candidates)
                for family in self.families.values():
                    family.members = [each for each in family.members if each.id not in culled]
            case (("retirement" | "stagnation"), str(name)):
                self.families[name].is_active = False
            case _:
                self._steps += 1
                for name, id in decision.data.items():
                    self._batches[name] = _Batch(self.families[name], state.candidates[id])

    def on_consulted(self, question: events.Consulted) -> None:
        self._ballots[question.topic.rpartition(" #")[0]].asked += 1

    def on_answer(self, topic: str, text: str) -> None:
        self._ballots[topic.rpartition(" #")[0]].take(text)

    def _open_ballot(
        self, name: str, fields: tuple[str, ...], size: int, family: dict[str, str] | None
    ) -> None:
        lead, most = self.settings.vote_lead, self.settings.max_votes
        self._ballots[name] = Ballot(name, fields, size, lead, most, {"family": family})


def bonus_weights(families: list[Family]) -> list[float]:
    """Half by rank, and half by recent confirmed gain."""
    order = sorted(families, key=lambda family: -family.members[0].fitness)
    most = max(family.recent_gain for family in families) or 1.0
    return [1 / (1 + order.index(family)) + family.recent_gain / most for family in families]


def _ending(kind: str, family: Family, words: str) -> events.Decided:
    return events.Decided(kind=kind, text=f"{family.name} {words}.", group=family.name)
