"""Implements LineageSearch, after RSIKit: the model plans families of ideas, which then compete.

A round gives each family a batch of children of one parent, then bonus batches to promising ones.
Parents: a family's member is drawn with weight 1 / rank, or at times uniformly.
Survivors: after each step of a round, only the best programs across all families are kept.
A family ends when it has no programs left, or when several batches bring no clear gain.
"""

import math
import random
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta, Struct

from rsi_engine.config.options import About
from rsi_engine.config.spec import Count, Share, Size, SmallCount, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.proposing.request import FREE_SHARES, ProposalRequest
from rsi_engine.runs import commands, events
from rsi_engine.runs.state.candidates import START, Candidate, ranked
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.search.algorithms import base
from rsi_engine.search.algorithms.base import Done, Move, Search, Wait, ids
from rsi_engine.search.algorithms.lineage.family import Family
from rsi_engine.search.algorithms.lineage.voting import Item, Plan, PlanVote

_APPROACH_FIELDS = ("hypothesis", "mechanism", "change", "test")
_SHARES = {  # The operators' shares of each kind of batch: with a model, and without one.
    "initial": ({"new": 1.0}, {"mutate": 0.8, "tune": 0.2}),
    "refine": (base.with_tuning(edit=1), FREE_SHARES),
    "pivot": (base.with_tuning(rewrite=1), {"mutate": 0.7, "splice": 0.3}),
}
_Percent = Annotated[float, Meta(ge=0, lt=100)]


class LineageSettings(Struct, frozen=True, kw_only=True):
    """Holds the flags of `--search lineage`."""

    families: Annotated[SmallCount, About("Families of ideas.", "N")] = 10
    approaches: Annotated[SmallCount, About("Approaches planned for each family.", "N")] = 10
    vote_lead: Annotated[SmallCount, About("The lead in votes that decides a plan.", "K")] = 3
    max_votes: Annotated[Size, About("Votes after which a plurality decides.", "N")] = 40
    batch_size: Annotated[Count, About("Children of one parent.", "N")] = 10
    bonus_batches: Annotated[Size, About("More batches a round, for the promising.", "N")] = 2
    cull_percent: Annotated[_Percent, About("How many are culled after each step.", "P")] = 90.0
    patience: Annotated[Count, About("Stale batches before a family stagnates.", "N")] = 3
    exploration: Annotated[Share, About("How often a parent is drawn uniformly.", "P")] = 0.2


@dataclass
class _Batch:
    family: Family
    parent: Candidate
    children: list[Candidate] = field(default_factory=list)


