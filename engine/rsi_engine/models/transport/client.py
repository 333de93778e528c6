"""Sends a request to a model's server over HTTP, and reads the streamed or plain response."""

import asyncio
import contextlib
import functools
import ipaddress
import math
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

import httpx

from rsi_engine.config.rates import Rates
from rsi_engine.models.messages import ContentRefused, Reply, Request, Stream
from rsi_engine.models.transport.apis.base import ApiFormat, Json
from rsi_engine.models.transport.apis.registry import FORMATS
from rsi_engine.models.transport.errors import (
    CHAT_API,
    FieldRefused,
    Unavailable,
    Unreachable,
    classify,
    find_error,
)
from rsi_engine.models.transport.providers import ModelEndpoint
from rsi_engine.models.transport.responses import BAD_SHAPE, read_chunks, read_error
from rsi_engine.util.errors import RunError

MAX_REPLY_CHARACTERS = 2_000_000
_CONNECT_SECONDS = 10
_MODEL_LIST_SECONDS = 10
_MAX_MODEL_LIST_PAGES = 50
_USAGE_SECONDS = 5.0  # After its last word, a reply is given this long for its usage to arrive.
_CLOSE_SECONDS = 0.05  # An ended stream gets this long to close, so its connection is reused.
_MIN_BILLED_SECONDS = 1.0  # A server that hangs up sooner, and says nothing, has done no work.
_GATEWAY_TIMEOUTS = (504, 524)  # The model behind the gateway may have gone on writing.
_NO_SUCH_ENDPOINT = (404, 405, 501)
_TAIL_CHARACTERS = 1500
_ssl_context = functools.cache(httpx.create_ssl_context)


