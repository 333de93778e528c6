"""Combines a run's search, controller and operators to decide what is proposed next."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from rsi_engine.proposing.operators.base import Operator
from rsi_engine.proposing.operators.registry import new_operators
from rsi_engine.proposing.operators.repository.shares import repository_shares
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import commands, events
from rsi_engine.runs.state.behaviour import is_the_judges
from rsi_engine.runs.state.candidates import FORK, TRIM
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.search import stalling
from rsi_engine.search.algorithms.base import Done, Wait
from rsi_engine.search.algorithms.registry import SEARCHES
from rsi_engine.search.algorithms.tactics import Tactics
from rsi_engine.search.controllers.bandit import choose_model
from rsi_engine.search.controllers.base import Controller

Action = events.Asked | events.Decided | events.Consulted | Wait | Done


class Strategy:
    """Has the search choose the parents, and the controller choose the operator."""

    def __init__(self, started: events.Started, controller: Controller) -> None:
        kind = SEARCHES[started.spec.search]
        settings = msgspec.convert(started.spec.search_settings, kind.Settings)
        self.search = kind(settings, started.spec, started.task)
        self.controller = controller
        self.operators = new_operators(started.task)
        self.failures = stalling.FailureStreak()
        self._tactics = Tactics()

    def tell(self, event: events.Event, state: SearchState) -> None:
        """Passes an event to each part, unless it is a held-out score, which must guide nothing."""
        id = getattr(event, "candidate", None)
        if id and state.candidates[id].order.operator == TRIM:  # No search has asked for it.
            return
        if isinstance(event, events.PolicyReport):  # It may hold held-out scores.
            return
        if is_the_judges(event):  # The judge has asked that question.
            return
        self.failures.tell(event, state)
        if self._tactics.tell(event, state):
            return
        if not (isinstance(event, events.Measured) and event.panel == "heldout"):
            self.search.tell(event, state)
            self.controller.tell(event, state)
            for operator in self.operators.values():
                operator.tell(event, state)

    def next_move(self, state: SearchState) -> Action:
        """Returns the next event to log, or says to wait or to end. It changes nothing."""
        pending = state.candidates.pending.values() if state.origin else ()
        if any(each.order.operator == FORK for each in pending) and not state.requests:
            return Wait()
        if self.search.takes_tactics and state.spec.models.proposers:
            question = self._tactics.question(state)
            if question:
                return question
        move = self.search.ask(state, state.rng("ask", state.moves))
        if isinstance(move, ProposalRequest):
            return self._order(move, state)
        return move

    def _order(self, request: ProposalRequest, state: SearchState) -> events.Asked | Wait:
        """Turns the search's request into an order, for the user's own command if one is open."""
        command = next(iter(state.requests), None)
        if command:
            parents = (command.parent, *(id for id in request.parents if id != command.parent))
            request = dataclasses.replace(request, parents=parents, keeps_parent=True)
        order = events.Asked(
            candidate=f"c{len(state.candidates)}",
            operator="user",
            parents=request.parents[:1],
            group=request.group,
            generation=request.generation,
            requested=command is not None,
        )
        if isinstance(command, commands.Submit):
            return msgspec.structs.replace(order, operator=FORK) if command.source else order
        return self._for_an_operator(order, request, state)

    def _for_an_operator(
        self, order: events.Asked, request: ProposalRequest, state: SearchState
    ) -> events.Asked | Wait:
        rng = state.rng("control", state.moves)
        name, values = self.controller.choose(state, self._shares(request, state), rng)
        operator = self.operators[name]
        if operator.is_busy(request, state):
            return Wait()
        order = msgspec.structs.replace(
            order,
            operator=name,
            parents=request.parents[: operator.parent_count],
            show_seeds=request.show_seeds,
            values=_to_log(values),
        )
        progress = operator.progress(request, state)
        if progress:
            move, move_values = self.controller.next_move(progress, rng)
            order = msgspec.structs.replace(
                order,
                move=move,
                progress=progress._asdict(),
                values=_to_log(move_values) or order.values,
            )
        if operator.uses_model:
            order = msgspec.structs.replace(
                order,
                model=choose_model(state, rng),
                inspirations=tuple(id for id in request.inspirations if id not in order.parents),
                guidance=self._tactics.guided(request.guidance),
                unlike=request.unlike,
                max_similarity=request.max_similarity,
            )
        return operator.adjust(order, request, state)

    def _shares(self, request: ProposalRequest, state: SearchState) -> dict[str, float]:
        """Returns the operators that can serve the request, each with its weight."""
        shares = defaultdict[str, float](float)
        for name, share in _wanted_shares(request, state).items():
            if self._is_offered(self.operators[name], request, state):
                shares[self._stand_in(name, request, state)] += share
        if not state.spec.models.proposers:
            return stalling.untried(shares, state)
        # A model need not sit idle while the run waits for a busy operator.
        idle = {n: shares[n] for n in shares if not self.operators[n].is_busy(request, state)}
        return idle or shares

    def _is_offered(self, operator: Operator, request: ProposalRequest, state: SearchState) -> bool:
        if not (state.spec.operators or operator.applies(request, state)):
            return False
        return operator.uses_model or state.task.language == "python" or bool(state.task.repository)

    def _stand_in(self, name: str, request: ProposalRequest, state: SearchState) -> str:
        """Follows each operator's substitute, up to the one that suits the request."""
        while substitute := self.operators[name].substitute(request, state):
            name = substitute
        return name


def _to_log(values: Mapping[Any, float]) -> dict[str, float]:
    return {name: round(value, 4) for name, value in values.items() if value < math.inf}


def _wanted_shares(request: ProposalRequest, state: SearchState) -> Mapping[str, float]:
    if state.spec.operators:
        return state.spec.operators
    if state.task.repository:
        return repository_shares(request, state)
    return request.with_model if state.spec.models.proposers else request.free
