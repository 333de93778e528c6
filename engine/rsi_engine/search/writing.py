"""Has a candidate's operator write or repair its code, and turns the result into an event."""

import time
from collections.abc import Mapping

import msgspec

from rsi_engine.config.space import Value
from rsi_engine.files.descriptions import describe_diff
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.judging.first_scores import rejection
from rsi_engine.models.dispatcher import LLMDispatcher
from rsi_engine.models.messages import CallRefused, ContentRefused, OutOfBudget
from rsi_engine.proposing.operators.base import (
    NoProposal,
    Operator,
    OperatorContext,
    Proposal,
    TrialsFailed,
)
from rsi_engine.runs import commands, events
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.tuned import tuned_settings
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.scoring.formatting import formatted
from rsi_engine.tuning.locating import values_in

_MAX_NAME_CHARS = 60
_NO_DEFECT = ("similar", "read")  # Trying again after these rejections is no repair.


class CandidateWriter:
    """Gets the code of one run's candidates."""

    def __init__(
        self,
        writer: EventWriter[SearchState],
        operators: Mapping[str, Operator],
        evaluator: Evaluator,
        llm: LLMDispatcher | None,
    ) -> None:
        self._writer = writer
        self._state = writer.state
        self._operators = operators
        self._evaluator = evaluator
        self._llm = llm
        self._warned_of: set[str] = set()  # The operators whose failed trials have had a warning.

    async def write(self, candidate: Candidate) -> events.Event:
        """Returns the event that gives a candidate its code, or that says why it has none."""
        if isinstance(candidate.request, commands.Submit):
            return self._submitted(candidate, candidate.request)
        rng = self._state.rng("breed", candidate.number)
        context = OperatorContext(self._state, candidate, rng, self._evaluator, self._llm)
        began = time.thread_time()
        event: events.Event
        try:
            with self._writer.live.doing(candidate.id, "being made") as context.job:
                proposal = await self._operators[candidate.order.operator].propose(context)
                if candidate.order.model:
                    code = await formatted(self._evaluator, proposal.code)
                    proposal = proposal._replace(code=code)
            event = self._written(candidate, proposal)
        except InvalidProgram as error:
            event = rejection(candidate.id, error)
        except (NoProposal, OutOfBudget, CallRefused) as error:
            event = self._not_written(candidate, error)
        finally:  # `context.evaluate` counted these there. From now on the event holds them.
            self._evaluator.unlogged_episodes -= context.episodes
        if isinstance(event, events.Failed):
            return event
        # While a model is awaited, the engine's time goes to other candidates.
        seconds = 0.0 if candidate.order.model else context.seconds + time.thread_time() - began
        return msgspec.structs.replace(
            event, episodes=context.episodes, steps=context.steps, seconds=round(seconds, 5)
        )

    async def repair(self, candidate: Candidate, problem: events.Rejected) -> events.Event:
        """Has a rejected candidate written again if its operator will, and otherwise ends it."""
        operator = self._operators.get(candidate.order.operator)  # The user's own edit has none.
        if operator and operator.tries_again(candidate, self._state):
            return await self.write(candidate)
        if problem.kind == "similar":
            return events.Skipped(candidate=candidate.id, reason=problem.error)
        defect = candidate.defect
        if defect and defect.error != problem.error:
            return _not_repaired(defect, problem.error)
        return events.Failed(candidate=candidate.id, error=problem.error)

    def _submitted(self, candidate: Candidate, request: commands.Submit) -> events.Written:
        if request.source:  # A fork has inherited it.
            name = request.source.partition(":")[0]
            description = request.source
        else:
            name = "your edit"
            description = f"your edit: {self._changes(candidate, request.code)}"
        return events.Written(
            candidate=candidate.id,
            code=request.code,
            name=name,
            description=description,
            params=self._params(request.code),
        )

    def _written(self, candidate: Candidate, proposal: Proposal) -> events.Written:
        problem = candidate.problem
        is_repair = candidate.repairs or (problem and problem.kind not in _NO_DEFECT)
        kind = events.Repaired if is_repair else events.Written
        name, description = self._labels(candidate, proposal)
        return kind(
            candidate=candidate.id,
            code=proposal.code,
            name=name,
            description=description,
            # It goes through JSON now, so that a resume gives the operator the same.
            operator_state=msgspec.json.decode(msgspec.json.encode(proposal.operator_state)),
            unpruned=proposal.unpruned,
            params=self._params(proposal.code),
        )

    def _params(self, code: str) -> dict[str, Value]:
        return values_in(tuned_settings(self._state), self._evaluator.task.file_set(code))

    def _not_written(
        self, candidate: Candidate, error: Exception
    ) -> events.Failed | events.Skipped:
        if candidate.problem:
            return _not_repaired(candidate.problem, str(error))
        if isinstance(error, ContentRefused):
            return events.Failed(candidate=candidate.id, error=str(error))
        operator = candidate.order.operator
        if isinstance(error, TrialsFailed) and operator not in self._warned_of:
            self._warned_of.add(operator)
            self._writer.warn(f"In {operator}, {str(error).rstrip('.')}.")
        given_back = isinstance(error, CallRefused)
        return events.Skipped(candidate=candidate.id, reason=str(error), given_back=given_back)

    def _labels(self, candidate: Candidate, proposal: Proposal) -> tuple[str, str]:
        """Returns a proposal's name and description. A repair keeps those of the idea it mends."""
        # But an account of the broken code's own lines would not be true of the mended code.
        has_idea = candidate.is_in_repair and candidate.description
        if has_idea and candidate.description != self._changes(candidate, str(candidate.code)):
            return candidate.name, candidate.description
        description = proposal.description
        if not description:
            changes = self._changes(candidate, proposal.code)
            description = f"{proposal.name}: {changes}" if proposal.name else changes
        return proposal.name or description[:_MAX_NAME_CHARS], description

    def _changes(self, candidate: Candidate, code: str) -> str:
        task = self._evaluator.task
        parent = task.file_set(str(self._state.candidates.first_parent(candidate).code))
        diff = parent.diff(task.file_set(code))
        return describe_diff(diff, names_files=bool(self._state.task.repository))


def _not_repaired(problem: events.Rejected, why: str) -> events.Failed:
    error = f"{problem.error} (not repaired: {why})"
    return events.Failed(candidate=problem.candidate, error=error)
