"""Defines `tune` for a one-file program with hyperparameters, whose scorer may be slow or quick."""

from rsi_engine.proposing.moves import ChainProgress
from rsi_engine.proposing.operators.base import Operator, OperatorContext, Proposal
from rsi_engine.proposing.operators.tune.operator import Tune
from rsi_engine.proposing.operators.tune.settings import TuneSettings
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.tuned import tuned_settings


class TuneByCost(Operator):
    """Searches the space if scoring the start was slow, and otherwise runs CMA-ES."""

    def __init__(self) -> None:
        self._constants = Tune()
        self._settings = TuneSettings()

    def _chosen(self, state: SearchState) -> Operator:
        return self._settings if tuned_settings(state) else self._constants

    async def propose(self, context: OperatorContext) -> Proposal:
        return await self._chosen(context.state).propose(context)

    def applies(self, request: ProposalRequest, state: SearchState) -> bool:
        return self._chosen(state).applies(request, state)

    def is_busy(self, request: ProposalRequest, state: SearchState) -> bool:
        return self._chosen(state).is_busy(request, state)

    def progress(self, request: ProposalRequest, state: SearchState) -> ChainProgress | None:
        return self._chosen(state).progress(request, state)

    def adjust(
        self, order: events.Asked, request: ProposalRequest, state: SearchState
    ) -> events.Asked:
        return self._chosen(state).adjust(order, request, state)

    def tell(self, event: events.Event, state: SearchState) -> None:
        self._chosen(state).tell(event, state)
