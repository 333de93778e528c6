"""One call to one model over HTTP. This module is the only user of httpx."""

import asyncio
import contextlib
import functools
import ipaddress
import json
import math
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import urlsplit

import httpx

from rsi_engine.llm.errors import Unavailable, Unreachable, classify, error_in
from rsi_engine.llm.formats import DIALECTS
from rsi_engine.llm.messages import CallRefused, Reply, Request
from rsi_engine.llm.providers import Price, Route
from rsi_engine.util.errors import RunError

MAX_RESPONSE_BYTES = 64 << 20
_CONNECT_SECONDS = 10
_PRICE_LIST_SECONDS = 10
_STREAM_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")


class HttpModel:
    def __init__(self, route: Route, timeout: float) -> None:
        self.route = route
        self.last_heard = 0.0
        """When the server last sent any part of a reply, by the monotonic clock."""
        self._timeout = timeout
        self._dialect = DIALECTS[route.provider.api]
        self._idle: list[httpx.AsyncClient] = []

    async def complete(self, request: Request) -> Reply:
        """Raises `Unavailable`, `CallRefused` or `RunError`."""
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
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise Unreachable("its answer is not a chat reply") from None
        reply.text, reply.reasoning = self._storable(reply.text), self._storable(reply.reasoning)
        return reply

    async def listed_price(self) -> Price | None:
        """From OpenRouter's form of `/models`, which gives dollars per token as strings."""
        ignored = (httpx.HTTPError, ValueError, TypeError, LookupError, AttributeError)
        with contextlib.suppress(*ignored), self._borrow() as client:
            answer = await client.get("/models", timeout=_PRICE_LIST_SECONDS)
            listed = {entry["id"]: entry.get("pricing") for entry in answer.json()["data"]}
            pricing = listed.get(self.route.model) or listed[self.route.model.partition(":")[0]]
            price = float(pricing["prompt"]) * 1e6, float(pricing["completion"]) * 1e6
            if all(0 <= part < math.inf for part in price):
                return price
        return None

    async def listed_names(self) -> list[str]:
        """Raises `RunError` if the server cannot be reached or refuses the key."""
        try:
            with self._borrow() as client:
                answer = await client.get("/models", timeout=_PRICE_LIST_SECONDS)
        except httpx.HTTPError as error:
            cause = f"{self.route.provider.url}: {self._describe(error)}"
            raise RunError(f"Cannot reach {cause}. Is the server running?") from None
        if answer.status_code not in (200, 404, 405, 501):
            error_body = _error_of(answer.content)
            raise RunError(
                str(classify(self.route, answer.status_code, error_body, answer.headers))
            )
        with contextlib.suppress(ValueError, TypeError, LookupError):
            return [str(entry["id"]) for entry in answer.json()["data"]]
        return []

    async def close(self) -> None:
        for client in self._idle:
            await client.aclose()

    async def _post(self, request: Request) -> Reply:
        body = {"model": self.route.model, "stream": True} | self._dialect.body(self.route, request)
        if request.temperature is not None:
            body["temperature"] = request.temperature
        reply = Reply()
        with self._borrow() as client:
            async with client.stream("POST", self._dialect.path, json=body) as response:
                if response.status_code != 200:
                    error = _error_of(await response.aread())
                    raise classify(self.route, response.status_code, error, response.headers)
                async for piece in _pieces(response):
                    self.last_heard = time.monotonic()
                    if piece is None:
                        reply.finished = True
                    elif error := error_in(piece):
                        raise classify(self.route, 200, error, response.headers)
                    else:
                        self._dialect.absorb(reply, piece)
        if not reply.finished:
            raise Unavailable("the reply broke off")
        return reply

    @contextlib.contextmanager
    def _borrow(self) -> Iterator[httpx.AsyncClient]:
        """A client for each call in flight: one shared pool slows with the square of its size."""
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            yield client
        finally:
            self._idle.append(client)

    def _new_client(self) -> httpx.AsyncClient:
        url = self.route.provider.url
        return httpx.AsyncClient(
            base_url=url,
            headers=self._dialect.headers(self.route.key),
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            verify=_certificates(),
            trust_env=not _is_loopback(url),  # A proxy's loopback is not ours.
        )

    def _describe(self, error: httpx.HTTPError) -> str:
        return self.route.redact(str(error)).rstrip(".") or type(error).__name__

    def _storable(self, text: str) -> str:
        """Joins surrogate pairs that were split between chunks, and replaces lone ones."""
        whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return self.route.redact(whole)


async def _pieces(response: httpx.Response) -> AsyncIterator[Any]:
    """Each chunk of a stream, with None for its end mark; or the one body of a plain response."""
    data: list[bytes] = []
    is_stream: bool | None = None
    async for line in _lines(response):
        if is_stream is None and line.strip():
            is_stream = line.startswith(_STREAM_FIELDS)
        if not is_stream:
            data += [line] if line.strip() else []
        elif line.startswith(b"data:"):
            data.append(line[5:].strip())
            if data == [b"[DONE]"]:
                yield None
            elif any(data):
                try:
                    piece = _parse(data)
                except ValueError:  # The rest of this event is on the next line.
                    continue
                yield piece
            data = []
    if data and is_stream:
        raise Unavailable("the reply broke off")
    if data:
        whole = _parse(data)
        if not (error_in(whole) or whole.get("choices") or "content" in whole):
            raise ValueError("not a reply")
        yield whole


async def _lines(response: httpx.Response) -> AsyncIterator[bytes]:
    """Split as bytes: `aiter_lines` also splits at U+2028, which JSON strings may hold."""
    unfinished, size = b"", 0
    async for chunk in response.aiter_bytes():
        if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
            raise CallRefused(f"the reply is over {MAX_RESPONSE_BYTES >> 20} MB")
        *lines, unfinished = (unfinished + chunk).replace(b"\r", b"\n").split(b"\n")
        for line in lines:
            yield line
    yield unfinished


def _parse(lines: list[bytes]) -> Any:
    return json.loads(b"\n".join(lines).decode("utf-8-sig", errors="replace"))


def _error_of(body: bytes) -> Any:
    try:
        parsed = _parse([body])
        return error_in(parsed) or (parsed if "message" in parsed else parsed["detail"])
    except (ValueError, TypeError, LookupError, AttributeError):
        return "" if body.lstrip().startswith(b"<") else body.decode(errors="replace")


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
