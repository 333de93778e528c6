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
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rsi_engine.config.budget import shares_used
from rsi_engine.config.spec import AGENT, Models
from rsi_engine.models.agents.agent import Agent
from rsi_engine.models.billing.cost_limiter import CostLimiter
from rsi_engine.models.billing.forecast import announce
from rsi_engine.models.billing.prices import Price
from rsi_engine.models.calls import make_call, subject_of
from rsi_engine.models.messages import AgentJob, CallRefused, Checkout, OutOfBudget, Request, Stream
from rsi_engine.models.outages import Outages
from rsi_engine.models.prompt import PromptSource
from rsi_engine.models.reply_limits import PromptWriter, ReplyLimit
from rsi_engine.models.transport.errors import ContextFull, FieldRefused, PromptTooLong, Unavailable
from rsi_engine.models.transport.providers import given_price, routes_for
from rsi_engine.models.turns import Turns
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter

if TYPE_CHECKING:
    from rsi_engine.models.transport.client import HttpModel

_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 8.0
_POLL_SECONDS = 0.1


class LLMDispatcher:
    """Calls the run's models and logs their replies. It calls `on_free` whenever a call ends."""

    def __init__(
        self,
        writer: EventWriter[SearchState],
        prompts: PromptSource,
        models: "dict[str, HttpModel | Agent]",
    ) -> None:
        self._writer = writer
        self._state = writer.state
        self._settings = writer.state.spec.models
        self._prompts = prompts
        self._models = models
        self.prices = {name: self._price_of(name) for name in models}
        self._limiter = CostLimiter(self._state, self.prices)
        self.on_free: Callable[[], None] = lambda: None
        self._semaphore = asyncio.Semaphore(self._settings.generation_concurrency)
        self._callers = 0
        self._open_calls: set[asyncio.Task[None]] = set()
        self._limits = {
            name: ReplyLimit(writer, name, is_hosted=_is_hosted(model))
            for name, model in models.items()
        }
        self._turns = {name: Turns() for name in models}
        self._announced = {name for name, used in self._state.usage.by_model.items() if used.calls}
        self._outages = Outages(writer)

    def has_room(self) -> bool:
        """Says whether another call could start now. A run with no model always has room."""
        if not self._models:
            return True
        is_full = self._callers >= self._settings.generation_concurrency
        return not is_full and self._limiter.allows_call()

    async def write(self, candidate: Candidate, purpose: str, checkout: Checkout | None) -> None:
        """Asks for a candidate's code and logs it, or raises `OutOfBudget` or `CallRefused`."""
        event = self._new_event(str(candidate.order.model), purpose, candidate=candidate.id)
        prompt = functools.partial(self._prompts.for_candidate, candidate, purpose)
        job = AgentJob(f"{candidate.id}-{candidate.replies}", checkout)
        await self._call(event, prompt, job)

    async def consult(self, question: events.Consulted) -> None:
        """Asks a search's question and logs the reply. A refusal is logged as an empty reply."""
        event = self._new_event(self._model_for(question), question.template, topic=question.topic)
        prompt = functools.partial(self._prompts.for_question, question)
        job = AgentJob(f"question-{question.seq}", None)
        try:
            await self._call(event, prompt, job)
        except OutOfBudget:
            pass  # The question stays open, and is asked again on a resume.
        except CallRefused as error:
            self._writer.notice(f"The {question.template} question went unanswered: {error}.")
            self._writer.log(replace(event, dollars=0.0))

    async def drain(self) -> None:
        """Waits for open calls, which are already paid for. Each has its own time limit."""
        try:
            if self._open_calls:
                waiting = len(self._open_calls)
                text = f"Waiting for replies on their way ({waiting}). Stop again to abandon them."
                self._writer.notice(text)
                await asyncio.wait(self._open_calls)
        finally:
            for call in self._open_calls:
                call.cancel()
            await asyncio.gather(*self._open_calls, return_exceptions=True)

    def _price_of(self, name: str) -> Price | None:
        model = self._models[name]
        if isinstance(model, Agent):
            return given_price(self._settings, name)
        return model.route.price

    def _model_for(self, question: events.Consulted) -> str:
        """Returns the model that the question names, or another if the run no longer uses it."""
        if question.model and question.model in self._models:
            return question.model
        if self._settings.proposers:
            return self._settings.proposers[0]
        return question.model or "none"

    def _new_event(
        self, model: str, purpose: str, candidate: str | None = None, topic: str | None = None
    ) -> events.Replied:
        """Starts the event for a reply, which is for either a candidate or a topic."""
        return events.Replied(
            candidate=candidate,
            topic=topic,
            purpose=purpose,
            model=model,
            system=self._prompts.system,
            prompt="",
            text="",
        )

    async def _call(self, event: events.Replied, prompt: PromptWriter, job: AgentJob) -> None:
        """Waits for a free slot, makes the call, and returns once the reply is on disk."""
        if event.model not in self._models:
            raise CallRefused(f"the run no longer uses {event.model}")
        self._callers += 1
        is_agent = isinstance(self._models[event.model], Agent)
        try:
            with self._writer.live.doing(subject_of(event), "waiting for a model"):
                async with self._semaphore:
                    await self._send_adapting(event, prompt, job if is_agent else None)
        except CallRefused as error:
            self._outages.refused(event.model, error)
            raise
        finally:
            self._callers -= 1
            self.on_free()
        await self._writer.commit()

    async def _send_adapting(
        self, event: events.Replied, prompt: PromptWriter, job: AgentJob | None
    ) -> None:
        """Sends the prompt, and changes the request for as long as that may get it accepted."""
        model = event.model
        settings = self._settings
        full = prompt(False)
        limit = self._limits[model]
        first_max_tokens = limit.for_prompt(full.text)
        request = Request(
            system=event.system,
            prompt=full.text,
            max_tokens=first_max_tokens,
            temperature=settings.temperature,
            effort=settings.reasoning_effort,
            cache_points=full.cache_points,
            job=job,
        )
        if model not in self._announced:
            self._announced.add(model)
            announce(self._writer, model, self.prices[model], request)

        refused_fields: set[str] = set()
        while True:
            try:
                await self._send_retrying(event, request)
                break
            except FieldRefused as refusal:
                if refusal.field in refused_fields or not self._stop_sending(model, refusal):
                    raise
                refused_fields.add(refusal.field)
            except PromptTooLong:
                smaller = limit.smaller(request, prompt)
                if smaller is None:
                    raise
                request = smaller
        limit.answered(request, first_max_tokens)

    def _stop_sending(self, model: str, refusal: FieldRefused) -> bool:
        """Has a model's client do without the refused field. Returns whether it can."""
        client = self._models[model]
        if isinstance(client, Agent) or not client.adapt(refusal):
            return False
        if refusal.replacement == "low":
            self._writer.warn(f"{model} always thinks, so its --reasoning-effort is low.")
        if refusal.field == "temperature":
            self._writer.warn(f"{model} refuses --temperature, so it is not sent.")
        return True

    async def _send_retrying(self, event: events.Replied, request: Request) -> None:
        """Sends the request once the budget allows, and retries it with jittered back-off."""
        client = self._models[event.model]
        url = "" if isinstance(client, Agent) else client.route.provider.url
        is_cached = not isinstance(client, Agent) and client.marks_cache
        turns = self._turns[event.model]
        for tries in itertools.count(1):
            self._check_budget()
            while turns.must_wait(request, is_cached=is_cached) or not self._limiter.allows_call():
                await self._sleep(_POLL_SECONDS)
            sent_at = self._outages.now()
            stream = Stream()
            try:
                with turns.taking(request, stream):
                    await self._send(event, request, stream)
                return
            except ContextFull:
                if stream.most_at_once == 1:
                    raise
                self._call_fewer_at_once(event.model, stream.most_at_once // 2)
            except Unavailable as outage:
                self._outages.failed(event.model, url, outage, sent_at, tries)
                await self._sleep(_retry_delay(outage, tries))

    def _call_fewer_at_once(self, model: str, count: int) -> None:
        if count < self._turns[model].most_at_once:
            self._turns[model].most_at_once = count
            self._writer.notice(f"{model}'s calls share one context, so it gets {count} at a time.")

    async def _sleep(self, seconds: float) -> None:
        """Sleeps, but raises `OutOfBudget` as soon as the budget runs out."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _POLL_SECONDS))
            self._check_budget()

    def _check_budget(self) -> None:
        shares = shares_used(self._state.budget, self._state.used(self._writer.now()))
        for name in ("dollars", "minutes"):
            if shares.get(name, 0) >= 1:
                raise OutOfBudget(f"the budget of {name} is spent")
        if self._state.cannot_count_dollars:
            raise OutOfBudget("the price is unknown")

    async def _send(self, event: events.Replied, request: Request, stream: Stream) -> None:
        """Sends in a task that outlives its caller, so stopping the run loses no paid reply."""
        max_cost = self._limiter.max_cost(event.model, request)
        self._limiter.reserved.append(max_cost)
        call = asyncio.create_task(self._send_and_log(event, request, max_cost, stream))
        self._open_calls.add(call)

        def release(_: object) -> None:
            self._limiter.reserved.remove(max_cost)
            self._open_calls.remove(call)
            if not call.cancelled():
                call.exception()  # If the caller has gone, asyncio would report it as unhandled.

        call.add_done_callback(release)
        await asyncio.wait([call])
        call.result()

    async def _send_and_log(
        self, event: events.Replied, request: Request, max_cost: float, stream: Stream
    ) -> None:
        client = self._models[event.model]
        await make_call(self._writer, self._limiter, client, event, request, max_cost, stream)
        self._outages.answered(event.model)


@contextlib.asynccontextmanager
async def open_dispatcher(
    writer: EventWriter[SearchState], prompts: PromptSource
) -> AsyncIterator[LLMDispatcher]:
    """Yields a dispatcher for the run's models. On exit, it waits for the calls still open."""
    state = writer.state
    clients = _http_clients(state.spec.models)
    models: dict[str, HttpModel | Agent] = {**clients}
    if state.spec.models.agent:
        models[AGENT] = Agent(state.spec.models, state.id)
    dispatcher = LLMDispatcher(writer, prompts, models)
    try:
        for name, client in clients.items():
            provider = client.route.provider
            wants_price = state.budget.dollars or provider.id
            if wants_price and client.route.price is None and provider.may_report_cost:
                dispatcher.prices[name] = await client.listed_price()
        yield dispatcher
    finally:
        await dispatcher.drain()
        for model in models.values():
            await model.close()


def _http_clients(settings: Models) -> "dict[str, HttpModel]":
    routes = routes_for(settings)
    if not routes:
        return {}
    # It is imported late, so that a run with no model does not wait for httpx to load.
    from rsi_engine.models.transport.client import HttpModel

    return {name: HttpModel(route, settings.model_timeout) for name, route in routes.items()}


def _is_hosted(model: "HttpModel | Agent") -> bool:
    if isinstance(model, Agent):
        return False
    return bool(model.route.provider.id) or model.route.provider.api != "openai"


def _retry_delay(outage: Unavailable, tries: int) -> float:
    """Returns the seconds that the server asked for, or else a delay that doubles with each try."""
    if outage.wait is not None:
        return max(outage.wait, 0.01)
    doublings = min(tries - 1, 10)
    longest = min(_MAX_BACKOFF_SECONDS, _FIRST_BACKOFF_SECONDS * 2.0**doublings)
    return longest * random.uniform(0.5, 1)
