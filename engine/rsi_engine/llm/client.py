"""Sends a request to a model's server over HTTP, and reads the streamed or plain response."""

import asyncio
import contextlib
import functools
import ipaddress
import json
import math
import re
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import urlsplit

import httpx
from httpx_sse import EventSource

from rsi_engine.llm.errors import Unavailable, Unreachable, classify, find_error
from rsi_engine.llm.formats import FORMATS
from rsi_engine.llm.messages import CallRefused, Reply, Request
from rsi_engine.llm.providers import ModelEndpoint, Price
from rsi_engine.util.errors import RunError

MAX_RESPONSE_BYTES = 64 << 20
_CONNECT_SECONDS = 10
_MODEL_LIST_SECONDS = 10
_STREAM_START = re.compile(rb"(\s*[\r\n])?(data|event|id|retry)?:")
# These are raised by reading a body that is not the JSON that was expected.
_BAD_SHAPE = (ValueError, TypeError, LookupError, AttributeError)
_ssl_context = functools.cache(httpx.create_ssl_context)


class HttpModel:
    """Calls one model. It never retries, and turns each failure into one of our exceptions."""

    def __init__(self, route: ModelEndpoint, timeout: float) -> None:
        self.route = route
        self.last_chunk_time = 0.0  # By the monotonic clock.
        self._timeout = timeout
        self._format = FORMATS[route.provider.api]
        self._idle_clients: list[httpx.AsyncClient] = []

    async def complete(self, request: Request) -> Reply:
        """Returns the model's reply, or raises `Unavailable`, `CallRefused` or `RunError`."""
        try:
            # Keep-alive comments would reset a read timeout for ever.
            async with asyncio.timeout(self._timeout):
                reply = await self._post(request)
        except TimeoutError:
            raise Unavailable(f"no whole reply within {self._timeout:g} s") from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise Unreachable(self._describe(error)) from None
        except httpx.HTTPError as error:
            raise Unavailable(self._describe(error)) from None
        except (*_BAD_SHAPE, RecursionError):
            raise Unreachable("its answer is not a chat reply") from None
        reply.text, reply.reasoning = self._sanitise(reply.text), self._sanitise(reply.reasoning)
        return reply

    async def listed_price(self) -> Price | None:
        """Looks up the model's price in `/models`, where OpenRouter gives dollars per token."""
        with contextlib.suppress(httpx.HTTPError, *_BAD_SHAPE), self._borrow_client() as client:
            response = await client.get("/models", timeout=_MODEL_LIST_SECONDS)
            listed = {entry["id"]: entry.get("pricing") for entry in response.json()["data"]}
            pricing = listed.get(self.route.model) or listed[self.route.model.partition(":")[0]]
            price = float(pricing["prompt"]) * 1e6, float(pricing["completion"]) * 1e6
            if all(0 <= part < math.inf for part in price):
                return price
        return None

    async def listed_names(self) -> list[str]:
        """Lists the server's models. Raises `RunError` if it is unreachable or refuses the key."""
        try:
            with self._borrow_client() as client:
                response = await client.get("/models", timeout=_MODEL_LIST_SECONDS)
        except httpx.HTTPError as error:
            cause = f"{self.route.provider.url}: {self._describe(error)}"
            raise RunError(f"Cannot reach {cause}. Is the server running?") from None
        if response.status_code not in (200, 404, 405, 501):
            status, body = response.status_code, _read_error(response.content)
            raise RunError(str(classify(self.route, status, body, response.headers)))
        with contextlib.suppress(ValueError, TypeError, LookupError):
            return [str(entry["id"]) for entry in response.json()["data"]]
        return []

    async def close(self) -> None:
        for client in self._idle_clients:
            await client.aclose()

    async def _post(self, request: Request) -> Reply:
        body = {"model": self.route.model, "stream": True} | self._format.body(self.route, request)
        if request.temperature is not None:
            body["temperature"] = request.temperature
        reply = Reply()
        with self._borrow_client() as client:
            async with client.stream("POST", self._format.path, json=body) as response:
                if response.status_code != 200:
                    error = _read_error(await response.aread())
                    raise classify(self.route, response.status_code, error, response.headers)
                async for chunk in _read_chunks(response):
                    self.last_chunk_time = time.monotonic()
                    if chunk is None:
                        reply.finished = True
                    elif error := find_error(chunk):
                        raise classify(self.route, 200, error, response.headers)
                    else:
                        self._format.read_chunk(reply, chunk)
        if not reply.finished:
            raise Unavailable("the reply broke off")
        return reply

    @contextlib.contextmanager
    def _borrow_client(self) -> Iterator[httpx.AsyncClient]:
        """Lends each open call its own client: a shared pool slows with the square of its size."""
        client = self._idle_clients.pop() if self._idle_clients else self._new_client()
        try:
            yield client
        finally:
            self._idle_clients.append(client)

    def _new_client(self) -> httpx.AsyncClient:
        url = self.route.provider.url
        return httpx.AsyncClient(
            base_url=url,
            headers=self._format.headers(self.route.key),
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            verify=_ssl_context(),
            trust_env=not _is_loopback(url),  # A proxy cannot reach a server on this machine.
        )

    def _describe(self, error: httpx.HTTPError) -> str:
        return self.route.redact(str(error)).rstrip(".") or type(error).__name__

    def _sanitise(self, text: str) -> str:
        """Hides the key, joins surrogate pairs split between chunks, and replaces lone halves."""
        whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return self.route.redact(whole)


async def _read_chunks(response: httpx.Response) -> AsyncIterator[Any]:
    """Yields each JSON chunk of a stream, with None for `[DONE]`, or else the one plain body."""
    body = bytearray()  # It stops growing once it is known to be a stream.

    async def receive() -> AsyncIterator[bytes]:
        size = 0
        async for data in response.aiter_bytes():
            if (size := size + len(data)) > MAX_RESPONSE_BYTES:
                raise CallRefused(f"the reply is over {MAX_RESPONSE_BYTES >> 20} MB")
            if not _STREAM_START.match(body):
                body.extend(data)
            yield data
        yield b"\n\n"  # The library drops a last event that no blank line follows.

    # The library insists on this content type, which not every server sends.
    stream = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=receive())
    unparsed = ""
    async for event in EventSource(stream).aiter_sse():
        # A chunk may span lines, and a server that omits blank lines puts many in one event.
        for line in event.data.split("\n"):
            if unparsed := f"{unparsed}\n{line}".strip():
                try:
                    chunk = None if unparsed == "[DONE]" else json.loads(unparsed)
                except ValueError:
                    continue
                unparsed = ""
                yield chunk
    if body.strip() and not _STREAM_START.match(body):
        whole = _parse_json(body)
        if not (find_error(whole) or whole.get("choices") or "content" in whole):
            raise ValueError("not a reply")
        yield whole
    elif unparsed:
        raise Unavailable("the reply broke off")


def _parse_json(body: bytes | bytearray) -> Any:
    return json.loads(body.decode("utf-8-sig", errors="replace"))


def _read_error(body: bytes) -> Any:
    """Returns the error in the body of a failed response: a JSON value, or text, but never HTML."""
    try:
        parsed = _parse_json(body)
        return find_error(parsed) or (parsed if "message" in parsed else parsed["detail"])
    except _BAD_SHAPE:
        return "" if body.lstrip().startswith(b"<") else body.decode(errors="replace")


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
