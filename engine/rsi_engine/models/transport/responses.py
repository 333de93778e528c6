"""Reads the body of a model server's response: a stream of events, one JSON value, or an error."""

import contextlib
import json
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx
from httpx_sse import EventSource

from rsi_engine.models.messages import ContentRefused
from rsi_engine.models.transport.errors import Unavailable, find_error

MAX_RESPONSE_BYTES = 64 << 20
_MAX_ERROR_BYTES = 1 << 20
_MAX_LINES_PER_CHUNK = 200
_STREAM_START = re.compile(rb"(\s*[\r\n])?(data|event|id|retry)?:")
BAD_SHAPE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""These are raised by reading a body that is not the JSON that was expected."""


async def read_chunks(response: httpx.Response) -> AsyncIterator[Any]:
    """Yields each JSON chunk of a stream, with None for `[DONE]`, or else the one plain body."""
    body = bytearray()
    unparsed: list[str] = []
    # The library insists on this content type, which not every server sends.
    headers = {"content-type": "text/event-stream"}
    stream = httpx.Response(200, headers=headers, content=_whole_lines(response, body))
    async for event in EventSource(stream).aiter_sse():
        for chunk in _parse_chunks(event.data, unparsed):
            yield chunk
    if body.strip() and not _STREAM_START.match(body):
        whole = _parse_json(body)
        if not (find_error(whole) or whole.get("choices") or whole.keys() & {"content", "output"}):
            raise ValueError("not a reply")
        yield whole
    elif unparsed:
        raise Unavailable("the reply broke off")


async def _whole_lines(response: httpx.Response, body: bytearray) -> AsyncIterator[bytes]:
    """Yields a response in whole lines, and adds it to `body` until it is known to be a stream.

    The library would scan an unfinished line again with each new piece of it.
    """
    size = 0
    unfinished = bytearray()
    async for data in response.aiter_bytes():
        size += len(data)
        if size > MAX_RESPONSE_BYTES:
            raise ContentRefused(f"the reply is over {MAX_RESPONSE_BYTES >> 20} MB")
        if not _STREAM_START.match(body):
            body.extend(data)
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if end:
            yield bytes(unfinished) + data[:end]
            unfinished.clear()
        unfinished += data[end:]
    yield bytes(unfinished) + b"\n\n"  # The library drops a last event that no blank line follows.


def _parse_chunks(data: str, unparsed: list[str]) -> Iterator[Any]:
    """Yields the chunks that an event completes, and leaves an unfinished one in `unparsed`.

    A chunk may span lines, and a server that omits blank lines puts many in one event.
    """
    for line in data.split("\n"):
        line = line.strip()
        is_keep_alive = not unparsed and not line.startswith(("{", "["))
        if not line or is_keep_alive:
            continue
        unparsed.append(line)
        try:
            chunk = None if unparsed == ["[DONE]"] else json.loads("\n".join(unparsed))
        except ValueError:
            if len(unparsed) > _MAX_LINES_PER_CHUNK:
                raise Unavailable("the reply is garbled") from None
            continue
        unparsed.clear()
        yield chunk


async def read_error(response: httpx.Response) -> Any:
    """Returns the error in the body of a failed response: a JSON value, or text, but never HTML."""
    body = bytearray()
    async for data in response.aiter_bytes():
        body += data
        if len(body) > _MAX_ERROR_BYTES:
            break
    with contextlib.suppress(*BAD_SHAPE):
        parsed = _parse_json(body)
        error = find_error(parsed)
        if error:
            return error
        return parsed if "message" in parsed else parsed["detail"]
    if body.lstrip().startswith(b"<"):
        return ""
    return body.decode(errors="replace")


def _parse_json(body: bytearray) -> Any:
    return json.loads(body.decode("utf-8-sig", errors="replace"))
