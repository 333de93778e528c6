"""Holds a call back while starting it would waste money, or crowd a server."""

import contextlib
import math
import time
from collections.abc import Iterator

from rsi_engine.models.billing.cost_limiter import estimate_tokens
from rsi_engine.models.messages import Request, Stream

_FEWEST_CACHED_TOKENS = 512
_CACHE_SECONDS = 280  # Anthropic keeps a prompt for five minutes after its last use.


class Turns:
    """Follows the open calls of one model."""

    def __init__(self) -> None:
        self.most_at_once: float = math.inf
        self._streams: dict[int, tuple[Stream, int | None]] = {}
        self._last_used: dict[int, float] = {}  # When each beginning of a prompt was last cached.

    def must_wait(self, request: Request, *, is_cached: bool) -> bool:
        """Says whether the server is full, or another call is still writing this one's cache.

        A cache can be read only once the reply that wrote it has begun. Until then, each call
        would pay to write the same again.
        """
        if len(self._streams) >= self.most_at_once:
            return True
        prefix = _prefix(request) if is_cached else None
        if (
            prefix is None
            or time.monotonic() - self._last_used.get(prefix, -math.inf) < _CACHE_SECONDS
        ):
            return False
        writers = [stream for stream, each in self._streams.values() if each == prefix]
        return bool(writers) and not any(stream.has_begun for stream in writers)

    @contextlib.contextmanager
    def taking(self, request: Request, stream: Stream) -> Iterator[None]:
        """Counts a call as open while the block runs."""
        prefix = _prefix(request)
        began = time.monotonic()
        self._streams[id(stream)] = stream, prefix
        for other, _ in self._streams.values():
            other.most_at_once = max(other.most_at_once, len(self._streams))
        try:
            yield
        finally:
            del self._streams[id(stream)]
            if prefix is not None and stream.has_begun:
                self._last_used[prefix] = began


def _prefix(request: Request) -> int | None:
    """Identifies the beginning that a request asks to have cached, if it is long enough to be."""
    text = request.system + request.prompt[: max(request.cache_points, default=0)]
    is_cached = request.cache_points and estimate_tokens(text) >= _FEWEST_CACHED_TOKENS
    return hash(text) if is_cached else None