class Lineage(Search[LineageSettings]):
    """Plans the families, then runs rounds of batches, and culls after each step of a round."""

    Settings = LineageSettings
    takes_tactics = False  # It has plans and pivots of its own.
    default_proposals = 500

    def __init__(self, settings: LineageSettings, spec: Spec, task: TaskSpec) -> None:
        super().__init__(settings, spec, task)
        self.families: dict[str, Family] = {}
        self._votes: dict[str, PlanVote] = {}
        self._batches: dict[str, _Batch] = {}
        self._steps = 0
        self._must_cull = False
        if self.has_model:
            self._add_vote("families", ("name", "idea"), settings.families, None)

    def ask(self, state: SearchState, rng: random.Random) -> Move:
        """Does the first that is due: plan, cull, fill a batch, end a family, or start a step."""
        if self._votes or not self.families:
            return self._plan()
        if self._must_cull:
            return self._cull()
        for batch in self._batches.values():
            if len(batch.children) < self.settings.batch_size:
                return self._request(batch, rng)
        if self._batches:
            return Wait()
        active = [family for family in self.families.values() if family.is_active]
        for family in active:
            if family.batches and not family.members:
                return _end_family("retirement", family, "retires: none of its programs is left")
            if family.is_stagnant(self.settings.patience):
                reason = f"stagnates after {len(family.stale_batches)} stale batches"
                return _end_family("stagnation", family, reason)
        if not active:
            return Done("every family has stagnated or retired")
        return self._next_step(active, rng)

    def _plan(self) -> Move:
        """Takes the next step of planning: first the families, then the approaches in each."""
        for name, vote in self._votes.items():
            if vote.is_decided and name != "families":
                return _approaches_decision(name, vote.winner)
            question = vote.next_question()
            if question:
                return question
        if self.families:
            return Wait()
        family_vote = self._votes.get("families")
        if family_vote is None:
            return self._families_decision([])
        if not family_vote.is_decided:
            return Wait()
        return self._families_decision(family_vote.winner)

    def _families_decision(self, plan: Plan) -> events.Decided:
        if plan:
            text = f"Families planned: {len(plan)}."
        else:
            plan = [{"name": "", "idea": ""}] * self.settings.families
            text = "With no plan, each family has its own founders."
        families = []
        for number, item in enumerate(plan, 1):
            name = f"family {number} {item['name'][:40]}".strip()
            families.append({"name": name, "idea": item["idea"] or item["name"]})
        return events.Decided(kind="plan", text=text, data={"families": families})

    def _next_step(self, active: list[Family], rng: random.Random) -> events.Decided:
        """Picks the parents for a batch in every family or, later in a round, for a bonus batch."""
        round_index, step = divmod(self._steps, 1 + self.settings.bonus_batches)
        if step == 0:
            kind = "round"
            chosen = active
            what = f"a batch for each active family ({len(active)})"
        else:
            kind = "bonus"
            chosen = rng.choices(active, bonus_weights(active))
            what = f"a bonus batch for {chosen[0].name}"
        parents = {family.name: self._parent(family, rng) for family in chosen}
        return events.Decided(kind=kind, text=f"Round {round_index + 1}: {what}.", data=parents)

    def _parent(self, family: Family, rng: random.Random) -> str:
        if not family.members:
            return START
        weights = None
        if rng.random() >= self.settings.exploration:
            weights = [1 / rank for rank in range(1, len(family.members) + 1)]
        [parent] = rng.choices(family.members, weights)
        return parent.id

    def _request(self, batch: _Batch, rng: random.Random) -> ProposalRequest:
        family = batch.family
        with_model, free = _SHARES[family.next_batch_kind]
        members = [member for each in self.families.values() for member in each.members]
        return ProposalRequest(
            parents=base.with_mates(rng, batch.parent, members),
            with_model=with_model,
            free=free,
            group=family.name,
            guidance=family.guidance(len(batch.children)),
            keeps_parent=True,
        )

    def _cull(self) -> events.Decided:
        active = (family for family in self.families.values() if family.is_active)
        members = ranked(member for family in active for member in family.members)
        kept = math.ceil(round(len(members) * (1 - self.settings.cull_percent / 100), 6))
        text = f"Culled {len(members) - kept} of {len(members)} programs."
        return events.Decided(kind="cull", text=text, candidates=ids(members[kept:]))

    def tell(self, event: events.Event, state: SearchState) -> None:
        """Also restarts the families that still have programs, if an ended search is extended."""
        super().tell(event, state)
        extends = isinstance(event, events.Steered) and isinstance(event.command, commands.Extend)
        if extends and not any(family.is_active for family in self.families.values()):
            for family in self.families.values():
                family.is_active = bool(family.members)
                family.stale_batches = []

    def on_asked(self, candidate: Candidate) -> None:
        """Adds a child to its family's open batch."""
        group = candidate.order.group
        if group:
            self._batches[group].children.append(candidate)

    def on_settled(self, candidate: Candidate) -> None:
        """Hands a batch to its family once all of its children have settled."""
        batch = self._batches.get(candidate.order.group or "")
        if batch is None:
            return
        settled = sum(child.status != "pending" for child in batch.children)
        if settled == self.settings.batch_size:
            batch.family.add_batch(batch.children, self.sign)
            del self._batches[batch.family.name]
            self._must_cull = not self._batches

    def on_reestimated(self, candidates: list[Candidate]) -> None:
        """Ranks each family's members again."""
        for family in self.families.values():
            family.members = ranked(family.members)

    def on_decided(self, decision: events.Decided, state: SearchState) -> None:
        match decision.kind, decision.group:
            case "plan", None:
                self._found_families(decision.data["families"])
            case "plan", str(name):
                del self._votes[name]
                self.families[name].approaches = decision.data["approaches"]
            case "cull", _:
                self._must_cull = False
                culled = set(decision.candidates)
                for family in self.families.values():
                    family.members = [each for each in family.members if each.id not in culled]
            case (("retirement" | "stagnation"), str(name)):
                self.families[name].is_active = False
            case _:  # It is the start of a round, or of a bonus batch.
                self._steps += 1
                for name, id in decision.data.items():
                    self._batches[name] = _Batch(self.families[name], state.candidates[id])

    def on_consulted(self, question: events.Consulted) -> None:
        self._vote_on(question.topic).asked += 1

    def on_answer(self, topic: str, text: str) -> None:
        self._vote_on(topic).add_answer(text)

    def _found_families(self, plan: Plan) -> None:
        """Creates the planned families, and starts a vote on the approaches within each idea."""
        self._votes.clear()
        for item in plan:
            name = item["name"]
            self.families[name] = Family(name, item["idea"])
            if item["idea"]:
                self._add_vote(name, _APPROACH_FIELDS, self.settings.approaches, item)

    def _vote_on(self, topic: str) -> PlanVote:
        name, _, _ = topic.rpartition(" #")  # A topic is a vote's name and a question's number.
        return self._votes[name]

    def _add_vote(self, name: str, fields: tuple[str, ...], size: int, family: Item | None) -> None:
        lead = self.settings.vote_lead
        max_votes = self.settings.max_votes
        self._votes[name] = PlanVote(name, fields, size, family, lead, max_votes)


def bonus_weights(families: list[Family]) -> list[float]:
    """Weighs each family's chance of a bonus batch: half by its rank, half by its recent gain."""
    order = sorted(families, key=lambda family: -family.members[0].estimate)
    max_gain = max(family.recent_gain for family in families) or 1.0
    return [1 / (1 + order.index(family)) + family.recent_gain / max_gain for family in families]


def _approaches_decision(family_name: str, plan: Plan) -> events.Decided:
    hypotheses = "; ".join(approach["hypothesis"] for approach in plan)
    text = f"Approaches: {hypotheses or 'none'}"
    return events.Decided(kind="plan", text=text, group=family_name, data={"approaches": plan})


def _end_family(kind: str, family: Family, reason: str) -> events.Decided:
    return events.Decided(kind=kind, text=f"{family.name} {reason}.", group=family.name)
