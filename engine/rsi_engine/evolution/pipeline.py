"""Takes one candidate from the request for it to a score, a failure or a skip.

Each step looks only at the run's state and logs one event, so a resume just takes the next step.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from rsi_engine.core import commands, events
from rsi_engine.core.candidates import START, Candidate
from rsi_engine.core.search_state import SearchState
from rsi_engine.evaluation.evaluator import Evaluator
from rsi_engine.llm.dispatcher import LLMDispatcher
from rsi_engine.llm.messages import CallRefused, OutOfBudget
from rsi_engine.operators.base import NoProposal, Operator, OperatorContext
from rsi_engine.programs import parsing
from rsi_engine.programs.parsing import InvalidProgram
from rsi_engine.storage.writer import InMemoryEventLog
from rsi_engine.util.errors import UsageError
from rsi_sandbox.protocol import Environment, Outcome


@dataclass
class CandidatePipeline:
    """Has an operator write a candidate's code, scores it, and has it repaired if it fails."""

    writer: InMemoryEventLog[SearchState]  # A real run's is an `EventWriter`, which saves too.
    operators: Mapping[str, Operator]
    evaluator: Evaluator
    llm: LLMDispatcher | None

    def __post_init__(self) -> None:
        self._state, self._task = self.writer.state, self.evaluator.task
        self._being_scored: dict[str, str] = {}

    async def run(self, candidate: Candidate) -> None:
        while candidate.status == "pending":
            if candidate.problem:  # Its latest code, or the reply meant to hold it, was rejected.
                event = await self._repair(candidate, candidate.problem)
            elif candidate.code is None:
                event = await self._propose(candidate)
            else:
                event = await self._score(candidate, candidate.code)
            self.writer.log(event)

    async def score_start(self, environment: Environment) -> None:
        """Scores the starting program before anything is spent. If it fails, the task is wrong."""
        if START not in self._state.candidates:
            for note in self._state.task.notes:
                self.writer.notice(note)
            self.writer.log(events.Asked(candidate=START, operator="start"))
        if (start := self._state.candidates[START]).code is None:
            code = self._task.starting_program(environment)
            self.writer.log(events.Written(candidate=START, code=code, name="starting program"))
        if start.status == "pending":
            event = await self._score(start, str(start.code))
            if isinstance(event, events.Rejected):
                raise UsageError(f"The starting program fails: {event.error}.")
            self.writer.log(event)
            for warning in self._task.first_score_warnings(getattr(event, "metrics", {})):
                self.writer.warn(warning)

    async def _propose(self, candidate: Candidate) -> events.Event:
        id, problem = candidate.id, candidate.problem
        if isinstance(candidate.request, commands.Submit):
            return events.Written(candidate=id, code=candidate.request.code, name="your edit")
        rng = self._state.rng("breed", candidate.number)
        context = OperatorContext(self._state, candidate, rng, self.evaluator, self.llm)
        event: events.Event
        try:
            proposal = await self.operators[candidate.order.operator].propose(context)
            # The operator's state goes through JSON now, so that a resume gives it the same.
            stored = msgspec.json.decode(msgspec.json.encode(proposal.operator_state))
            is_repair = problem and problem.kind != "similar"  # A retry for novelty is none.
            kind = events.Repaired if is_repair else events.Written
            event = kind(candidate=id, **proposal._replace(operator_state=stored)._asdict())
        except InvalidProgram as error:
            event = _rejected(id, error)
        except (NoProposal, OutOfBudget, CallRefused) as error:
            if problem:
                return events.Failed(candidate=id, error=f"{problem.error} (not repaired: {error})")
            if isinstance(error, CallRefused):
                return events.Failed(candidate=id, error=str(error))
            event = events.Skipped(candidate=id, reason=str(error))
        finally:  # `context.evaluate` counted these there. From now on the event holds them.
            self.evaluator.unlogged_episodes -= context.episodes
        return msgspec.structs.replace(event, episodes=context.episodes, steps=context.steps)

    async def _repair(self, candidate: Candidate, problem: events.Rejected) -> events.Event:
        operator = self.operators.get(candidate.order.operator)  # The user's own edit has none.
        if operator and operator.tries_again(candidate, self._state):
            return await self._propose(candidate)
        if problem.kind == "similar":
            return events.Skipped(candidate=candidate.id, reason=problem.error)
        return events.Failed(candidate=candidate.id, error=problem.error)

    async def _score(self, candidate: Candidate, code: str) -> events.Event:
        try:
            fingerprint = self._check(candidate, code)
        except InvalidProgram as error:
            return _rejected(candidate.id, error)
        tried = self._state.candidates.fingerprints
        if twin := tried.get(fingerprint) or self._being_scored.get(fingerprint):
            return events.Skipped(candidate=candidate.id, reason=f"the same program as {twin}")
        seeds = self._state.spec.evaluation.seeds or ()
        operator = self.operators.get(candidate.order.operator)
        self._being_scored[fingerprint] = candidate.id
        try:
            if operator and operator.stops_if_behind_parent:
                parent = self._state.candidates.first_parent(candidate)
                outcome = await self.evaluator.race(code, parent)
            else:
                outcome = await self.evaluator.score(code, seeds)
        finally:
            del self._being_scored[fingerprint]
        event = _event_for(outcome, candidate.id, fingerprint, len(seeds))
        return msgspec.structs.replace(event, episodes=outcome.episodes, steps=outcome.steps)

    def _check(self, candidate: Candidate, code: str) -> str:
        """Returns the code's fingerprint. Raises `InvalidProgram` if it is not worth running."""
        candidates, limit = self._state.candidates, self._state.task.max_length
        if limit and len(code) > limit and candidate.id != START:
            raise InvalidProgram("invalid", f"the program is over {limit:,} characters long")
        parent, operator = candidates.first_parent(candidate), candidate.order.operator
        is_free = (
            operator in self.operators and not candidate.order.model
        )  # Else `read_reply` checks.
        if is_free and parsing.frozen_parts(code) != parsing.frozen_parts(str(parent.code)):
            raise InvalidProgram("invalid", "it changes text outside the EVOLVE-BLOCK markers")
        fingerprint, max_similarity = self._task.fingerprint(code), candidate.order.max_similarity
        if max_similarity is not None:
            for id in candidate.order.unlike:
                if parsing.similarity(code, str(candidates[id].code)) > max_similarity:
                    raise InvalidProgram("similar", f"too much like {id}")
        if candidates.fingerprints.get(fingerprint) == candidate.id:
            raise InvalidProgram("invalid", "the repair is the same program that failed before")
        return fingerprint


def _rejected(id: str, error: InvalidProgram) -> events.Rejected:
    return events.Rejected(candidate=id, kind=error.kind, error=error.message, detail=error.detail)


def _event_for(outcome: Outcome, id: str, fingerprint: str, seed_count: int) -> events.Event:
    if failure := outcome.failure:
        return events.Rejected(
            candidate=id,
            kind=failure.kind,
            error=failure.message,
            detail=failure.detail,
            output=outcome.output,
            fingerprint=fingerprint,
        )
    if len(outcome.scores) < seed_count:  # It lost its race against its parent.
        reason = f"no better than its parent on the first {len(outcome.scores)} seeds"
        return events.Skipped(candidate=id, reason=reason, fingerprint=fingerprint)
    return events.Scored(
        candidate=id,
        score=outcome.mean,
        scores=outcome.scores,
        fingerprint=fingerprint,
        metrics=outcome.metrics,
        feedback=outcome.feedback,
        output=outcome.output,
        seconds=round(outcome.seconds, 5),
    )
