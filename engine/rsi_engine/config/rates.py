"""Prices a call's tokens at so many dollars for each million."""

from typing import NamedTuple

_CACHE_WRITE_FACTOR = 1.25  # Anthropic and OpenAI both charge this much for writing to the cache.


class Tokens(NamedTuple):
    """Counts a call's tokens. `cached` and `written` to the cache are parts of `input`."""

    input: int
    output: int
    cached: int = 0
    written: int = 0

    def clipped(self) -> "Tokens":
        """Limits the parts to the whole, since a server's counts may not add up."""
        cached = min(self.cached, self.input)
        return self._replace(cached=cached, written=min(self.written, self.input - cached))


class Rates(NamedTuple):
    """Holds dollars per million tokens. Without `cached`, cached input costs the `input` rate."""

    input: float
    output: float
    cached: float | None = None

    def cost(self, tokens: Tokens) -> float:
        """Returns what these tokens cost, in dollars."""
        cached_rate = self.input if self.cached is None else self.cached
        write_surcharge = (_CACHE_WRITE_FACTOR - 1) * tokens.written
        input_cost = self.input * (tokens.input - tokens.cached + write_surcharge)
        cached_cost = cached_rate * tokens.cached
        output_cost = self.output * tokens.output
        return (input_cost + cached_cost + output_cost) / 1e6
