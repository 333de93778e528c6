"""Combines a run's search, controller and operators to decide what is proposed next."""

import dataclasses
import math
from collections import defaultdict
from pkgutil import resolve_name

import msgspec

from rsi_engine.controllers.bandit import choose_model
from rsi_engine.controllers.base import Controller
from rsi_engine.core import commands, events
from rsi_engine.core.search_state import SearchState
from rsi_engine.operators.base import Operator
from rsi_engine.operators.registry import OPERATORS
from rsi_engine.searches.base import Done, ProposalRequest, Wait
from rsi_engine.searches.registry import SEARCHES

Action = events.Asked | events.Decided | events.Consulted | Wait | Done


class Strategy:
    """Has the search choose the parents, and the controller choose the operator."""

    def __init__(self, started: events.Started, controller: Controller) -> None:
        kind = SEARCHES[started.spec.search]
        settings = msgspec.convert(started.spec.search_settings, kind.Settings)
        self.search, self.controller = kind(settings, started.spec, started.task), controller
        self.operators: dict[str, Operator] = {n: resolve_name(OPERATORS[n])() for n in OPERATORS}

    def tell(self, event: events.Event, state: SearchState) -> None:
        """Passes an event to each part, unless it is a held-out score, which must guide nothing."""
        if not (isinstance(event, events.Measured) and event.panel == "heldout"):
            self.search.tell(event, state)
            self.controller.tell(event, state)
            for operator in self.operators.values():
                operator.tell(event, state)

    def next_move(self, state: SearchState) -> Action:
        """Returns the next event to log, or says to wait or to end. It changes nothing."""
        move = self.search.ask(state, state.rng("ask", state.moves))
        return self._ask_an_operator(move, state) if isinstance(move, ProposalRequest) else move

    def _ask_an_operator(self, request: ProposalRequest, state: SearchState) -> events.Asked | Wait:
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
            return order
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
            values={name: round(value, 4) for name, value in values.items() if value < math.inf},
        )
        if operator.uses_model:
            order = msgspec.structs.replace(
                order,
                model=choose_model(state, rng),
                inspirations=tuple(id for id in request.inspirations if id not in order.parents),
                guidance=request.guidance,
                unlike=request.unlike,
                max_similarity=request.max_similarity,
            )
        return operator.adjust(order, request, state)

    def _shares(self, request: ProposalRequest, state: SearchState) -> dict[str, float]:
        """Returns the operators that can serve the request, each with its weight."""
        has_model, shares = bool(state.spec.models.names), defaultdict[str, float](float)
        wanted = state.spec.operators or (request.with_model if has_model else request.free)
        for name, share in wanted.items():
            if self.operators[name].uses_model or state.task.language == "python":
                while substitute := self.operators[name].substitute(request, state):
                    name = substitute
                shares[name] += share
        if not has_model:
            return shares
        # A model need not sit idle while the run waits for a busy operator.
        idle = {n: shares[n] for n in shares if not self.operators[n].is_busy(request, state)}
        return idle or shares
