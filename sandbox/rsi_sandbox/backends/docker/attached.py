"""A container's attached streams, as a `Connection`."""

import asyncio
import contextlib
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from typing import Any, Self

from rsi_sandbox.backends import LINE_LIMIT, last_line

_FRAME = struct.Struct(">BxxxI")
_STDOUT = 1


class Attached:
    def __init__(
        self,
        stream: Any,
        remove: Callable[[], None],
        settings: dict[str, Any],
        protections: set[str],
    ) -> None:
        self.settings, self.protections = settings, protections
        self._stream, self._remove = stream, remove
        self._writer: asyncio.StreamWriter | None = None
        self._stdout = bytearray()
        self._errors = b""

    async def open(self) -> Self:
        raw = getattr(self._stream, "_sock", self._stream)
        is_plain = isinstance(raw, socket.socket) and not isinstance(raw, ssl.SSLSocket)
        plain = socket.fromfd(raw.fileno(), raw.family, raw.type) if is_plain else _bridge(raw)
        self._reader, self._writer = await asyncio.open_connection(sock=plain, limit=LINE_LIMIT)
        return self

    def send(self, data: bytes) -> None:
        assert self._writer
        self._writer.write(data)

    async def readline(self) -> bytes:
        while (end := self._stdout.find(b"\n")) < 0:
            try:
                stream, size = _FRAME.unpack(await self._reader.readexactly(_FRAME.size))
                data = await self._reader.readexactly(size)
            except (asyncio.IncompleteReadError, OSError):
                return b""
            if stream == _STDOUT:
                self._stdout += data
            else:
                self._errors = (self._errors + data)[-2000:]
        line = bytes(self._stdout[: end + 1])
        del self._stdout[: end + 1]
        return line

    def last_words(self) -> str:
        return last_line(self._errors)

    async def close(self) -> None:
        if self._writer:
            self._writer.close()
        with contextlib.suppress(OSError):
            # The SDK hangs its HTTP response here. Closed later, it complains of the closed stream.
            if (response := getattr(self._stream, "_response", None)) is not None:
                response.close()
            self._stream.close()
        await asyncio.to_thread(self._remove)


def _bridge(channel: Any) -> socket.socket:
    """A plain socket in front of a TLS or SSH channel, which asyncio cannot take over."""
    ours, theirs = socket.socketpair()
    channel.settimeout(None)

    def pump(source: Any, sink: Any) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            theirs.shutdown(socket.SHUT_RDWR)

    for ends in ((channel, theirs), (theirs, channel)):
        threading.Thread(target=pump, args=ends, daemon=True).start()
    return ours
