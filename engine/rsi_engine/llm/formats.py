"""The two wire formats: OpenAI's chat completions and Anthropic's messages."""

import math
from typing import Any, Protocol

from rsi_engine.llm.messages import Reply, Request
from rsi_engine.llm.providers import Route

Json = dict[str, Any]


class Dialect(Protocol):
    path: str

    def headers(self, key: str) -> dict[str, str]: ...

    def body(self, route: Route, request: Request) -> Json: ...

    def absorb(self, reply: Reply, piece: Json) -> None:
        """Take in a streamed chunk, or a whole response."""


class OpenAI:
    path = "/chat/completions"

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def body(self, route: Route, request: Request) -> Json:
        return {
            "messages": [
                {"role": "system", "content": request.system},
                {"role": "user", "content": request.prompt},
            ],
            route.provider.length_field: request.max_tokens,
            "stream_options": {"include_usage": True},
        }

    def absorb(self, reply: Reply, piece: Json) -> None:
        if usage := piece.get("usage"):
            reply.input_tokens = _count(usage, "prompt_tokens")
            # Gemini bills its thinking as output, but counts it in the total alone.
            unlisted = _count(usage, "total_tokens") - reply.input_tokens
            reply.output_tokens = max(_count(usage, "completion_tokens"), unlisted)
            if isinstance(cost := usage.get("cost"), int | float) and 0 <= cost < math.inf:
                reply.dollars = float(cost)
        for choice in (piece.get("choices") or [])[:1]:
            message = choice.get("delta") or choice.get("message") or {}
            reply.text += _text(message.get("content"))
            reply.reasoning += _text(message.get("reasoning") or message.get("reasoning_content"))
            reply.finished |= bool(choice.get("finish_reason") or "message" in choice)
            reply.truncated |= choice.get("finish_reason") == "length"


class Anthropic:
    path = "/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def body(self, route: Route, request: Request) -> Json:
        return {
            "system": request.system,
            "messages": [{"role": "user", "content": request.prompt}],
            "max_tokens": request.max_tokens,
        }

    def absorb(self, reply: Reply, piece: Json) -> None:
        match piece.get("type"):
            case "message_start":
                self._take_usage(reply, piece["message"])
            case "content_block_start" | "content_block_delta":
                self._take_block(reply, piece.get("delta") or piece["content_block"])
            case "message_delta" | "message":
                for block in piece.get("content") or ():
                    self._take_block(reply, block)
                self._take_usage(reply, piece)
                reason = (piece.get("delta") or piece).get("stop_reason")
                reply.finished |= bool(reason or "content" in piece)
                reply.truncated |= reason in ("max_tokens", "model_context_window_exceeded")

    def _take_block(self, reply: Reply, block: Json) -> None:
        reply.text += _text(block.get("text"))
        reply.reasoning += _text(block.get("thinking"))

    def _take_usage(self, reply: Reply, message: Json) -> None:
        """Counts are cumulative, and a later one may leave some out."""
        usage = message.get("usage") or {}
        inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        reply.input_tokens = max(reply.input_tokens, sum(_count(usage, name) for name in inputs))
        reply.output_tokens = max(reply.output_tokens, _count(usage, "output_tokens"))


DIALECTS: dict[str, Dialect] = {"openai": OpenAI(), "anthropic": Anthropic()}


def _count(usage: Json, name: str) -> int:
    count = usage.get(name)
    return int(count) if isinstance(count, int | float) and 0 < count < 10**9 else 0


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(_text(part.get("text")) for part in content)
    return content if isinstance(content, str) else ""
