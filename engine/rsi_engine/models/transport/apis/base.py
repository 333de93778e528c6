"""Defines what must be known of an API, and reads the values that all of them have."""

import itertools
from abc import ABC, abstractmethod
from typing import Any

from rsi_engine.models.messages import Reply, Request
from rsi_engine.models.transport.providers import ModelEndpoint

Json = dict[str, Any]
CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}


class ApiFormat(ABC):
    """Knows how one API's requests and replies are laid out."""

    path: str  # Requests go here, under the provider's URL.

    def headers(self, key: str) -> dict[str, str]:
        """Returns the headers of every request. The key is empty for a server that needs none."""
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def marks_cache(self, route: ModelEndpoint) -> bool:
        """Says whether a request asks for its beginning to be cached, which costs extra."""

    @abstractmethod
    def body(self, route: ModelEndpoint, request: Request) -> Json:
        """Returns the fields of a request's body that differ between the APIs."""

    @abstractmethod
    def read_chunk(self, reply: Reply, chunk: Json) -> None:
        """Adds a streamed chunk, or a whole plain response, to the reply."""


def marked(request: Request, mark: Json, kind: str = "text") -> str | list[Json]:
    """Splits the prompt into blocks at its cache points, and marks each block but the last."""
    if not request.cache_points:
        return request.prompt
    edges = itertools.pairwise([0, *request.cache_points, len(request.prompt)])
    blocks = [{"type": kind, "text": request.prompt[start:end]} for start, end in edges]
    for block in blocks[:-1]:
        block.update(mark)
    return blocks


def token_count(usage: Json, name: str) -> int:
    """Returns a count of tokens, or 0 if it is missing or absurd."""
    count = usage.get(name)
    if isinstance(count, int | float) and 0 < count < 10**9:
        return int(count)
    return 0


def text_of(content: Any) -> str:
    """Returns the text of a field that is either a string or a list of parts."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "".join(text_of(part.get("text")) for part in content)
    return ""