class HttpModel:
    """Calls one model. It never retries, and turns each failure into one of our exceptions."""

    def __init__(self, route: ModelEndpoint, timeout: float) -> None:
        self.route = route
        self._timeout = timeout
        self._format = FORMATS[route.provider.api]
        self._idle_clients: list[httpx.AsyncClient] = []
        self._replaced_fields: dict[str, str | None] = {}

    @property
    def marks_cache(self) -> bool:
        """Says whether its requests ask for their beginnings to be cached."""
        return self._format.marks_cache(self.route)

    async def complete(self, request: Request, stream: Stream | None = None) -> Reply:
        """Returns the model's reply, or raises `Unavailable`, `CallRefused` or `RunError`."""
        reply = Reply()
        stream = stream or Stream()
        try:
            await self._receive(request, reply, stream)
        except Unavailable:
            if not reply.finished:  # Whatever happens after its last word, a reply is whole.
                raise
        reply.text = self._sanitise("".join(stream.text))
        reply.reasoning = self._sanitise("".join(stream.reasoning))
        return reply

    def adapt(self, refusal: FieldRefused) -> bool:
        """Stops sending a field. Returns False if its replacement has been refused already."""
        if self._replaced_fields.get(refusal.replacement or "") == refusal.field:
            return False
        if refusal.field == CHAT_API:
            self._format = FORMATS["responses"]
        self._replaced_fields[refusal.field] = refusal.replacement
        if refusal.field == "stream":
            self._replaced_fields["stream_options"] = None
        return True

    def tail(self, stream: Stream) -> str:
        """Returns the end of what has arrived, without the key or the beginning of it."""
        key = self.route.key
        pieces = stream.text or stream.reasoning
        recent = "".join(pieces[-_TAIL_CHARACTERS:])
        text = self._sanitise(recent[-2 * _TAIL_CHARACTERS :])
        key_so_far = max((n for n in range(len(key)) if text.endswith(key[:n])), default=0)
        text = text[: len(text) - key_so_far]
        return text[-_TAIL_CHARACTERS + len(key) :]

    async def listed_price(self) -> Rates | None:
        """Looks up the model's price in `/models`, where OpenRouter gives dollars per token."""
        with contextlib.suppress(httpx.HTTPError, *BAD_SHAPE), self._borrow_client() as client:
            response = await client.get("/models", timeout=_MODEL_LIST_SECONDS)
            listed = {entry["id"]: entry.get("pricing") for entry in response.json()["data"]}
            without_variant = self.route.model.partition(":")[0]
            pricing = listed.get(self.route.model) or listed[without_variant]
            input_rate = float(pricing["prompt"]) * 1e6
            output_rate = float(pricing["completion"]) * 1e6
            if 0 <= input_rate < math.inf and 0 <= output_rate < math.inf:
                return Rates(input_rate, output_rate)
        return None

    async def listed_names(self) -> list[str]:
        """Lists the server's models. Raises `RunError` if it is unreachable or refuses the key."""
        if self.route.provider.id == "openrouter":  # Anyone may read its list.
            await self._get("/key")
        names: list[str] = []
        cursor: dict[str, str] = {}
        with contextlib.suppress(*BAD_SHAPE):
            for _ in range(_MAX_MODEL_LIST_PAGES):
                page = (await self._get("/models", **cursor)).json()
                names += [str(entry["id"]) for entry in page["data"]]
                if not page.get("has_more"):
                    break
                cursor = {"after_id": page["last_id"]}
        return names

    async def close(self) -> None:
        """Closes the connections to the server."""
        for client in self._idle_clients:
            await client.aclose()

    async def _get(self, path: str, **query: str) -> httpx.Response:
        try:
            with self._borrow_client() as client:
                response = await client.get(path, params=query, timeout=_MODEL_LIST_SECONDS)
        except httpx.HTTPError as error:
            cause = f"{self.route.provider.url}: {self._describe(error)}"
            raise RunError(f"Cannot reach {cause}. Is the server running?") from None
        status = response.status_code
        if status != 200 and status not in _NO_SUCH_ENDPOINT:
            body = await read_error(response)
            raise RunError(str(classify(self.route, status, body, response.headers)))
        return response

    def _body(self, request: Request) -> Json:
        """Writes a request's body, without the fields that the server has refused."""
        if request.effort == "none" and "disabled" in self._replaced_fields:
            effort = self._replaced_fields.get("between_tools", "between_tools")
            request = request._replace(effort=effort)
        wanted = {"model": self.route.model, "stream": True}
        wanted |= self._format.body(self.route, request)
        if request.temperature is not None:
            wanted["temperature"] = request.temperature
        body = {}
        for field, value in wanted.items():
            name = self._replaced_fields.get(field, field)
            if name:
                body[name] = value
        return body

    async def _receive(self, request: Request, reply: Reply, stream: Stream) -> None:
        """Fills in the reply and the stream, and turns each failure into one of our exceptions."""
        began = time.monotonic()
        has_responded = False
        api = self._format  # Another call may change it meanwhile.
        body = self._body(request)
        try:
            with self._borrow_client() as client:
                stream.may_be_billed = True
                # Keep-alive comments would reset a read timeout for ever.
                async with (
                    asyncio.timeout(self._timeout) as deadline,
                    client.stream("POST", api.path, json=body) as response,
                ):
                    has_responded = True
                    status = response.status_code
                    if status != 200:
                        stream.may_be_billed = (
                            _had_time_to_work(began) and status in _GATEWAY_TIMEOUTS
                        )
                        error = await read_error(response)
                        raise classify(self.route, status, error, response.headers)
                    await self._read(api, response, reply, stream, deadline)
        except TimeoutError:
            raise Unavailable(f"no whole reply within {self._timeout:g} s") from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            stream.may_be_billed = False
            raise Unreachable(self._describe(error)) from None
        except httpx.HTTPError as error:
            if not has_responded:
                stream.may_be_billed = _had_time_to_work(began)
            raise Unavailable(self._describe(error)) from None
        except BAD_SHAPE:
            stream.may_be_billed = stream.characters > 0
            raise Unreachable("its answer is not a chat reply") from None

    async def _read(
        self,
        api: ApiFormat,
        response: httpx.Response,
        reply: Reply,
        stream: Stream,
        deadline: asyncio.Timeout,
    ) -> None:
        """Adds each chunk of a successful response to the reply."""
        began = time.monotonic()
        async for chunk in read_chunks(response):
            has_begun = bool(stream.characters or reply.input_tokens)
            error = find_error(chunk)
            if error:
                if reply.finished:
                    return
                # A model that has sent nothing may still have been reasoning.
                stream.may_be_billed = has_begun or _had_time_to_work(began)
                raise classify(self.route, 200, error, response.headers)
            if chunk is None and not (reply.finished or has_begun):
                raise Unavailable("the server ended the reply before it began")
            if chunk is None or chunk.get("type") == "message_stop":
                reply.finished = True
                stream.has_ended = True
            else:
                api.read_chunk(reply, chunk)
                stream.has_begun = True
                _move_text(reply, stream)
            if reply.finished:
                _bring_forward(deadline, _CLOSE_SECONDS if stream.has_ended else _USAGE_SECONDS)
        if not reply.finished:
            raise Unavailable("the reply broke off")
        stream.has_ended = True

    @contextlib.contextmanager
    def _borrow_client(self) -> Iterator[httpx.AsyncClient]:
        """Lends each open call its own client: a shared pool slows with the square of its size."""
        client = self._idle_clients.pop() if self._idle_clients else self._new_client()
        try:
            yield client
        finally:
            self._idle_clients.append(client)

    def _new_client(self) -> httpx.AsyncClient:
        url, _, version = self.route.provider.url.partition("?api-version=")
        key = self.route.key
        headers = httpx.Headers(self._format.headers(key))
        headers.update(self.route.headers)
        params = {}
        if version:  # Azure has a version in its URL, and its own header for the key.
            params["api-version"] = version
            if key:
                headers["api-key"] = key
        try:
            return httpx.AsyncClient(
                base_url=url,
                params=params,
                headers=headers,
                timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
                verify=_ssl_context(),
                trust_env=not _is_loopback(url),  # A proxy cannot reach a server on this machine.
            )
        except (ValueError, OSError, httpx.InvalidURL) as error:
            # The error's own text may hold a proxy's password.
            raise RunError(
                f"Cannot set up a connection to {url} ({type(error).__name__}). Check the URL, "
                "SSL_CERT_FILE, and that any proxy variable starts with http, https or socks5."
            ) from None

    def _describe(self, error: httpx.HTTPError) -> str:
        return self.route.redact(str(error)).rstrip(".") or type(error).__name__

    def _sanitise(self, text: str) -> str:
        """Hides the key, joins surrogate pairs split between chunks, and replaces lone halves."""
        whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return self.route.redact(whole)


def _had_time_to_work(began: float) -> bool:
    return time.monotonic() - began > _MIN_BILLED_SECONDS


def _bring_forward(deadline: asyncio.Timeout, seconds: float) -> None:
    """Moves a deadline to so many seconds from now, unless it is sooner already."""
    soon = asyncio.get_running_loop().time() + seconds
    deadline.reschedule(min(soon, deadline.when() or soon))


def _move_text(reply: Reply, stream: Stream) -> None:
    """Keeps the text in pieces, since adding to one long string takes quadratic time."""
    if reply.text:
        stream.text.append(reply.text)
    if reply.reasoning:
        stream.reasoning.append(reply.reasoning)
    stream.characters += len(reply.text) + len(reply.reasoning)
    reply.text = ""
    reply.reasoning = ""
    if stream.characters > MAX_REPLY_CHARACTERS:
        raise ContentRefused(f"the reply is over {MAX_REPLY_CHARACTERS:,} characters long")


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
