"""Defines the operators that ask a language model: `new`, `edit`, `rewrite` and `remix`."""

from rsi_engine.core.candidates import START, Candidate
from rsi_engine.core.search_state import SearchState
from rsi_engine.llm.replies import read_reply
from rsi_engine.operators.base import Operator, OperatorContext, Proposal
from rsi_engine.searches.base import ProposalRequest

_MAX_NOVELTY_RETRIES = 2


class ModelOperator(Operator):
    """Sends the prompt template that has the operator's name, and reads a program from the reply.

    A rejected program goes back to the model for repair. `rewrite` is this class as it is.
    """

    uses_model = True

    async def propose(self, context: OperatorContext) -> Proposal:
        candidate, candidates = context.candidate, context.state.candidates
        if candidate.unread is None:  # After a resume, a reply may be paid for already.
            purpose = candidate.order.operator
            if candidate.problem:
                purpose = "retry" if candidate.problem.kind == "similar" else "repair"
            assert context.llm
            await context.llm.write(candidate, purpose)
        reply = candidate.unread
        assert reply
        edits_own_code = reply.purpose == "repair" and candidate.code
        base = candidate if edits_own_code else candidates.first_parent(candidate)
        start = str(candidates[START].code)
        return Proposal(*read_reply(reply.text, str(base.code), start, truncated=reply.truncated))

    def tries_again(self, candidate: Candidate, state: SearchState) -> bool:
        assert candidate.problem
        if candidate.unread:
            return True
        if candidate.problem.kind == "similar":
            return candidate.retries < _MAX_NOVELTY_RETRIES
        has_repairs_left = candidate.repairs < state.spec.models.max_repairs
        return has_repairs_left and candidate.problem.kind != "truncated"


class New(ModelOperator):
    """Asks for a program written from scratch, unless the user has asked for a child."""

    parent_count = 0

    def substitute(self, request: ProposalRequest, state: SearchState) -> str | None:
        return "edit" if state.requests else None


class Edit(ModelOperator):
    """Asks for a focused change to one parent, unless the task's config prefers rewrites."""

    def substitute(self, request: ProposalRequest, state: SearchState) -> str | None:
        return "rewrite" if state.task.prefers_rewrites and not state.spec.operators else None


class Remix(ModelOperator):
    """Asks for one program that combines the strengths of two or three parents."""

    parent_count = 3
    fallback = "edit"
