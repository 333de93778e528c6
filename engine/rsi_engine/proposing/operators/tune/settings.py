"""Defines `tune` as a hyperparameter search, in which each proposal is one trial.

A trial is slow, so its values are chosen from all of the scores so far.
"""

from collections import defaultdict
from typing import NamedTuple

import msgspec

from rsi_engine.config.space import Setting, Value, is_same, spelt
from rsi_engine.files.file_set import FileSet
from rsi_engine.proposing.operators.base import NoProposal, Operator, OperatorContext, Proposal
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate, rank_key
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.tuning.locating import locate, with_settings
from rsi_engine.tuning.parameters import Parameter
from rsi_engine.tuning.trials import Trial, Values


class _Origin(NamedTuple):
    """Holds what is known of a program whose settings are tuned."""

    files: FileSet
    settings: tuple[Setting, ...]
    located: dict[str, Parameter]
    values: Values
    rest: str  # Its code with the start's values, which programs that differ in no more share.


class TuneSettings(Operator):
    """Sets the values of an origin, which is the nearest ancestor that `tune` did not make."""

    def __init__(self) -> None:
        self._origins: dict[Candidate, Candidate] = {}
        self._copies = defaultdict[Candidate, dict[Candidate, Values]](dict)
        """Holds, for each origin, the values that each of its tuned copies has."""
        self._refused_scores: dict[str, float] = {}  # By id, of those that broke a guard.
        self._read: dict[Candidate, _Origin] = {}

    def is_busy(self, request: ProposalRequest, state: SearchState) -> bool:
        """Chooses no trial before there is a slot for it, since a score may come in meanwhile."""
        slots = state.engine.sandbox.slots if state.engine.sandbox else 1
        pending = state.candidates.pending.values()
        return sum(each.order.operator == "tune" for each in pending) >= slots

    def adjust(
        self, order: events.Asked, request: ProposalRequest, state: SearchState
    ) -> events.Asked:
        if request.keeps_parent:
            return msgspec.structs.replace(order, chain=order.parents[0])
        origin = self._origin_of(state.candidates[order.parents[0]])
        scored = (each for each in self._copies[origin] if each.status == "scored")
        best = min([origin, *scored], key=rank_key)
        return msgspec.structs.replace(order, parents=(best.id,))

    async def propose(self, context: OperatorContext) -> Proposal:
        from rsi_engine.tuning import sampler  # It is slow to load, and most runs never need it.

        [parent] = context.parents
        origin = self._read_origin(self._origin_of(parent), context.task)
        if not origin.settings:
            raise NoProposal("the program has no known hyperparameter, and no --param names one")
        tried = self._tried(origin, context)
        values = sampler.suggest(
            domains={each.name: each.domain for each in origin.settings},
            prior=tried[parent] if context.candidate.order.chain else origin.values,
            trials=[self._trial(each, tried[each], context.state) for each in tried],
            seed=context.rng.getrandbits(32),
            stays_near_prior=bool(context.candidate.order.chain),
        )
        if values is None:
            raise NoProposal("every value has been tried")
        code = with_settings(origin.files, origin.located, values).code
        name = _changes(tried[parent], values)
        description = _changes(origin.values, values)
        return Proposal(code, name[:80], description[:400], {"params": values})

    def tell(self, event: events.Event, state: SearchState) -> None:
        if isinstance(event, events.Written) and event.operator_state:
            candidate = state.candidates[event.candidate]
            if candidate.order.operator == "tune":
                origin = self._origin_of(state.candidates.first_parent(candidate))
                self._origins[candidate] = origin
                self._copies[origin][candidate] = event.operator_state["params"]
        elif isinstance(event, events.Rejected) and event.score is not None:
            self._refused_scores[event.candidate] = event.score

    def _origin_of(self, candidate: Candidate) -> Candidate:
        return self._origins.get(candidate, candidate)

    def _read_origin(self, candidate: Candidate, task: Task) -> _Origin:
        if candidate not in self._read:
            code = str(candidate.code)
            files = task.file_set(code)
            settings = task.spec.space.settings
            if isinstance(task, RepositoryTask):
                settings = task.tunables.settings(code)
            located = locate(settings, files)
            settings = tuple(each for each in settings if each.name in located)
            values = {name: parameter.value for name, parameter in located.items()}
            starts = {each.name: each.start for each in settings}
            rest = task.fingerprint(with_settings(files, located, starts).code)
            self._read[candidate] = _Origin(files, settings, located, values, rest)
        return self._read[candidate]

    def _tried(self, origin: _Origin, context: OperatorContext) -> dict[Candidate, Values]:
        """Returns the values of every program that differs from the origin in its settings alone.

        A fork's programs and the user's own edits are among them.
        """
        tried = {}
        for candidate in context.state.candidates.scored:
            if candidate in self._origins:
                continue
            is_by_model = bool(candidate.order.model)  # Reading them all would take too long.
            if is_by_model and candidate is not self._origin_of(context.parents[0]):
                continue
            other = self._read_origin(candidate, context.task)
            if other.rest == origin.rest:
                tried[candidate] = origin.values | other.values
                copies = self._copies[candidate].items()
                tried |= {copy: origin.values | values for copy, values in copies}
        return tried

    def _trial(self, candidate: Candidate, values: Values, state: SearchState) -> Trial:
        if candidate.status == "scored":
            return Trial(values, "failed" if candidate.flaw else "scored", candidate.estimate)
        if candidate.status != "failed":
            return Trial(values, "pending")
        score = self._refused_scores.get(candidate.id, candidate.score)
        return Trial(values, "failed", None if score is None else state.task.sign * score)


def _changes(old: dict[str, Value], new: dict[str, Value]) -> str:
    changed = (name for name in new if not is_same(old[name], new[name]))
    return ", ".join(f"{name} {spelt(old[name])} → {spelt(new[name])}" for name in changed)
