"""Speaks OpenAI's Responses API, which is the only one that some of its models have."""

from rsi_engine.models.messages import Reply, Request
from rsi_engine.models.transport.apis import chat
from rsi_engine.models.transport.apis.base import ApiFormat, Json, marked, text_of, token_count
from rsi_engine.models.transport.providers import ModelEndpoint

_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_FILTERED = "content_filter"


class ResponsesFormat(ApiFormat):
    """Sends one message, and asks that the provider keep no copy of the response."""

    path = "/responses"

    def body(self, route: ModelEndpoint, request: Request) -> Json:
        body: Json = {"instructions": request.system, "store": False}
        content: str | list[Json] = request.prompt
        if self.marks_cache(route):
            content = marked(request, chat.CACHE_BREAKPOINT, "input_text")
            body["prompt_cache_options"] = chat.ONLY_WHAT_IS_MARKED
        if request.effort:
            body["reasoning"] = {"effort": request.effort}
        message = {"role": "user", "content": content}
        return body | {"input": [message], "max_output_tokens": request.max_tokens}

    def marks_cache(self, route: ModelEndpoint) -> bool:
        return chat.has_explicit_caching(route)

    def read_chunk(self, reply: Reply, chunk: Json) -> None:
        kind = chunk.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            reply.text += text_of(chunk["delta"])
            reply.refused |= kind == "response.refusal.delta"
        elif kind in _REASONING_DELTAS:
            reply.reasoning += text_of(chunk["delta"])
        elif kind in ("response.completed", "response.incomplete"):
            self._read_ending(reply, chunk["response"])
        elif kind is None and "output" in chunk:  # It was not streamed.
            for item in chunk["output"]:
                self._read_item(reply, item)
            self._read_ending(reply, chunk)

    def _read_item(self, reply: Reply, item: Json) -> None:
        parts = item.get("content") or []
        if item.get("type") == "reasoning":
            reply.reasoning += text_of(item.get("summary") or parts)
        elif item.get("type") == "message":
            refusal = "".join(text_of(part.get("refusal")) for part in parts)
            reply.text += text_of(parts) + refusal
            reply.refused |= bool(refusal)

    def _read_ending(self, reply: Reply, response: Json) -> None:
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        reply.input_tokens = token_count(usage, "input_tokens")
        reply.output_tokens = token_count(usage, "output_tokens")
        reply.cached_tokens = token_count(details, "cached_tokens")
        reply.cache_write_tokens = token_count(details, "cache_write_tokens")
        reply.dollars = chat.reported_cost(usage)
        reason = (response.get("incomplete_details") or {}).get("reason")
        reply.refused |= reason == _FILTERED
        reply.truncated = response.get("status") == "incomplete" and reason != _FILTERED
        reply.finished = True
