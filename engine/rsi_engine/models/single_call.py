"""Asks a model or an agent one question outside any run, and so with no log or budget."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from rsi_engine.config.spec import FIRST_REPLY_TOKENS, Models
from rsi_engine.models.agents.agent import Agent
from rsi_engine.models.messages import AgentJob, CallRefused, Reply, Request
from rsi_engine.models.transport.errors import FieldRefused, Unavailable
from rsi_engine.models.transport.providers import routes_for
from rsi_engine.util.errors import RunError

if TYPE_CHECKING:
    from rsi_engine.models.transport.client import HttpModel

_MAX_TRIES = 5
_PAUSE_SECONDS = 2.0
_MAX_PAUSE_SECONDS = 30.0


async def ask_once(models: Models, name: str, system: str, prompt: str, job: AgentJob) -> Reply:
    """Returns the reply of the first model, or else of the agent, whose folder is called `name`."""
    request = Request(
        system, prompt, models.max_tokens or FIRST_REPLY_TOKENS, effort=models.reasoning_effort
    )
    async with contextlib.AsyncExitStack() as stack:
        if models.names:
            from rsi_engine.models.transport.client import HttpModel  # httpx is slow to load.

            model = HttpModel(routes_for(models)[models.names[0]], models.model_timeout)
            stack.push_async_callback(model.close)
            return await _retried(model, request)
        agent = Agent(models, name)
        stack.push_async_callback(agent.close)
        reply = await _retried(agent, request._replace(job=job))
        await agent.forget(job)
        return reply


async def _retried(model: "HttpModel | Agent", request: Request) -> Reply:
    cause: Exception | None = None
    for _ in range(_MAX_TRIES):
        try:
            return await model.complete(request)
        except FieldRefused as refusal:
            cause = refusal
            if isinstance(model, Agent) or not model.adapt(refusal):
                break
        except CallRefused as refusal:
            cause = refusal
            break
        except Unavailable as outage:
            cause = outage
            await asyncio.sleep(min(outage.wait or _PAUSE_SECONDS, _MAX_PAUSE_SECONDS))
    raise RunError(f"No reply came: {str(cause).rstrip('.')}.")
