"""Defines the `tune` operator, and decides which tuning chain each of its proposals belongs to."""

from collections.abc import Container
from dataclasses import dataclass

import msgspec

from rsi_engine.proposing.moves import ChainProgress
from rsi_engine.proposing.operators.base import Operator, OperatorContext, Proposal
from rsi_engine.proposing.operators.tune.chain import TuningChain
from rsi_engine.proposing.operators.tune.progress import episodes_left, progress_of, record_of
from rsi_engine.proposing.operators.tune.restarts import RestartState
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate, rank_key
from rsi_engine.runs.state.search_state import SearchState

_SLOTS_PER_CHAIN = 4


@dataclass
class _OpenChain:
    last: Candidate
    restart: RestartState
    progress: TuningChain | None = None  # It is None until the chain's first proposal is written.


class Tune(Operator):
    """Optimises a program's constants. Each proposal is one burst of CMA-ES in a longer chain."""

    def __init__(self) -> None:
        self._chains: dict[str, _OpenChain] = {}
        self._other_starts: tuple[str, ...] = ()
        self._of_other_starts: set[Candidate] = set()  # The programs that were tuned from those.

    async def propose(self, context: OperatorContext) -> Proposal:
        from rsi_engine.proposing.operators.tune import beginning, burst  # They load NumPy.

        chain = self._chains[str(context.candidate.order.chain)]
        progress = chain.progress
        if progress is None:
            progress = await beginning.new_chain(context, chain.restart, self._other_starts)
        return await burst.Burst(context, progress).run()

    def applies(self, request: ProposalRequest, state: SearchState) -> bool:
        """Leaves a table of numbers that `solve` wrote to `solve`, which is far quicker."""
        is_solved = state.leader and state.leader.order.operator == "solve"
        return request.keeps_parent or bool(state.spec.models.proposers) or not is_solved

    def is_busy(self, request: ProposalRequest, state: SearchState) -> bool:
        chain = self._chains.get(self._chain_name(request, state))
        return chain is not None and chain.last.status == "pending"

    def progress(self, request: ProposalRequest, state: SearchState) -> ChainProgress | None:
        chain = self._chains.get(self._chain_name(request, state))
        if chain is None or chain.progress is None:
            return None
        return progress_of(chain.progress, chain.last, state)

    def adjust(
        self, order: events.Asked, request: ProposalRequest, state: SearchState
    ) -> events.Asked:
        name = self._chain_name(request, state)
        parent = state.candidates[order.parents[0]]
        if order.move == "continue":
            parent = self._chains[name].last
        elif not (request.keeps_parent or state.spec.models.proposers):
            # A chain can outlast many generations, so the search's choice may be out of date.
            groups = state.candidates.groups
            rivals = groups.get(request.group, []) if request.group else state.evidence.contenders
            parent = min(filter(None, [parent, *rivals]), key=rank_key)
            if order.move == "restart":
                parent = self._parent_of_restart(self._chains[name], parent, state)
        return msgspec.structs.replace(order, parents=(parent.id,), chain=name)

    def _parent_of_restart(
        self, chain: _OpenChain, best: Candidate, state: SearchState
    ) -> Candidate:
        """On a noisy task, takes the best program's structure if it is of the form in turn."""
        assert chain.progress
        record = record_of(chain.progress, chain.last, state)
        planned = chain.progress.restart.following("restart", record)
        form = planned.within(episodes_left(state), len(chain.progress.places)).form
        is_other_form = any(
            each in self._of_other_starts for each in state.candidates.ancestry(best)
        )
        if state.is_noisy and form == 0 and not is_other_form:
            return best
        return state.candidates[START]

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
        if isinstance(event, events.Written) and event.other_starts:
            self._other_starts = event.other_starts
        if not isinstance(event, events.Asked | events.Written | events.Settled):
            return
        candidate = state.candidates[event.candidate]
        if candidate.order.operator != "tune":
            return
        name = str(candidate.order.chain)
        if isinstance(event, events.Asked):
            self._chains[name] = self._after_move(self._chains.get(name), candidate, state)
            return
        chain = self._chains[name]
        if isinstance(event, events.Written):
            chain.progress = msgspec.convert(event.operator_state, TuningChain, str_keys=True)
            if chain.progress.template:
                self._of_other_starts.add(candidate)
        elif chain.progress and candidate.result:
            start = state.candidates[START].fitness
            is_noisy = state.is_noisy
            scored = chain.progress.after_score(candidate.fitness, start, is_noisy=is_noisy)
            chain.progress = scored.after_episodes(candidate.steps_per_run, is_noisy=is_noisy)

    def _after_move(
        self, chain: _OpenChain | None, candidate: Candidate, state: SearchState
    ) -> _OpenChain:
        """Returns the chain that a new proposal belongs to."""
        if chain is None:
            has_forms = state.is_noisy and not state.spec.models.proposers
            forms = 1 + len(self._other_starts) if has_forms else 1
            return _OpenChain(candidate, RestartState(forms=forms))
        move = candidate.order.move
        if chain.progress is None or move in (None, "continue"):
            return _OpenChain(candidate, chain.restart, chain.progress)
        assert move
        record = record_of(chain.progress, chain.last, state)
        return _OpenChain(candidate, chain.progress.restart.following(move, record))

    def _end_chains_of(self, islands: Container[str | None]) -> None:
        """Lets reseeded islands start afresh."""
        for name, chain in list(self._chains.items()):
            if chain.last.order.group in islands and chain.last.status != "pending":
                del self._chains[name]
