"""Makes all of a run's model calls: queues them, keeps them within budget, and retries them.

Each reply is saved to the event log before its caller sees it, so a resume never pays twice.
"""

import asyncio
import contextlib
import functools
import itertools
import random
import time
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rsi_engine.config.budget import shares_used
from rsi_engine.core import events
from rsi_engine.core.candidates import Candidate
from rsi_engine.core.search_state import SearchState
from rsi_engine.llm.cost_limiter import CostLimiter, estimate_tokens
from rsi_engine.llm.errors import PromptTooLong, Unavailable, Unreachable
from rsi_engine.llm.messages import CallRefused, OutOfBudget, Reply, Request
from rsi_engine.llm.prompts import Prompts
from rsi_engine.llm.providers import routes_for
from rsi_engine.storage.writer import EventWriter
from rsi_engine.util.errors import RunError

if TYPE_CHECKING:
    from rsi_engine.llm.client import HttpModel

_FIRST_BACKOFF, _MAX_BACKOFF = 0.5, 8.0  # Seconds.
_MAX_FIRST_CONTACT_TRIES = 3
_MIN_REPLY_TOKENS = 500
_MAX_SILENCE_SECONDS = 20.0
_POLL_SECONDS = 0.1


class LLMDispatcher:
    """Calls the run's models and logs their replies. It calls `on_free` whenever a call ends."""

    def __init__(
        self, writer: EventWriter[SearchState], prompts: Prompts, models: "dict[str, HttpModel]"
    ) -> None:
        self._writer, self._state = writer, writer.state
        self._settings = writer.state.spec.models
        self._prompts, self._models = prompts, models
        self.prices = {name: model.route.price for name, model in models.items()}
        self._limiter = CostLimiter(self._state, self.prices)
        self.on_free: Callable[[], None] = lambda: None
        self._semaphore = asyncio.Semaphore(self._settings.generation_concurrency)
        self._callers = 0
        self._open_calls: set[asyncio.Task[None]] = set()
        self._max_tokens = dict.fromkeys(models, self._settings.max_tokens)
        self._reached: set[str] = set()
        self._down_since: dict[str, float] = {}
        self._recovered_at: dict[str, float] = {}

    def has_room(self) -> bool:
        """Says whether another call could start now. A run with no model always has room."""
        is_full = self._callers >= self._settings.generation_concurrency
        return not self._models or (not is_full and self._limiter.allows_call())

    async def write(self, candidate: Candidate, purpose: str) -> None:
        """Asks for a candidate's code and logs it, or raises `OutOfBudget` or `CallRefused`."""
        event = self._new_event(str(candidate.order.model), purpose, candidate=candidate.id)
        await self._call(event, functools.partial(self._prompts.for_candidate, candidate, purpose))

    async def consult(self, question: events.Consulted) -> None:
        """Asks a search's question and logs the reply. A refusal is logged as an empty reply."""
        model = question.model or self._settings.names[0]
        event = self._new_event(model, question.template, topic=question.topic)
        try:
            await self._call(event, functools.partial(self._prompts.for_question, question))
        except OutOfBudget:
            pass  # The question stays open, and is asked again on a resume.
        except CallRefused as error:
            self._writer.notice(f"The {question.template} question went unanswered: {error}.")
            self._writer.log(replace(event, dollars=0.0))

    async def drain(self) -> None:
        """Waits for open calls, which are already paid for, for as long as chunks keep coming."""
        started = time.monotonic()
        try:
            if waiting := len(self._open_calls):
                text = f"Waiting for replies on their way ({waiting}). Stop again to abandon them."
                self._writer.notice(text)
            while self._open_calls:
                last_chunk = max(model.last_chunk_time for model in self._models.values())
                if time.monotonic() - max(started, last_chunk) > _MAX_SILENCE_SECONDS:
                    break
                await asyncio.wait(self._open_calls, timeout=_POLL_SECONDS)
        finally:
            for call in self._open_calls:
                call.cancel()
            await asyncio.gather(*self._open_calls, return_exceptions=True)

    def _new_event(self, model: str, purpose: str, **subject: Any) -> events.Replied:
        """Starts the event for a reply. `subject` is the candidate or the topic that it is for."""
        subject |= {"purpose": purpose, "model": model}
        return events.Replied(system=self._prompts.system, prompt="", text="", **subject)

    async def _call(self, event: events.Replied, prompt: Callable[[bool], str]) -> None:
        self._callers += 1
        try:
            async with self._semaphore:
                await self._send_shrinking(event, prompt)
        except CallRefused as error:
            if (usage := self._state.usage.by_model.get(event.model)) and usage.calls:
                raise
            # The model has never answered, so it would refuse every later call too.
            raise RunError(f"No call can be made: {error}.") from error
        finally:
            self._callers -= 1
            self.on_free()
        await self._writer.commit()

    async def _send_shrinking(self, event: events.Replied, prompt: Callable[[bool], str]) -> None:
        """Sends the prompt. If it is too long, tries its brief form, then halves `max_tokens`."""
        max_tokens = self._max_tokens[event.model]
        request = Request(event.system, prompt(False), max_tokens, self._settings.temperature)
        while True:
            try:
                await self._send_retrying(event, request)
                break
            except PromptTooLong:
                if (brief := prompt(True)) != request.prompt:
                    request = request._replace(prompt=brief)
                elif request.max_tokens // 2 >= _MIN_REPLY_TOKENS:
                    request = request._replace(max_tokens=request.max_tokens // 2)
                else:
                    raise
        if request.max_tokens < self._max_tokens[event.model]:
            self._max_tokens[event.model] = request.max_tokens
            self._writer.notice(f"{event.model} has room for {request.max_tokens} reply tokens.")

    async def _send_retrying(self, event: events.Replied, request: Request) -> None:
        """Sends the request once the budget allows, and retries it with jittered back-off."""
        for tries in itertools.count(1):
            self._check_budget()
            while not self._limiter.allows_call():
                await self._sleep(_POLL_SECONDS)
            sent = time.monotonic()
            try:
                await self._send(event, request)
                return
            except Unavailable as outage:
                # A call sent before the model recovered belongs to the outage that has ended.
                if sent > self._recovered_at.get(event.model, 0):
                    self._record_outage(event.model, outage, tries)
                backoff = min(_MAX_BACKOFF, _FIRST_BACKOFF * 2 ** min(tries - 1, 10))
                backoff *= random.uniform(0.5, 1)
                await self._sleep(backoff if outage.wait is None else max(outage.wait, 0.01))

    def _record_outage(self, model: str, outage: Unavailable, tries: int) -> None:
        """Reports an outage once. Stops the run if it lasts, or if the server never answered."""
        if not isinstance(outage, Unreachable):
            self._reached.add(model)
        if model not in self._reached:
            if tries < _MAX_FIRST_CONTACT_TRIES:
                return
            url = self._models[model].route.provider.url
            raise RunError(f"Cannot reach {model} at {url}: {outage}. Is the server running?")
        if model not in self._down_since:
            self._down_since[model] = time.monotonic()
            text = f"{model} is not answering ({outage}). Trying again."
            self._writer.log(events.Noticed(text=text, level="trouble"))
        timeout = self._settings.outage_timeout
        if time.monotonic() - self._down_since[model] + (outage.wait or 0) > timeout:
            raise RunError(f"{model} is unavailable for over {timeout:g} s ({outage}).")

    async def _sleep(self, seconds: float) -> None:
        """Sleeps, but raises `OutOfBudget` as soon as the budget runs out."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _POLL_SECONDS))
            self._check_budget()

    def _check_budget(self) -> None:
        shares = shares_used(self._state.budget, self._state.used(time.time()))
        for name in ("dollars", "minutes"):
            if shares.get(name, 0) >= 1:
                raise OutOfBudget(f"the budget of {name} is spent")
        if self._state.cannot_count_dollars:
            raise OutOfBudget("the price is unknown")

    async def _send(self, event: events.Replied, request: Request) -> None:
        """Sends in a task that outlives its caller, so stopping the run loses no paid reply."""
        self._limiter.reserved.append(max_cost := self._limiter.max_cost(event.model, request))
        call = asyncio.create_task(self._send_and_log(event, request))
        self._open_calls.add(call)

        def release(_: object) -> None:
            self._limiter.reserved.remove(max_cost)
            self._open_calls.remove(call)

        call.add_done_callback(release)
        await asyncio.shield(call)

    async def _send_and_log(self, event: events.Replied, request: Request) -> None:
        started, model = time.monotonic(), event.model
        reply = await self._models[model].complete(request)
        self._reached.add(model)
        if self._down_since.pop(model, None):
            self._recovered_at[model] = time.monotonic()
            self._writer.notice(f"{model} is answering again.")
        self._fill_token_counts(model, request, reply)
        reply.dollars = self._limiter.cost(model, reply)
        fields = {name: value for name, value in vars(reply).items() if name != "finished"}
        seconds = round(time.monotonic() - started, 3)
        self._writer.log(replace(event, prompt=request.prompt, seconds=seconds, **fields))

    def _fill_token_counts(self, model: str, request: Request, reply: Reply) -> None:
        """Estimates the counts that the server left out, and warns if it seems to cut prompts."""
        sent = estimate_tokens(request.system, request.prompt)
        # Ollama cuts a prompt to its context, which is never below about 2,000, and says nothing.
        if 1000 < reply.input_tokens < 0.6 * sent:
            self._writer.warn(
                f"{model} counts far fewer prompt tokens than were sent, so it may be cutting "
                "prompts. Raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH)."
            )
        reply.input_tokens = reply.input_tokens or sent
        reply.output_tokens = reply.output_tokens or estimate_tokens(reply.text, reply.reasoning)


@contextlib.asynccontextmanager
async def open_dispatcher(
    writer: EventWriter[SearchState], prompts: Prompts
) -> AsyncIterator[LLMDispatcher]:
    """Yields a dispatcher for the run's models. On exit, it waits for the calls still open."""
    state = writer.state
    models: dict[str, HttpModel] = {}
    if routes := routes_for(state.spec.models):
        from rsi_engine.llm import client  # Here, so that a run with no model starts sooner.

        timeout = state.spec.models.model_timeout
        models = {name: client.HttpModel(route, timeout) for name, route in routes.items()}
    dispatcher = LLMDispatcher(writer, prompts, models)
    try:
        for name, route in routes.items():
            if state.budget.dollars and route.price is None and route.provider.may_report_cost:
                dispatcher.prices[name] = await models[name].listed_price()
        yield dispatcher
    finally:
        await dispatcher.drain()
        for model in models.values():
            await model.close()
