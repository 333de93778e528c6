"""Defines the operators that ask a language model: `new`, `edit`, `rewrite` and `remix`."""

import msgspec

from rsi_engine.config.spec import AGENT
from rsi_engine.files.file_set import FileSet, OneFile
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.models.billing.cost_limiter import rewrite_fits
from rsi_engine.proposing.operators.base import Operator, OperatorContext, Proposal
from rsi_engine.proposing.operators.checkouts import Checkout
from rsi_engine.proposing.replies.edits import InvalidReply
from rsi_engine.proposing.replies.reader import FilesWanted, ParsedReply, read_labels, read_reply
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, UNREPAIRABLE, Candidate
from rsi_engine.runs.state.search_state import SearchState

_MAX_NOVELTY_RETRIES = 2
_PURPOSE_AFTER = {"similar": "retry", "read": "read"}  # After any other problem, it is a repair.


class ModelOperator(Operator):
    """Sends the prompt template that has the operator's name, and applies the reply to the files.

    A rejected program goes back to the model for repair. `rewrite` is this class as it is.
    """

    uses_model = True

    async def propose(self, context: OperatorContext) -> Proposal:
        candidate = context.candidate
        parent = context.state.candidates.first_parent(candidate)
        files = context.task.file_set(
            str(candidate.code if candidate.is_in_repair else parent.code)
        )
        is_agent = candidate.order.model == AGENT and AGENT not in context.state.spec.models.names
        checkout = Checkout(files) if is_agent else None
        if candidate.unread is None:  # After a resume, a reply may be paid for already.
            assert context.llm
            await context.llm.write(candidate, _purpose(candidate), checkout)
        reply = candidate.unread
        assert reply
        if reply.refused:
            words = "" if "```" in reply.text else " ".join(reply.text.split())[:120]
            raise InvalidProgram("refused", _quoting("the model refused", words))
        parsed = _agents_work(reply, checkout) if checkout else _models_work(reply, files, context)
        return Proposal(parsed.files.code, parsed.name, parsed.description)

    def substitute(self, request: ProposalRequest, state: SearchState) -> str | None:
        if not (state.spec.operators or rewrite_fits(state)):
            return "edit"
        return super().substitute(request, state)

    def tries_again(self, candidate: Candidate, state: SearchState) -> bool:
        assert candidate.problem
        if candidate.unread or candidate.problem.kind == "read":
            return True
        if candidate.problem.kind == "similar":
            return candidate.retries < _MAX_NOVELTY_RETRIES
        has_repairs_left = candidate.repairs < state.spec.models.max_repairs
        return has_repairs_left and candidate.problem.kind not in UNREPAIRABLE


class New(ModelOperator):
    """Asks for a program written from scratch, unless the user has asked for a child."""

    parent_count = 0

    def substitute(self, request: ProposalRequest, state: SearchState) -> str | None:
        if state.requests and not state.task.repository:
            return "edit"
        return super().substitute(request, state)

    def adjust(
        self, order: events.Asked, request: ProposalRequest, state: SearchState
    ) -> events.Asked:
        """Gives it a parent on a repository, where only a part is ever written from scratch."""
        if not state.task.repository:
            return order
        parents = request.parents[:1]
        others = tuple(id for id in order.inspirations if id not in parents)
        return msgspec.structs.replace(order, parents=parents, inspirations=others)


class Edit(ModelOperator):
    """Asks for a focused change to one parent, unless the task's config prefers rewrites."""

    def substitute(self, request: ProposalRequest, state: SearchState) -> str | None:
        wants_rewrite = state.task.prefers_rewrites and not state.spec.operators
        return "rewrite" if wants_rewrite and rewrite_fits(state) else None


class Remix(ModelOperator):
    """Asks for one program that combines the strengths of two or three parents."""

    parent_count = 3
    fallback = "edit"


def _purpose(candidate: Candidate) -> str:
    if candidate.problem:
        return _PURPOSE_AFTER.get(candidate.problem.kind, "repair")
    return candidate.order.operator


def _models_work(reply: events.Replied, files: FileSet, context: OperatorContext) -> ParsedReply:
    start = context.task.file_set(str(context.state.candidates[START].code))
    try:
        return read_reply(reply.text, files, start, truncated=reply.truncated)
    except FilesWanted:
        if context.candidate.may_read and not isinstance(files, OneFile):
            raise
        raise InvalidReply("no more files can be read, so give an edit") from None
    except InvalidProgram as error:
        if error.kind == "truncated" and reply.failure:
            raise InvalidProgram(error.kind, reply.failure) from None
        raise


def _agents_work(reply: events.Replied, checkout: Checkout) -> ParsedReply:
    if reply.failure:
        raise InvalidProgram("agent", reply.failure)
    if not reply.diff:
        last_words = reply.text.rpartition("\n")[2][:200]
        raise InvalidReply(_quoting("the agent changed nothing", last_words))
    return ParsedReply(checkout.after(reply.diff), *read_labels(reply.text, anywhere=True))


def _quoting(message: str, words: str) -> str:
    return f"{message}: {words}" if words else message
