"""Speaks Anthropic's Messages API."""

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

ANTHROPIC_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
"""Anthropic counts a prompt's tokens in these parts, which add up to the whole."""
# These models think within a budget of tokens. Later ones take a level of effort.
_BUDGETED_CLAUDE = re.compile(r"claude-(3.*|[a-z]+-4(-[015])?(-\d{8})?)")
_THINKS_UNASKED = re.compile(r"claude-[a-z]+-[5-9]\b")
_SHOWN_THINKING = {"type": "adaptive", "display": "summarized"}
_THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 24_576}
_THINKING_BUDGETS |= {"xhigh": 32_768, "max": 48_000}


class MessagesFormat(ApiFormat):
    """Sends one message, with marks for the cache."""

    path = "/messages"

    def headers(self, key: str) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if key:
            headers["x-api-key"] = key
        return headers

    def marks_cache(self, route: ModelEndpoint) -> bool:
        return True

    def body(self, route: ModelEndpoint, request: Request) -> Json:
        messages = [{"role": "user", "content": marked(request, CACHE_CONTROL)}]
        body = {"system": request.system, "messages": messages, "max_tokens": request.max_tokens}
        return body | self._thinking(route.model, request)

    def _thinking(self, model: str, request: Request) -> Json:
        effort = request.effort
        if effort is None:
            return {"thinking": _SHOWN_THINKING} if _THINKS_UNASKED.match(model) else {}
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        if effort == "between_tools":  # With no tools, this is how some models turn thinking off.
            return {"thinking": {"type": "between_tools"}}
        if _BUDGETED_CLAUDE.fullmatch(model):  # The budget counts towards `max_tokens`.
            budget = max(min(_THINKING_BUDGETS[effort], request.max_tokens * 3 // 4), 1024)
            return {"thinking": {"type": "enabled", "budget_tokens": budget}}
        level = "low" if effort == "minimal" else effort
        return {"thinking": _SHOWN_THINKING, "output_config": {"effort": level}}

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
                reply.refused |= reason == "refusal"
                reply.truncated |= reason in ("max_tokens", "model_context_window_exceeded")

    def _read_block(self, reply: Reply, block: Json) -> None:
        reply.text += text_of(block.get("text"))
        reply.reasoning += text_of(block.get("thinking"))

    def _read_usage(self, reply: Reply, message: Json) -> None:
        """Keeps the largest counts, since they are cumulative and a later chunk may omit some."""
        usage = message.get("usage") or {}
        inputs = sum(token_count(usage, name) for name in ANTHROPIC_INPUT_COUNTS)
        written = token_count(usage, "cache_creation_input_tokens")
        cached = token_count(usage, "cache_read_input_tokens")
        reply.input_tokens = max(reply.input_tokens, inputs)
        reply.output_tokens = max(reply.output_tokens, token_count(usage, "output_tokens"))
        reply.cache_write_tokens = max(reply.cache_write_tokens, written)
        reply.cached_tokens = max(reply.cached_tokens, cached)
