"""Defines the `tune` operator, and decides which tuning chain each of its proposals continues."""

from collections.abc import Container
from dataclasses import dataclass

import msgspec

from rsi_engine.proposing.operators.base import Operator, OperatorContext, Proposal
from rsi_engine.proposing.operators.tune.chain import RestartState, TuningChain
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate, rank_key
from rsi_engine.runs.state.search_state import SearchState

_SLOTS_PER_CHAIN = 4


@dataclass
class _OpenChain:
    last: Candidate
    progress: TuningChain | None = None


class Tune(Operator):
    """Optimises a program's constants. Each proposal is one burst of CMA-ES in a longer chain."""

    def __init__(self) -> None:
        self._chains: dict[str, _OpenChain] = {}
        self._restarts: dict[str, RestartState] = {}
        """Says, for each name, how its next chain starts once the open one has ended."""

    async def propose(self, context: OperatorContext) -> Proposal:
        from rsi_engine.proposing.operators.tune import burst  # It loads NumPy.

        name = str(context.candidate.order.chain)
        restart = self._restarts.get(name, RestartState())
        chain = self._chains[name].progress or burst.new_chain(context, restart)
        return await burst.Burst(context, chain).run()

    def applies(self, request: ProposalRequest, state: SearchState) -> bool:
        """Leaves a table of numbers that `solve` wrote to `solve`, which is far quicker."""
        is_solved = state.leader and state.leader.order.operator == "solve"
        return request.keeps_parent or bool(state.spec.models.proposers) or not is_solved

    def is_busy(self, request: ProposalRequest, state: SearchState) -> bool:
        chain = self._chains.get(self._chain_name(request, state))
        return chain is not None and chain.last.status == "pending"

    def adjust(
        self, order: events.Asked, request: ProposalRequest, state: SearchState
    ) -> events.Asked:
        name = self._chain_name(request, state)
        parent = state.candidates[order.parents[0]]
        if name in self._chains:
            parent = self._chains[name].last
        elif not (request.keeps_parent or state.spec.models.proposers):
            # A chain can outlast many generations, so the search's choice may be out of date.
            groups = state.candidates.groups
            rivals = groups.get(request.group, []) if request.group else state.evidence.contenders
            parent = min(filter(None, [parent, *rivals]), key=rank_key)
        return msgspec.structs.replace(order, parents=(parent.id,), chain=name)

    def _chain_name(self, request: ProposalRequest, state: SearchState) -> str:
        """Gives each of a model's programs a chain. With no model, a few long chains do better."""
        parent = state.candidates[request.parents[0]]
        if request.keeps_parent:
            name = parent.order.chain or ""
            if name in self._chains and self._chains[name].last is parent:
                return name
            return f"c{len(state.candidates)}"
        if state.spec.models.proposers:
            return parent.order.chain or parent.id
        slots = state.engine.sandbox.slots if state.engine.sandbox else 1
        count = max(1, slots // _SLOTS_PER_CHAIN)
        return f"{request.group or 'line'} {state.moves % count + 1}"

    def tell(self, event: events.Event, state: SearchState) -> None:
        if isinstance(event, events.Decided) and event.kind == "reseed":
            self._end_chains_of(event.data)
        if not isinstance(event, events.Asked | events.Written | events.Settled):
            return
        candidate = state.candidates[event.candidate]
        if candidate.order.operator != "tune":
            return
        name = str(candidate.order.chain)
        if isinstance(event, events.Asked):
            self._chains.setdefault(name, _OpenChain(candidate)).last = candidate
        elif isinstance(event, events.Written):
            stored = event.operator_state
            self._chains[name].progress = msgspec.convert(stored, TuningChain, str_keys=True)
        else:
            self._continue_or_end(name, self._chains.pop(name), state)

    def _end_chains_of(self, islands: Container[str | None]) -> None:
        """Lets reseeded islands start afresh."""
        for name, chain in list(self._chains.items()):
            if chain.last.order.group in islands and chain.last.status != "pending":
                del self._chains[name]

    def _continue_or_end(self, name: str, chain: _OpenChain, state: SearchState) -> None:
        last = chain.last
        old = chain.progress
        if old is None:
            return
        start = state.candidates[START].fitness
        new = old.after_score(last.fitness, start, is_noisy=state.is_noisy)
        if last.result and new:
            self._chains[name] = _OpenChain(last, new)
            return
        record = max(last.fitness, start if old.record is None else old.record)
        best_improved = (state.leader or last).fitness > old.best_at_start
        self._restarts[name] = old.restart.following(record, best_improved=best_improved)
