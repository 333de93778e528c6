"""Speaks OpenAI's chat completions API, which most other servers offer too."""

import math
import re

from rsi_engine.models.messages import Reply, Request
from rsi_engine.models.transport.apis.base import (
    CACHE_CONTROL,
    ApiFormat,
    Json,
    marked,
    text_of,
    token_count,
)
from rsi_engine.models.transport.providers import ModelEndpoint

CACHE_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
# Left alone, OpenAI would charge for caching each whole prompt, which is never sent twice.
ONLY_WHAT_IS_MARKED = {"mode": "explicit"}
_CUT_OFF = ("length", "max_tokens", "model_length")  # Servers differ in their word for it.


class ChatFormat(ApiFormat):
    """Sends a system message and one from the user."""

    path = "/chat/completions"

    def marks_cache(self, route: ModelEndpoint) -> bool:
        return _is_claude(route) or has_explicit_caching(route)

    def body(self, route: ModelEndpoint, request: Request) -> Json:
        """Also asks for caching and for reasoning, in each provider's own way."""
        system = {"role": "system", "content": request.system}
        content: str | list[Json] = request.prompt
        options: Json = {route.provider.max_tokens_field: request.max_tokens}
        is_openrouter = route.provider.id == "openrouter"
        if _is_claude(route):
            content = marked(request, CACHE_CONTROL)
        elif has_explicit_caching(route):
            content = marked(request, CACHE_BREAKPOINT)
            options["prompt_cache_options"] = ONLY_WHAT_IS_MARKED
        if request.effort and is_openrouter:
            options["reasoning"] = {"effort": request.effort}
        elif request.effort:
            options["reasoning_effort"] = request.effort
        messages = [system, {"role": "user", "content": content}]
        return {"messages": messages, **options, "stream_options": {"include_usage": True}}

    def read_chunk(self, reply: Reply, chunk: Json) -> None:
        if chunk.get("usage"):
            self._read_usage(reply, chunk["usage"])
        if chunk.get("choices"):
            self._read_choice(reply, chunk["choices"][0])

    def _read_usage(self, reply: Reply, usage: Json) -> None:
        reply.input_tokens = token_count(usage, "prompt_tokens")
        details = usage.get("prompt_tokens_details") or {}
        reply.cached_tokens = token_count(details, "cached_tokens")
        reply.cache_write_tokens = token_count(details, "cache_write_tokens")
        # Gemini bills its thinking as output, but counts it in the total alone.
        beyond_prompt = token_count(usage, "total_tokens") - reply.input_tokens
        reply.output_tokens = max(token_count(usage, "completion_tokens"), beyond_prompt)
        cost = reported_cost(usage)
        if cost is not None:
            reply.dollars = cost

    def _read_choice(self, reply: Reply, choice: Json) -> None:
        message = choice.get("delta") or choice.get("message") or {}
        reply.text += text_of(message.get("content")) + text_of(message.get("refusal"))
        reply.reasoning += text_of(message.get("reasoning") or message.get("reasoning_content"))
        reason = choice.get("finish_reason")
        is_whole_reply = "message" in choice and "delta" not in choice
        reply.finished |= bool(reason) or is_whole_reply
        is_filtered = str(reason).startswith("content_filter")  # Gemini adds ": RECITATION".
        reply.refused |= is_filtered or bool(message.get("refusal"))
        reply.truncated |= reason in _CUT_OFF


def _is_claude(route: ModelEndpoint) -> bool:
    return route.provider.id == "openrouter" and route.model.startswith("anthropic/")


def has_explicit_caching(route: ModelEndpoint) -> bool:
    """Says whether a model lets a request mark what to cache, as OpenAI's do from GPT-5.6 on."""
    if route.provider.id not in ("openai", "openrouter"):
        return False
    version = re.match(r"(?:openai/)?gpt-(\d+)(?:\.(\d+))?", route.model)
    if version is None:
        return False
    major = int(version[1])
    minor = int(version[2] or 0)
    return (major, minor) >= (5, 6)


def reported_cost(usage: Json) -> float | None:
    """Adds up OpenRouter's charge and, with the user's own provider key, that provider's."""
    charges = [usage.get("cost")]
    if usage.get("is_byok"):
        details = usage.get("cost_details") or {}
        charges.append(details.get("upstream_inference_cost"))
    total = 0.0
    for charge in charges:
        if not (isinstance(charge, int | float) and 0 <= charge < math.inf):
            return None
        total += charge
    return total
