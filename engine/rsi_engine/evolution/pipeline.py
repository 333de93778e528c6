"""Takes a candidate from its order to a score, a failure or a skip.

Each step looks only at the state and logs one event, so a resume is just the next step.
"""

import time
from collections.abc import Sequence

import msgspec

from rsi_engine.config.budget import shares_used
from rsi_engine.core import commands, events
from rsi_engine.core.candidates import START, Candidate
from rsi_engine.core.events import Event
from rsi_engine.core.randomness import stream
from rsi_engine.evaluation.evaluator import Evaluator
from rsi_engine.evaluation.remeasuring import Measurement
from rsi_engine.llm.dispatcher import LLMDispatcher
from rsi_engine.llm.messages import CallRefused, OutOfBudget
from rsi_engine.llm.replies import read_reply
from rsi_engine.operators.base import NoProposal, OperatorContext
from rsi_engine.operators.registry import FREE
from rsi_engine.operators.tune.chain import RestartState
from rsi_engine.programs import parsing
from rsi_engine.programs.parsing import InvalidProgram
from rsi_engine.storage.writer import InMemoryEventLog
from rsi_engine.tasks.starting_policy import starting_program
from rsi_engine.util.errors import UsageError
from rsi_sandbox.protocol import Environment, Outcome, Sandbox

NOVELTY_TRIES = 3
_RACED = ("mutate", "splice")
"""Most of their children are worse, and cost nothing to make. Paid ones are scored in full."""


