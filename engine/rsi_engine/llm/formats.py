"""Writes requests and reads replies in two API formats: OpenAI's and Anthropic's.

A format gives a request's `path`, `headers` and `body`. Its `read_chunk` adds a streamed chunk, or
a whole plain response, to the reply.
"""

import math
from typing import Any

from rsi_engine.llm.messages import Reply, Request
from rsi_engine.llm.providers import ModelEndpoint

Json = dict[str, Any]


class OpenAIFormat:
    """Implements OpenAI's chat completions API, which most other servers offer too."""

    path = "/chat/completions"

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def body(self, route: ModelEndpoint, request: Request) -> Json:
        system = {"role": "system", "content": request.system}
        messages = [system, {"role": "user", "content": request.prompt}]
        limit = {route.provider.max_tokens_field: request.max_tokens}
        return {"messages": messages, **limit, "stream_options": {"include_usage": True}}

    def read_chunk(self, reply: Reply, chunk: Json) -> None:
        if usage := chunk.get("usage"):
            reply.input_tokens = _token_count(usage, "prompt_tokens")
            # Gemini bills its thinking as output, but counts it in the total alone.
            beyond_prompt = _token_count(usage, "total_tokens") - reply.input_tokens
            reply.output_tokens = max(_token_count(usage, "completion_tokens"), beyond_prompt)
            if isinstance(cost := usage.get("cost"), int | float) and 0 <= cost < math.inf:
                reply.dollars = float(cost)
        for choice in (chunk.get("choices") or [])[:1]:
            message = choice.get("delta") or choice.get("message") or {}
            reply.text += _text(message.get("content"))
            reply.reasoning += _text(message.get("reasoning") or message.get("reasoning_content"))
            reply.finished |= bool(choice.get("finish_reason") or "message" in choice)
            reply.truncated |= choice.get("finish_reason") == "length"


class AnthropicFormat:
    """Implements Anthropic's Messages API."""

    path = "/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def body(self, route: ModelEndpoint, request: Request) -> Json:
        messages = [{"role": "user", "content": request.prompt}]
        return {"system": request.system, "messages": messages, "max_tokens": request.max_tokens}

    def read_chunk(self, reply: Reply, chunk: Json) -> None:
        match chunk.get("type"):
            case "message_start":
                self._read_usage(reply, chunk["message"])
            case "content_block_start" | "content_block_delta":
                self._read_block(reply, chunk.get("delta") or chunk["content_block"])
            case "message_delta" | "message":
                for block in chunk.get("content") or ():
                    self._read_block(reply, block)
                self._read_usage(reply, chunk)
                reason = (chunk.get("delta") or chunk).get("stop_reason")
                reply.finished |= bool(reason or "content" in chunk)
                reply.truncated |= reason in ("max_tokens", "model_context_window_exceeded")

    def _read_block(self, reply: Reply, block: Json) -> None:
        reply.text += _text(block.get("text"))
        reply.reasoning += _text(block.get("thinking"))

    def _read_usage(self, reply: Reply, message: Json) -> None:
        """Keeps the largest counts, since they are cumulative and a later chunk may omit some."""
        usage = message.get("usage") or {}
        inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        reply.input_tokens = max(reply.input_tokens, sum(_token_count(usage, n) for n in inputs))
        reply.output_tokens = max(reply.output_tokens, _token_count(usage, "output_tokens"))


ApiFormat = OpenAIFormat | AnthropicFormat
FORMATS: dict[str, ApiFormat] = {"openai": OpenAIFormat(), "anthropic": AnthropicFormat()}


def _token_count(usage: Json, name: str) -> int:
    count = usage.get(name)
    return int(count) if isinstance(count, int | float) and 0 < count < 10**9 else 0


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(_text(part.get("text")) for part in content)
    return content if isinstance(content, str) else ""
