"""Where every model call is made: queued, paid for, retried, and committed before it is read."""

import asyncio
import contextlib
import functools
import itertools
import random
import time
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

import msgspec

from rsi_engine.config.budget import shares_used
from rsi_engine.core import events
from rsi_engine.core.candidates import Candidate
from rsi_engine.core.search_state import SearchState
from rsi_engine.llm.cost_limiter import CostLimiter, estimate_tokens
from rsi_engine.llm.errors import TooLong, Unavailable, Unreachable
from rsi_engine.llm.messages import CallRefused, OutOfBudget, Reply, Request
from rsi_engine.llm.prompts import Prompts
from rsi_engine.llm.providers import routes_for
from rsi_engine.storage.writer import EventWriter
from rsi_engine.util.errors import RunError

if TYPE_CHECKING:
    from rsi_engine.llm.client import HttpModel

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 8.0
_TRIES_AT_FIRST_CONTACT = 3
_FEWEST_REPLY_TOKENS = 500
_SILENCE_BEFORE_LEAVING = 20.0
_TICK = 0.1


class LLMDispatcher:
    def __init__(
        self,
        journal: EventWriter[SearchState],
        prompts: Prompts,
        models: "dict[str, HttpModel]",
        purse: CostLimiter,
    ) -> None:
        self._journal, self._state = journal, journal.state
        self._settings = journal.state.spec.models
        self._prompts, self._models, self._purse = prompts, models, purse
        self.on_free: Callable[[], None] = lambda: None
        self._seats = asyncio.Semaphore(self._settings.generation_concurrency)
        self._callers = 0
        self._on_the_wire: set[asyncio.Task[None]] = set()
        self._max_tokens = dict.fromkeys(models, self._settings.max_tokens)
        self._reached: set[str] = set()
        self._down_since: dict[str, float] = {}
        self._back_since: dict[str, float] = {}

    def has_room(self) -> bool:
        if not self._models:
            return True
        return self._callers < self._settings.generation_concurrency and self._purse.admits_a_call()

    async def write(self, candidate: Candidate, purpose: str) -> None:
        """Logs a reply for the candidate, or raises `OutOfBudget` or `CallRefused`."""
        blank = self._blank(str(candidate.order.model), purpose, candidate=candidate.id)
        await self._call(blank, functools.partial(self._prompts.for_candidate, candidate, purpose))

    async def consult(self, question: events.Consulted) -> None:
        model = question.model or self._settings.names[0]
        blank = self._blank(model, question.template, topic=question.topic)
        try:
            await self._call(blank, functools.partial(self._prompts.for_question, question))
        except OutOfBudget:
            pass  # It stays open, for a resume.
        except CallRefused as error:
            self._journal.notice(f"The {question.template} question went unanswered: {error}.")
            self._journal.log(msgspec.structs.replace(blank, dollars=0.0))

    async def drain(self) -> None:
        """Replies on their way are paid for, so wait for them while they keep coming."""
        began = time.monotonic()
        try:
            if waiting := len(self._on_the_wire):
                self._journal.notice(
                    f"Waiting for replies on their way ({waiting}). Stop again to abandon them."
                )
            while self._on_the_wire:
                heard = max(began, *(model.last_heard for model in self._models.values()))
                if time.monotonic() - heard > _SILENCE_BEFORE_LEAVING:
                    break
                await asyncio.wait(self._on_the_wire, timeout=_TICK)
        finally:
            for call in self._on_the_wire:
                call.cancel()
            await asyncio.gather(*self._on_the_wire, return_exceptions=True)

    def _blank(
        self, model: str, purpose: str, candidate: str | None = None, topic: str | None = None
    ) -> events.Replied:
        return events.Replied(
            candidate=candidate,
            topic=topic,
            purpose=purpose,
            model=model,
            system=self._prompts.system,
            prompt="",
            text="",
        )

    async def _call(self, blank: events.Replied, prompt: Callable[[bool], str]) -> None:
        self._callers += 1
        try:
            async with self._seats:
                await self._fit(blank, prompt)
        except CallRefused as error:
            if (
                blank.model in self._state.usage.by_model
                and self._state.usage.by_model[blank.model].calls
            ):
                raise
            # It has never answered, so every later proposal would go the same way.
            raise RunError(f"No call can be made: {error}.") from error
        finally:
            self._callers -= 1
            self.on_free()
        await self._journal.commit()

    async def _fit(self, blank: events.Replied, prompt: Callable[[bool], str]) -> None:
        """On an overflow, first drop the inspirations, then leave less room for the reply."""
        room = self._max_tokens[blank.model]
        request = Request(blank.system, prompt(False), room, self._settings.temperature)
        while True:
            try:
                await self._persist(blank, request)
                break
            except TooLong:
                if (brief := prompt(True)) != request.prompt:
                    request = request._replace(prompt=brief)
                elif request.max_tokens // 2 >= _FEWEST_REPLY_TOKENS:
                    request = request._replace(max_tokens=request.max_tokens // 2)
                else:
                    raise
        if request.max_tokens < self._max_tokens[blank.model]:
            self._max_tokens[blank.model] = request.max_tokens
            self._journal.notice(f"{blank.model} has room for {request.max_tokens} reply tokens.")

    async def _persist(self, blank: events.Replied, request: Request) -> None:
        for tries in itertools.count(1):
            self._check_budget()
            while not self._purse.admits_a_call():
                await self._pause(_TICK)
            sent = time.monotonic()
            try:
                await self._send(blank, request)
                return
            except Unavailable as outage:
                if sent > self._back_since.get(blank.model, 0):  # Else it is the last one's echo.
                    self._note_outage(blank.model, outage, tries)
                backoff = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(tries - 1, 10))
                jittered = backoff * random.uniform(0.5, 1)
                await self._pause(jittered if outage.wait is None else max(outage.wait, 0.01))

    def _note_outage(self, model: str, outage: Unavailable, tries: int) -> None:
        if not isinstance(outage, Unreachable):
            self._reached.add(model)
        if model not in self._reached:
            if tries < _TRIES_AT_FIRST_CONTACT:
                return
            url = self._models[model].route.provider.url
            raise RunError(f"Cannot reach {model} at {url}: {outage}. Is the server running?")
        if model not in self._down_since:
            self._down_since[model] = time.monotonic()
            words = f"{model} is not answering ({outage}). Trying again."
            self._journal.log(events.Noticed(text=words, level="trouble"))
        patience = self._settings.outage_timeout
        if time.monotonic() - self._down_since[model] + (outage.wait or 0) > patience:
            raise RunError(f"{model} is unavailable for over {patience:g} s ({outage}).")

    async def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _TICK))
            self._check_budget()

    def _check_budget(self) -> None:
        shares = shares_used(self._state.budget, self._state.used(time.time()))
        for name in ("dollars", "minutes"):
            if shares.get(name, 0) >= 1:
                raise OutOfBudget(f"the budget of {name} is spent")
        if self._state.cannot_count_dollars:
            raise OutOfBudget("the price is unknown")

    async def _send(self, blank: events.Replied, request: Request) -> None:
        """The call outlives its caller, so that stopping the run loses no paid reply."""
        self._purse.held.append(worst := self._purse.worst_case(blank.model, request))
        call = asyncio.create_task(self._exchange(blank, request))
        self._on_the_wire.add(call)

        def settle(_: object) -> None:
            self._purse.held.remove(worst)
            self._on_the_wire.remove(call)

        call.add_done_callback(settle)
        await asyncio.shield(call)

    async def _exchange(self, blank: events.Replied, request: Request) -> None:
        began, model = time.monotonic(), blank.model
        reply = await self._models[model].complete(request)
        self._reached.add(model)
        if self._down_since.pop(model, None):
            self._back_since[model] = time.monotonic()
            self._journal.notice(f"{model} is answering again.")
        self._complete_counts(model, request, reply)
        self._journal.log(
            msgspec.structs.replace(
                blank,
                prompt=request.prompt,
                text=reply.text,
                reasoning=reply.reasoning,
                truncated=reply.truncated,
                input_tokens=reply.input_tokens,
                output_tokens=reply.output_tokens,
                dollars=self._purse.cost(model, reply),
                seconds=round(time.monotonic() - began, 3),
            )
        )

    def _complete_counts(self, model: str, request: Request, reply: Reply) -> None:
        sent = estimate_tokens(request.system, request.prompt)
        # Ollama cuts a prompt to its context, which is never below about 2,000, and says nothing.
        if 1000 < reply.input_tokens < 0.6 * sent:
            self._journal.warn(
                f"{model} counts far fewer prompt tokens than were sent, so it may be cutting "
                "prompts. Raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH)."
            )
        reply.input_tokens = reply.input_tokens or sent
        reply.output_tokens = reply.output_tokens or estimate_tokens(reply.text, reply.reasoning)


@contextlib.asynccontextmanager
async def open_dispatcher(
    journal: EventWriter[SearchState], prompts: Prompts
) -> AsyncIterator[LLMDispatcher]:
    state = journal.state
    models: dict[str, HttpModel] = {}
    if routes := routes_for(state.spec.models):
        from rsi_engine.llm import client  # Here, so that a run with no model starts sooner.

        timeout = state.spec.models.model_timeout
        models = {name: client.HttpModel(route, timeout) for name, route in routes.items()}
    prices = {name: route.price for name, route in routes.items()}
    desk = LLMDispatcher(journal, prompts, models, CostLimiter(state, prices))
    try:
        for name, route in routes.items():
            if state.budget.dollars and route.price is None and route.provider.may_report_cost:
                prices[name] = await models[name].listed_price()
        yield desk
    finally:
        await desk.drain()
        for model in models.values():
            await model.close()
