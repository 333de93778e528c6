"""Reads and writes the standard streams of a worker that runs in a Docker container."""

import asyncio
import contextlib
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from typing import Any, Self

from rsi_sandbox.backends.base import MAX_LINE_BYTES, Connection

_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1


class ContainerConnection(Connection):
    """Splits Docker's multiplexed stream into stdout and stderr. Call `open` before using it."""

    def __init__(
        self, stream: Any, remove: Callable[[], None], config: dict[str, Any], protections: set[str]
    ) -> None:
        super().__init__(config, protections)
        self._stream = stream
        self._remove = remove
        self._writer: asyncio.StreamWriter | None = None
        self._stdout = bytearray()

    async def open(self) -> Self:
        raw = getattr(self._stream, "_sock", self._stream)
        is_direct = isinstance(raw, socket.socket) and not isinstance(raw, ssl.SSLSocket)
        sock = socket.fromfd(raw.fileno(), raw.family, raw.type) if is_direct else _bridge(raw)
        self._reader, self._writer = await asyncio.open_connection(sock=sock, limit=MAX_LINE_BYTES)
        return self

    def send(self, data: bytes) -> None:
        assert self._writer
        self._writer.write(data)

    async def readline(self) -> bytes:
        while (end := self._stdout.find(b"\n")) < 0:
            try:
                stream, size = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
                data = await self._reader.readexactly(size)
            except (asyncio.IncompleteReadError, OSError):
                return b""
            if stream == _STDOUT:
                self._stdout += data
            else:
                self.record_stderr(data)
        line = bytes(self._stdout[: end + 1])
        del self._stdout[: end + 1]
        return line

    async def close(self) -> None:
        if self._writer:
            self._writer.close()
        with contextlib.suppress(OSError):
            # The SDK keeps its HTTP response here, which raises if it is closed after the stream.
            response = getattr(self._stream, "_response", None)
            if response is not None:
                response.close()
            self._stream.close()
        await asyncio.to_thread(self._remove)


def _bridge(channel: Any) -> socket.socket:
    """Return an ordinary socket that forwards to a TLS or SSH channel, for asyncio to use."""
    ours, theirs = socket.socketpair()
    channel.settimeout(None)

    def forward(source: Any, sink: Any) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            theirs.shutdown(socket.SHUT_RDWR)

    for ends in ((channel, theirs), (theirs, channel)):
        threading.Thread(target=forward, args=ends, daemon=True).start()
    return ours
