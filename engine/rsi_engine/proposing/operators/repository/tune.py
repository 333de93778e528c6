"""Defines `tune` for a repository: a hyperparameter search over the named numbers in its files.

A command is slow, so each proposal is one evaluation, chosen from all of the scores so far.
"""

from collections import defaultdict

import msgspec

from rsi_engine.proposing.operators.base import NoProposal, Operator, OperatorContext, Proposal
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate, rank_key
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tuning.choosing import MAX_SETTINGS
from rsi_engine.tuning.parameters import Parameter, with_values

_Values = dict[str, float]  # By `Parameter.key`.


class TuneSettings(Operator):
    """Sets the numbers of an origin, which is the nearest ancestor that `tune` did not make."""

    def __init__(self) -> None:
        self._origins: dict[Candidate, Candidate] = {}
        self._values = defaultdict[Candidate, dict[Candidate, _Values]](dict)
        """Holds, for each origin, the values that each of its tuned copies has."""

    def adjust(
        self, order: events.Asked, request: ProposalRequest, state: SearchState
    ) -> events.Asked:
        if request.keeps_parent:
            return msgspec.structs.replace(order, chain=order.parents[0])
        origin = self._origin_of(state.candidates[order.parents[0]])
        best = min([origin, *self._values[origin]], key=rank_key)
        return msgspec.structs.replace(order, parents=(best.id,))

    async def propose(self, context: OperatorContext) -> Proposal:
        [parent] = context.parents
        origin = self._origin_of(parent)
        parameters = context.repository.tunables.settings(str(origin.code))[:MAX_SETTINGS]
        if not parameters:
            raise NoProposal(
                "the editable files have no known hyperparameter, and no --param names one"
            )
        tried = self._tried_values(origin, parameters)
        values = _next_values(context, parameters, tried)
        files = context.repository.file_set(str(origin.code))
        by_file = defaultdict[str, list[Parameter]](list)
        for parameter in parameters:
            by_file[parameter.place.path].append(parameter)
        edits = {
            path: with_values(files.read(path) or "", found, values)
            for path, found in by_file.items()
        }
        name = _changes(parameters, tried[parent], values)
        description = _changes(parameters, tried[origin], values)
        return Proposal(files.edited(edits).code, name[:80], description[:400], {"values": values})

    def tell(self, event: events.Event, state: SearchState) -> None:
        if isinstance(event, events.Written) and event.operator_state:
            candidate = state.candidates[event.candidate]
            if candidate.order.operator == "tune":
                origin = self._origin_of(state.candidates.first_parent(candidate))
                self._origins[candidate] = origin
                self._values[origin][candidate] = event.operator_state["values"]

    def _origin_of(self, candidate: Candidate) -> Candidate:
        return self._origins.get(candidate, candidate)

    def _tried_values(
        self, origin: Candidate, parameters: list[Parameter]
    ) -> dict[Candidate, _Values]:
        """Gives the origin and each copy a value of every parameter: the origin's, unless set."""
        tried = {origin: {each.key: each.value for each in parameters}}
        for copy, stored in self._values[origin].items():
            tried[copy] = {each.key: stored.get(each.key, each.value) for each in parameters}
        return tried


def _next_values(
    context: OperatorContext, parameters: list[Parameter], tried: dict[Candidate, _Values]
) -> _Values:
    """Returns the most promising values that have not been tried."""
    import numpy as np  # These are slow to load, and most runs never need them.

    from rsi_engine.tuning import bayesian

    def point_of(candidate: Candidate) -> list[float]:
        return [each.domain.coordinate_of(tried[candidate][each.key]) for each in parameters]

    known = [each for each in tried if each.status in ("scored", "failed")]
    keeps_parent = bool(context.candidate.order.chain)
    suggested = bayesian.suggestions(
        points=np.array([point_of(each) for each in known]),
        fitnesses=np.array([each.estimate for each in known]),
        centre=np.array(point_of(context.parents[0])) if keeps_parent else None,
        seed=context.rng.getrandbits(32),
    )
    for point in suggested.tolist():
        pairs = zip(parameters, point, strict=True)
        values = {each.key: each.domain.value_at(coordinate) for each, coordinate in pairs}
        if values not in tried.values():
            return values
    raise NoProposal("every nearby value has been tried")


def _changes(parameters: list[Parameter], old: _Values, new: _Values) -> str:
    changed = (each for each in parameters if old[each.key] != new[each.key])
    return ", ".join(f"{each.name} {old[each.key]:g} → {new[each.key]:g}" for each in changed)
