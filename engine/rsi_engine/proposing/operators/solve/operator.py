"""Defines the `solve` operator. Each of its proposals is one burst of an optimiser.

It replaces the body of a function that takes no input with a table of what it returned, and
optimises those numbers, up to 5,000 of them. It stays out wherever a table would only memorise the
test: if the task has instances or held-out data, or if the same numbers get different scores. A
burst is cut off by the clock, so with a slow scorer a seeded run may not repeat exactly.
"""

import time

import msgspec

from rsi_engine.files.results import functions_without_input, returning
from rsi_engine.proposing.operators.base import NoProposal, Operator, OperatorContext, Proposal
from rsi_engine.proposing.operators.solve.restarts import Restart, next_restart, suits_cma
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_sandbox.jobs import SolveJob
from rsi_sandbox.protocol import Solved
from rsi_sandbox.worker.guests.given_value import READ_VALUE

_BURST_SECONDS = 8.0
_FIRST_BURST = 1000  # In evaluations. Each burst has twice those of the one before.
_LONGEST_BURST = 200_000
_MIN_BURST = 12
_MAX_REFUSALS = 3
_MAX_FUNCTIONS_TRIED = 4


class Solve(Operator):
    """Makes a function that takes no input return a table of numbers, and optimises those.

    It works from the best program, with one restart under way in each of the sandbox's slots.
    """

    def __init__(self) -> None:
        self._running: dict[str, Restart] = {}
        self._pending: dict[str, Candidate] = {}
        self._finished: list[Restart] = []
        self._refusals: list[Candidate] = []
        self._bursts = 0

    def applies(self, request: ProposalRequest, state: SearchState) -> bool:
        return not (request.keeps_parent or self._refusal(state))

    def is_busy(self, request: ProposalRequest, state: SearchState) -> bool:
        return self._free_chain(state) is None

    def adjust(
        self, order: events.Asked, request: ProposalRequest, state: SearchState
    ) -> events.Asked:
        assert state.leader
        parents = order.parents if request.keeps_parent else (state.leader.id,)
        return msgspec.structs.replace(order, parents=parents, chain=self._free_chain(state))

    async def propose(self, context: OperatorContext) -> Proposal:
        refusal = self._refusal(context.state)
        if refusal:
            raise NoProposal(refusal)
        code = str(context.parents[0].code)
        restart = self._running[str(context.candidate.order.chain)]
        known = [each.function for each in (restart, *self._finished[-1:])]
        names = sorted(functions_without_input(code), key=lambda name: name not in known)
        refusals = []
        for name in names[:_MAX_FUNCTIONS_TRIED]:
            solved = await self._burst(context, code, name, restart)
            if not solved.refusal:
                return self._proposal(code, name, restart, solved)
            refusals.append(f"{name}(): {solved.refusal}")
        raise NoProposal("; ".join(refusals) or "the parent has no function that takes no input")

    def tell(self, event: events.Event, state: SearchState) -> None:
        if not isinstance(event, events.Asked | events.Written | events.Settled):
            return
        candidate = state.candidates[event.candidate]
        if candidate.order.operator != "solve":
            return
        chain = str(candidate.order.chain)
        if isinstance(event, events.Asked):
            self._pending[chain] = candidate
            if chain not in self._running:
                others = list(self._running.values())
                rng = state.rng("solve", candidate.number)
                self._running[chain] = next_restart(self._finished, others, rng)
        elif isinstance(event, events.Written):
            self._bursts += 1
            self._running[chain] = msgspec.convert(event.operator_state, Restart)
        else:
            self._settle(chain, candidate, state, has_failed=isinstance(event, events.Failed))

    def _settle(
        self, chain: str, candidate: Candidate, state: SearchState, *, has_failed: bool
    ) -> None:
        del self._pending[chain]
        if candidate.code is not None and not self._running[chain].state:
            self._finished.append(self._running.pop(chain))
        # Numbers that fail as a program, though they passed in the burst, cannot be trusted.
        if candidate.code is None or has_failed:
            self._running.pop(chain, None)
            self._refusals.append(candidate)
        elif candidate is state.leader:
            self._refusals.clear()

    def _refusal(self, state: SearchState) -> str | None:
        """Says why the operator does not apply to the run's best program, if it does not."""
        task = state.task
        sandbox = state.engine.sandbox
        leader = state.leader
        if not (sandbox and sandbox.can_solve and leader and task.language == "python"):
            return "it needs a Python program, scored by a task's folder outside its own image"
        if task.instances or task.has_holdout:
            return "a table of numbers would only memorise this task's cases"
        if not functions_without_input(str(leader.code)):
            return "the program has no editable function that takes no input"
        if not self._refusals:
            return None
        last = self._refusals[-1]
        was_leader_refused = last.code is None and last.order.parents == (leader.id,)
        if was_leader_refused or len(self._refusals) >= _MAX_REFUSALS:
            return last.error
        return None

    def _free_chain(self, state: SearchState) -> str | None:
        """Names an idle chain. There is only one until a restart has finished."""
        slots = 1
        if state.engine.sandbox and self._finished:
            slots = state.engine.sandbox.slots
        if state.spec.models.proposers:
            slots = max(slots // 2, 1)
        chains = (f"solve {number}" for number in range(1, slots + 1))
        return next((chain for chain in chains if chain not in self._pending), None)

    async def _burst(
        self, context: OperatorContext, code: str, name: str, restart: Restart
    ) -> Solved:
        state = context.state
        job = SolveJob(
            program=code,
            function=name,
            template=returning(code, name, READ_VALUE),
            method=restart.method,
            settings=restart.settings,
            state=restart.state,
            sign=state.task.sign,
            seed=context.rng.getrandbits(63),
            evaluations=self._evaluations_allowed(context),
            seconds=_seconds_allowed(state),
        )
        # The second seed shows whether a score depends on more than the numbers.
        seeds = [state.search_seeds[0], *state.draw_seeds(context.rng, 1)]
        solved = await context.solve(job, seeds)
        was_greedy = restart.method == "annealing" and not (restart.temperature or solved.state)
        if was_greedy and not solved.typical_loss and solved.fitness == context.parents[0].fitness:
            return Solved(refusal="no change to its numbers gives another score")
        return solved

    def _evaluations_allowed(self, context: OperatorContext) -> int:
        wanted = min(_FIRST_BURST * 2 ** min(self._bursts, 20), _LONGEST_BURST)
        budget = context.state.search_budget().episodes
        if not budget:
            return wanted
        used = context.state.usage.total.episodes + context.evaluator.unlogged_episodes
        share = (budget - used) // len(self._pending)
        return int(min(wanted, max(share, _MIN_BURST)))

    def _proposal(self, code: str, name: str, restart: Restart, solved: Solved) -> Proposal:
        reached = msgspec.structs.replace(
            restart,
            function=name,
            state=solved.state,
            fitness=solved.fitness,
            typical_loss=solved.typical_loss,
            suits_cma=suits_cma(solved.count, is_whole=solved.is_whole),
        )
        noun = "number" if solved.count == 1 else "numbers"
        numbers = f"{solved.count:,} {noun}"
        ordinal = len(self._finished) + 1
        description = f"{name}() returns {numbers} found by {restart.title}, in restart {ordinal}"
        # If nothing was found, the parent's code is skipped as a duplicate, but the state is kept.
        child = returning(code, name, solved.source) if solved.source else code
        return Proposal(child, f"solved {numbers}", description, reached)


def _seconds_allowed(state: SearchState) -> float:
    budget = state.search_budget().minutes
    if not budget:
        return _BURST_SECONDS
    left = 60 * (budget - state.used(time.time()).minutes)
    return min(_BURST_SECONDS, max(left, 0.1))
