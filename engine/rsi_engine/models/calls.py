"""Makes one call to a model, and logs its reply or whatever it may have cost without one."""

import functools
import math
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rsi_engine.models.agents.agent import Agent
from rsi_engine.models.billing.cost_limiter import CostLimiter, estimate_tokens
from rsi_engine.models.messages import Reply, Request, Stream
from rsi_engine.runs import events
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter

if TYPE_CHECKING:
    from rsi_engine.models.transport.client import HttpModel

Writer = EventWriter[SearchState]


async def make_call(
    writer: Writer,
    limiter: CostLimiter,
    client: "HttpModel | Agent",
    event: events.Replied,
    request: Request,
    max_cost: float,
    stream: Stream,
) -> None:
    """Sends the request, and logs `event` with the reply filled in."""
    started = time.monotonic()
    model = event.model
    subject = subject_of(event)
    stage = f"{model} is repairing" if event.purpose == "repair" else f"{model} is writing"
    if isinstance(client, Agent):
        with writer.live.doing(subject, stage):
            reply = await client.complete(request)
    else:
        with writer.live.doing(subject, stage, functools.partial(client.tail, stream)):
            reply = await _complete(writer, client, event, request, max_cost, stream)
        if reply.dollars == 0 and writer.state.spec.models.price_of(model):
            reply.dollars = None  # A gateway reports zero for a model whose price it does not know.
        if reply.dollars is None and not reply.output_tokens:
            if not stream.has_ended and max_cost < math.inf:  # Its usage was cut off.
                reply.dollars = max_cost
            elif writer.state.budget.dollars:
                reply.dollars = limiter.uncounted_cost(model, request, reply)
            reply.is_upper_bound = bool(reply.dollars)

    prompt_tokens = estimate_tokens(request.system, request.prompt)
    _check_context_size(writer, model, request, reply, prompt_tokens)
    # Estimates stand in for the counts that the server left out.
    reply.input_tokens = reply.input_tokens or prompt_tokens
    reply.output_tokens = reply.output_tokens or estimate_tokens(reply.text, reply.reasoning)
    reply.dollars = limiter.cost(model, reply)

    fields = {name: value for name, value in vars(reply).items() if name != "finished"}
    seconds = round(time.monotonic() - started, 3)
    writer.log(replace(event, prompt=request.prompt, seconds=seconds, **fields))
    if isinstance(client, Agent) and request.job:
        await writer.commit()
        await client.forget(request.job)


def subject_of(event: events.Replied) -> str:
    """Returns the candidate or the topic that a reply is for."""
    return str(event.candidate or event.topic)


def close_abandoned_calls(writer: Writer) -> None:
    """Charges for the calls that an earlier engine left open when it died."""
    for sent in list(writer.state.usage.open_calls.values()):
        writer.log(_unanswered(sent, sent.max_dollars, "the engine died during the call"))


async def _complete(
    writer: Writer,
    client: "HttpModel",
    event: events.Replied,
    request: Request,
    max_cost: float,
    stream: Stream,
) -> Reply:
    """Calls a model over HTTP. If the call breaks off, logs the most that it can have cost."""
    sent = events.Sent(
        candidate=event.candidate, topic=event.topic, model=event.model, max_dollars=max_cost
    )
    is_logged = 0 < max_cost < math.inf
    try:
        if is_logged:  # It is on disk first, so that not even a kill can hide a billed call.
            writer.log(sent)
            await writer.commit()
        return await client.complete(request, stream)
    except BaseException as error:
        if is_logged:
            reason = str(error) or "the run was stopped during the call"
            dollars = max_cost if stream.may_be_billed else 0.0
            writer.log(_unanswered(sent, dollars, reason))
        elif max_cost and stream.may_be_billed and writer.state.budget.dollars:
            writer.warn(
                f"A call to {event.model} broke off before its price was known, so whatever it "
                "cost is not counted. With --price, every call is."
            )
        raise


def _unanswered(sent: events.Sent, dollars: float, reason: str) -> events.Unanswered:
    return events.Unanswered(
        candidate=sent.candidate, topic=sent.topic, model=sent.model, dollars=dollars, reason=reason
    )


def _check_context_size(
    writer: Writer, model: str, request: Request, reply: Reply, prompt_tokens: int
) -> None:
    """Warns if the server seems to cut prompts, and fails a reply that a full context cut off."""
    # Ollama cuts a prompt to its context, which is never below about 2,000, and says nothing.
    if 1000 < reply.input_tokens < 0.6 * prompt_tokens and not request.job:
        writer.warn(
            f"{model} counts far fewer prompt tokens than were sent, so it may be cutting "
            "prompts. Raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH)."
        )
    if reply.truncated and 0 < reply.output_tokens < 0.9 * request.max_tokens:
        reply.failure = (
            f"the reply was cut off well short of --max-tokens, so {model}'s context is full, at "
            f"about {reply.input_tokens + reply.output_tokens:,} tokens. Raise its context size "
            "(for Ollama, OLLAMA_CONTEXT_LENGTH)"
        )
