"""Runs the main loop that every search shares: ask what to do next, log it, and start the work."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from rsi_engine.config.budget import shares_used
from rsi_engine.judging import confirming, noise, remeasuring, rounds, steps
from rsi_engine.models.dispatcher import LLMDispatcher
from rsi_engine.runs import events
from rsi_engine.runs.command_handler import CommandHandler
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring import videos
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.search import policy_reports, stalling
from rsi_engine.search.algorithms.base import Done, Wait
from rsi_engine.search.pipeline import CandidatePipeline
from rsi_engine.search.strategy import Strategy
from rsi_sandbox.protocol import Environment, Sandbox

_IDLE_SECONDS = 0.1


class Loop:
    """Keeps the sandbox and the models busy until the budget is used or the search is done."""

    def __init__(
        self,
        writer: EventWriter[SearchState],
        strategy: Strategy,
        sandbox: Sandbox,
        llm: LLMDispatcher | None,
        handler: CommandHandler,
        evaluator: Evaluator,
        environment: Environment,
    ) -> None:
        self._writer = writer
        self._state = writer.state
        self._strategy = strategy
        self._sandbox = sandbox
        self._llm = llm
        self._handler = handler
        self._evaluator = evaluator
        self._environment = environment
        self._pipeline = CandidatePipeline(writer, strategy.operators, evaluator, llm)
        self._jobs: set[asyncio.Task[None]] = set()
        self._measuring: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        if llm:
            llm.on_free = self._changed.set

    async def run(self) -> str:
        """Works until the run is finished, and returns the reason why it is."""
        try:
            self._resume_unfinished_work()
            while True:
                self._changed.clear()
                for job in [job for job in self._jobs if job.done()]:
                    self._jobs.remove(job)
                    job.result()
                reason = await self._start_jobs()
                if reason and not self._jobs:
                    await self._handler.read_inbox()  # More budget may have just arrived.
                    if await self._start_jobs() and not self._jobs:
                        return reason
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await self._changed.wait()
        finally:
            for job in self._jobs:
                job.cancel()
            await asyncio.gather(*self._jobs, return_exceptions=True)

    def _resume_unfinished_work(self) -> None:
        remeasuring.settle_tie(self._writer)
        for candidate in list(self._state.candidates.pending.values()):
            self._spawn(self._pipeline.run(candidate))
        for question in list(self._state.open_questions.values()):
            self._consult(question)

    async def _start_jobs(self) -> str | None:
        """Starts the jobs that there is room for. Returns why the run should end, if it should."""
        state = self._state
        while len(self._jobs) < self._max_jobs() and (state.requests or not state.clock.paused):
            if state.evidence.noise is None:
                if self._measuring in self._jobs:
                    return None
                self._measure_noise()
                continue
            reason = self._reason_to_end()
            if not reason:
                error = self._strategy.failures.error()
                if error:
                    if self._jobs:  # What is paid for is scored first, and may end the streak.
                        return None
                    raise error
                if self._start_measuring():
                    continue
                if remeasuring.awaits_target(state) or (self._llm and not self._llm.has_room()):
                    return None
            move = Done(reason) if reason else self._strategy.next_move(state)
            if isinstance(move, Wait):
                return None
            if isinstance(move, Done):
                if not self._jobs:
                    self._start_final_work(move.reason)
                return move.reason
            self._writer.log(move)
            if isinstance(move, events.Asked):
                self._spawn(self._pipeline.run(state.candidates[move.candidate]))
            elif isinstance(move, events.Consulted):
                self._consult(move)
            await asyncio.sleep(0)  # Lets the new job join the queue for a model.
        return None

    def _max_jobs(self) -> int:
        """Allows twice what can run at once; or a single job, so that a seeded run repeats."""
        models = self._state.spec.models
        slots = self._sandbox.slots
        calls = models.generation_concurrency if models.proposers else 0
        return 1 if slots == 1 and calls <= 1 else 2 * (slots + calls)

    def _reason_to_end(self) -> str | None:
        state = self._state
        if state.confirmation and not state.confirmation.is_extended:
            return state.confirmation.plan.reason
        if state.target_reached():
            return f"reached the target of {state.budget.target:g}"
        advice = stalling.advice(state)
        if advice:
            self._writer.warn(advice)
            return "there is nothing for its operators to change"
        if state.cannot_count_dollars:
            return "the price is unknown"
        used = state.used(self._writer.now())
        for name, share in shares_used(state.search_budget(), used).items():
            if share >= 1:
                return f"used its budget ({name}: {getattr(state.budget, name):,.10g})"
        return None

    def _measure_noise(self) -> None:
        """Takes the next step of measuring the noise, which comes before any proposal."""
        if self._play_round():
            return
        step = noise.next_step(self._writer, self._evaluator.task)
        if isinstance(step, remeasuring.Measurement):
            self._measuring = self._spawn(remeasuring.measure(self._writer, self._evaluator, step))
        else:
            self._writer.log(step)

    def _start_measuring(self) -> bool:
        """Starts filming the best candidate, or scoring the best few again, one job at a time."""
        state = self._state
        if self._measuring in self._jobs:
            return False
        if self._report_on_best(final=False):
            return True
        due = rounds.due_search_round(state)
        if due:
            self._writer.log(due)
        return self._play_round()

    def _start_final_work(self, reason: str) -> None:
        """Goes on with confirming the winner, and then reports on it. Nothing else is running."""
        state = self._state
        while not (state.confirmation and self._play_round()):
            step = confirming.next_step(state, self._evaluator.task, reason, self._writer.now())
            if step is None:
                self._warn_of_fitting()
                if not self._report_on_best(final=True):
                    self._report_on_policy()
                return
            if isinstance(step, steps.Work):
                self._spawn(steps.take(self._writer, self._evaluator, step))
                return
            self._writer.log(step)
            if isinstance(step, events.Asked):
                self._spawn(self._pipeline.run(state.candidates[step.candidate]))
                return
            if isinstance(step, events.Consulted):
                self._consult(step)
                return

    def _report_on_policy(self) -> None:
        work = policy_reports.next_work(self._writer, self._evaluator, self._environment)
        if work:
            self._spawn(work)

    def _warn_of_fitting(self) -> None:
        best = self._state.best
        if best and best.result and self._evaluator.task.passes_record(best.result.metrics):
            self._writer.warn(
                "The best score passes the task's known record. An optimiser will use any "
                "tolerance that a scorer allows, so check the result exactly before you claim it."
            )

    def _play_round(self) -> bool:
        if self._state.evidence.open_round:
            self._measuring = self._spawn(rounds.play_batch(self._writer, self._evaluator))
        return self._measuring in self._jobs

    def _report_on_best(self, *, final: bool) -> bool:
        writer = self._writer
        generation = videos.due_generation(self._state, final=final)
        if generation:
            filming = videos.record_best(writer, self._sandbox, self._handler.folder, generation)
            self._measuring = self._spawn(filming)
        elif due := remeasuring.due_measurement(self._state, final=final):
            self._measuring = self._spawn(remeasuring.measure(writer, self._evaluator, due))
        return self._measuring in self._jobs

    def _consult(self, question: events.Consulted) -> None:
        assert self._llm
        self._spawn(self._llm.consult(question))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        job = asyncio.create_task(work)
        job.add_done_callback(lambda _: self._changed.set())
        self._jobs.add(job)
        return job