class CandidatePipeline:
    def __init__(
        self, journal: InMemoryEventLog, sandbox: Sandbox, desk: LLMDispatcher | None
    ) -> None:
        self._journal, self._state = journal, journal.state
        self._trials, self._desk = Evaluator(sandbox, journal.state), desk
        self.sandbox = sandbox
        self._seeds = self._state.spec.evaluation.seeds or ()
        self._being_scored: dict[str, str] = {}
        self._unlogged_episodes = 0

    async def score_start(self, environment: Environment) -> None:
        """Before anything is spent: a start that fails means that the task is wrong."""
        if START not in self._state.candidates:
            for note in self._state.task.notes:
                self._journal.notice(note)
            self._journal.log(events.Asked(candidate=START, operator="start"))
        if (start := self._state.candidates[START]).code is None:
            code = starting_program(self._state.task, environment)
            self._journal.log(events.Written(candidate=START, code=code, name="starting program"))
        if start.status == "pending":
            verdict = await self._judge(start)
            if isinstance(verdict, events.Rejected):
                raise UsageError(f"The starting program fails: {verdict.error}.")
            self._journal.log(verdict)
            for caution in self._state.task.scoring_cautions(getattr(verdict, "metrics", {})):
                self._journal.warn(caution)

    async def rear(self, candidate: Candidate) -> None:
        while candidate.status == "pending":
            if candidate.unread:
                self._journal.log(self._read(candidate, candidate.unread))
            elif candidate.problem:
                await self._mend(candidate, candidate.problem)
            elif candidate.code is not None:
                self._journal.log(await self._judge(candidate))
            elif isinstance(request := candidate.request, commands.Submit):
                written = events.Written(
                    candidate=candidate.id, code=request.code, name="your edit"
                )
                self._journal.log(written)
            elif candidate.order.model:
                await self._call(candidate, candidate.order.operator)
            else:
                self._journal.log(await self._breed(candidate))

    async def measure(self, due: Measurement) -> None:
        outcome = await self._trials.program(str(due.candidate.code), due.seeds)
        failure = outcome.failure
        self._journal.log(
            events.Measured(
                candidate=due.candidate.id,
                panel=due.panel,
                score=outcome.score,
                scores=outcome.scores,
                metrics=outcome.metrics,
                error=f"{failure.message}, on seed {failure.seed}" if failure else None,
                episodes=outcome.episodes,
                steps=outcome.steps,
            )
        )

    def _read(self, candidate: Candidate, reply: events.Replied) -> Event:
        start = str(self._state.candidates[START].code)
        parent = self._state.candidates[next(iter(candidate.order.parents), START)]
        base = candidate.code if reply.purpose == "repair" and candidate.code else parent.code
        try:
            draft = read_reply(reply.text, str(base), start, truncated=reply.truncated)
        except InvalidProgram as problem:
            return _rejection(candidate, problem)
        kind = events.Repaired if reply.purpose == "repair" else events.Written
        return kind(candidate=candidate.id, **draft._asdict())

    async def _mend(self, candidate: Candidate, problem: events.Rejected) -> None:
        if problem.kind == "similar":
            if candidate.retries + 1 < NOVELTY_TRIES:
                await self._call(candidate, "retry")
            else:
                self._journal.log(events.Skipped(candidate=candidate.id, reason=problem.error))
        elif (
            candidate.order.model
            and problem.kind != "truncated"
            and candidate.repairs < self._state.spec.models.max_repairs
        ):
            await self._call(candidate, "repair")
        else:
            self._journal.log(events.Failed(candidate=candidate.id, error=problem.error))

    async def _call(self, candidate: Candidate, purpose: str) -> None:
        assert self._desk
        try:
            await self._desk.write(candidate, purpose)
        except (OutOfBudget, CallRefused) as error:
            if candidate.problem:
                cause = f"{candidate.problem.error} (not repaired: {error})"
                self._journal.log(events.Failed(candidate=candidate.id, error=cause))
            elif isinstance(error, CallRefused):
                self._journal.log(events.Failed(candidate=candidate.id, error=str(error)))
            else:
                self._journal.log(events.Skipped(candidate=candidate.id, reason=str(error)))

    async def _breed(self, candidate: Candidate) -> Event:
        line = self._state.lines.get(candidate.order.line or "")
        bench = OperatorContext(
            line=line.tuning if line else None,
            turn=self._state.next_turns.get(candidate.order.line or "", RestartState()),
            state=self._state,
            parents=[self._state.candidates[id] for id in candidate.order.parents],
            rng=stream(self._state, "breed", candidate.number),
            evaluate=self._evaluate_for_operator,
            may_continue=self._may_continue,
        )
        try:
            child = await FREE[candidate.order.operator](bench)
        except NoProposal as reason:
            event: Event = events.Skipped(candidate=candidate.id, reason=str(reason))
        else:
            event = events.Written(candidate=candidate.id, **child._asdict())
        finally:
            self._unlogged_episodes -= bench.episodes
        return msgspec.structs.replace(event, episodes=bench.episodes, steps=bench.steps)

    async def _evaluate_for_operator(
        self, codes: Sequence[str], seeds: Sequence[int], max_steps: int | None
    ) -> list[Outcome]:
        outcomes = await self._trials.variants(codes, seeds, max_steps)
        self._unlogged_episodes += sum(outcome.episodes for outcome in outcomes)
        return outcomes

    def _may_continue(self) -> bool:
        state = self._state
        if state.paused:  # The clock has stopped, so a long burst would be work for free.
            return False
        shares = shares_used(state.budget, state.used(time.time()))
        episodes = state.total.episodes + self._unlogged_episodes
        has_episodes = state.budget.episodes is None or episodes < state.budget.episodes
        return has_episodes and shares.get("minutes", 0) < 1 and not state.target_reached()

    async def _judge(self, candidate: Candidate) -> Event:
        code = str(candidate.code)
        try:
            fingerprint = self._identify(candidate, code)
            self._check_novelty(candidate, code)
            twin = self._state.fingerprints.get(fingerprint) or self._being_scored.get(fingerprint)
            if twin == candidate.id:
                raise InvalidProgram("invalid", "the repair is the same program that failed before")
        except InvalidProgram as problem:
            return _rejection(candidate, problem)
        if twin:
            return events.Skipped(candidate=candidate.id, reason=f"the same program as {twin}")
        self._being_scored[fingerprint] = candidate.id
        try:
            if candidate.order.operator in _RACED:
                outcome = await self._trials.race(
                    code, self._state.candidates[candidate.order.parents[0]]
                )
            else:
                outcome = await self._trials.program(code, self._seeds)
        finally:
            del self._being_scored[fingerprint]
        if 0 < len(outcome.scores) < len(self._seeds):
            return events.Skipped(
                candidate=candidate.id,
                reason=f"no better than its parent on the first {len(outcome.scores)} seeds",
                fingerprint=fingerprint,
                episodes=outcome.episodes,
                steps=outcome.steps,
            )
        return _verdict(candidate, outcome, fingerprint)

    def _identify(self, candidate: Candidate, code: str) -> str:
        task = self._state.task
        if candidate.id != START and len(code) > (task.max_length or len(code)):
            raise InvalidProgram(
                "invalid", f"the program is over {task.max_length:,} characters long"
            )
        if task.language != "python":
            return parsing.digest(code.strip())
        return parsing.fingerprint(code, is_policy=task.kind == "policy")

    def _check_novelty(self, candidate: Candidate, code: str) -> None:
        if (limit := candidate.order.max_similarity) is not None:
            for id in candidate.order.unlike:
                if parsing.similarity(code, str(self._state.candidates[id].code)) > limit:
                    raise InvalidProgram("similar", f"too much like {id}")


def _rejection(candidate: Candidate, problem: InvalidProgram) -> events.Rejected:
    return events.Rejected(
        candidate=candidate.id, kind=problem.kind, error=problem.message, detail=problem.detail
    )


def _verdict(candidate: Candidate, outcome: Outcome, fingerprint: str) -> Event:
    if failure := outcome.failure:
        return events.Rejected(
            candidate=candidate.id,
            kind=failure.kind,
            error=failure.message,
            detail=failure.detail,
            output=outcome.output,
            fingerprint=fingerprint,
            episodes=outcome.episodes,
            steps=outcome.steps,
        )
    assert outcome.score is not None
    return events.Scored(
        candidate=candidate.id,
        score=outcome.score,
        scores=outcome.scores,
        fingerprint=fingerprint,
        metrics=outcome.metrics,
        feedback=outcome.feedback,
        output=outcome.output,
        episodes=outcome.episodes,
        steps=outcome.steps,
        seconds=round(outcome.seconds, 5),
    )
