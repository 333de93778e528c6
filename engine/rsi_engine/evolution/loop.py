"""The one loop that every search shares: ask, log, perform, log, tell."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine
from typing import Any

from rsi_engine.config.budget import shares_used
from rsi_engine.controllers.bandit import Adviser, place_order
from rsi_engine.core import events
from rsi_engine.core.randomness import stream
from rsi_engine.evaluation import remeasuring, videos
from rsi_engine.evolution.command_handler import CommandHandler
from rsi_engine.evolution.pipeline import CandidatePipeline
from rsi_engine.llm.dispatcher import LLMDispatcher
from rsi_engine.searches.base import Done, ProposalRequest, Search, Wait
from rsi_engine.storage.writer import EventWriter

_IDLE_SECONDS = 0.1


class Loop:
    def __init__(
        self,
        journal: EventWriter,
        search: Search[Any],
        nursery: CandidatePipeline,
        desk: LLMDispatcher,
        steering: CommandHandler,
        adviser: Adviser | None,
    ) -> None:
        self._adviser = adviser
        self._journal, self._state = journal, journal.state
        self._search, self._nursery, self._desk, self._steering = search, nursery, desk, steering
        self._jobs: set[asyncio.Task[None]] = set()
        self._measuring: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        desk.on_free = self._changed.set

    async def run(self) -> str:
        """Works until the run is finished, and returns why it is."""
        try:
            for candidate in list(self._state.pending.values()):
                self._spawn(self._nursery.rear(candidate))
            for question in list(self._state.open_questions.values()):
                self._spawn(self._desk.consult(question))
            while True:
                self._changed.clear()
                self._collect()
                if (reason := await self._fill()) and not self._jobs:
                    await self._steering.read_inbox()  # More budget may have just arrived.
                    if await self._fill() and not self._jobs:
                        return reason
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await self._changed.wait()
        finally:
            for job in self._jobs:
                job.cancel()
            await asyncio.gather(*self._jobs, return_exceptions=True)

    async def _fill(self) -> str | None:
        """Starts what there is room for. Returns why the run should end, if it should."""
        while len(self._jobs) < self._room() and (self._state.requests or not self._state.paused):
            reason = self._spent()
            if reason is None and self._measure(final=False):
                continue
            if reason is None and (
                remeasuring.claims_target(self._state) or not self._desk.has_room()
            ):
                return None
            move = Done(reason) if reason else self._ask()
            match move:
                case Wait():
                    return None
                case Done():
                    if not self._jobs:
                        self._measure(final=True)
                    return move.reason
                case ProposalRequest():
                    if (order := place_order(self._state, move, self._adviser)) is None:
                        return None
                    self._journal.log(order)
                    self._spawn(self._nursery.rear(self._state.candidates[order.candidate]))
                case events.Consulted():
                    self._journal.log(move)
                    self._spawn(self._desk.consult(move))
                case events.Decided():
                    self._journal.log(move)
            await asyncio.sleep(0)  # Lets the new job take its place at the desk.
        return None

    def _ask(self) -> ProposalRequest | Wait | Done | events.Consulted | events.Decided:
        return self._search.ask(self._state, stream(self._state, "ask", self._state.moves))

    def _room(self) -> int:
        """Enough jobs to keep models and sandbox busy; only one if neither runs in parallel."""
        spec = self._state.spec
        calls = spec.models.generation_concurrency if spec.models.names else 0
        slots = self._nursery.sandbox.slots
        return 1 if slots == 1 and calls <= 1 else 2 * (slots + calls)

    def _spent(self) -> str | None:
        state = self._state
        if state.target_reached():
            return f"reached the target of {state.budget.target:g}"
        if state.cannot_count_dollars:
            return "the price is unknown"
        for name, share in shares_used(state.budget, state.used(time.time())).items():
            if share >= 1:
                return f"used its budget ({name}: {getattr(state.budget, name):,.10g})"
        return None

    def _measure(self, *, final: bool) -> bool:
        if self._measuring in self._jobs:
            return False
        if generation := remeasuring.due_recording(self._state, final=final):
            self._measuring = self._spawn(self._record(generation))
        elif due := remeasuring.due_measurement(self._state, final=final):
            self._measuring = self._spawn(self._nursery.measure(due))
        return self._measuring in self._jobs

    async def _record(self, generation: int) -> None:
        best = self._state.best
        assert best
        label, folder = f"generation-{generation:03}", self._journal.folder
        made = await videos.record(self._nursery.sandbox, self._state, folder, best, label)
        path = str(made.path.relative_to(folder.path)) if made.path else None
        self._journal.log(
            events.Recorded(candidate=best.id, generation=generation, path=path, error=made.error)
        )

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        job = asyncio.create_task(work)
        job.add_done_callback(lambda _: self._changed.set())
        self._jobs.add(job)
        return job

    def _collect(self) -> None:
        for job in [job for job in self._jobs if job.done()]:
            self._jobs.remove(job)
            job.result()
