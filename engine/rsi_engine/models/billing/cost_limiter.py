"""Works out what each model call costs, and keeps concurrent calls within `--dollars`.

Each call in flight holds back its worst case, so a lower `--max-tokens` lets more run near the
limit. A call that the server refuses costs nothing. One that breaks off counts at its worst case,
and a reply with no token counts is charged a token for each byte.
"""

import functools
import math

from rsi_engine.config.rates import Tokens
from rsi_engine.config.spec import FIRST_REPLY_TOKENS
from rsi_engine.files.parsing import editable_spans
from rsi_engine.models.billing.prices import Price
from rsi_engine.models.messages import Reply, Request
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState

_CHARACTERS_PER_TOKEN = 4
_SHARE_FOR_CODE = 0.6  # Code takes more tokens than prose, and a reply needs room to reason too.


def estimate_tokens(*texts: str) -> int:
    """Estimates from their length how many tokens the texts come to."""
    return math.ceil(sum(map(len, texts)) / _CHARACTERS_PER_TOKEN)


class CostLimiter:
    """Reserves each open call's highest possible cost, so at most one call crosses the limit."""

    def __init__(self, state: SearchState, prices: dict[str, Price | None]) -> None:
        self._state = state
        self._prices = prices
        self.reserved: list[float] = []

    def allows_call(self) -> bool:
        """Says whether money would be left even if every open call cost the most that it can."""
        limit = self._state.budget.dollars
        committed = self._state.usage.total.dollars + sum(self.reserved)
        return limit is None or round(committed / limit, 9) < 1

    def max_cost(self, model: str, request: Request) -> float:
        """Returns an upper bound on a request's cost, which is infinite if no price is known."""
        # No tokeniser makes more tokens than there are bytes.
        max_input = len(request.system.encode()) + len(request.prompt.encode())
        price = self._prices[model]
        bounds = []
        if price:
            written = max_input if request.cache_points else 0
            bounds.append(price.cost(Tokens(max_input, request.max_tokens, written=written)))
        if request.job:  # Nothing limits how many calls an agent makes, unless they are free.
            usage = self._state.usage.by_model.get(model)
            is_seen_to_be_free = usage and usage.calls and not usage.dollars
            return 0.0 if price and is_seen_to_be_free else math.inf
        from_bills = self._bound_from_bills(model, max_input, request.max_tokens)
        if from_bills is not None:
            bounds.append(from_bills)
        return max(bounds, default=math.inf)

    def _bound_from_bills(self, model: str, max_input: int, max_output: int) -> float | None:
        """Bounds a call's cost by the bill so far, if the price is unknown or proves too low."""
        usage = self._state.usage.by_model.get(model)
        if not (usage and usage.input_tokens and usage.output_tokens) or usage.unpriced_calls:
            return None
        billed = usage.dollars - usage.lost_dollars
        price = self._prices[model]
        if price and billed <= price.cost(Tokens(usage.input_tokens, usage.output_tokens)) * 1.001:
            return None
        # At worst, the bill so far was all for input tokens, or all for output tokens.
        return billed * max(max_input / usage.input_tokens, max_output / usage.output_tokens)

    def cost(self, model: str, reply: Reply) -> float | None:
        """Returns the cost that the provider reported, or else the cost at the model's price."""
        price = self._prices[model]
        if reply.dollars is not None or price is None:
            return reply.dollars
        tokens = Tokens(
            reply.input_tokens, reply.output_tokens, reply.cached_tokens, reply.cache_write_tokens
        )
        return price.cost(tokens.clipped())

    def uncounted_cost(self, model: str, request: Request, reply: Reply) -> float | None:
        """Bounds the cost of a reply that came with no token counts, by the bytes of its text."""
        price = self._prices[model]
        if price is None:
            return None
        sent = (request.system + request.prompt).encode()
        received = (reply.text + reply.reasoning).encode()
        return price.cost(Tokens(len(sent), len(received)))


def rewrite_tokens(state: SearchState) -> int:
    """Estimates the length of a reply that gives all of the starting program's editable text."""
    if state.task.repository:
        return 0
    return _editable_tokens(str(state.candidates[START].code))


def rewrite_fits(state: SearchState) -> bool:
    """Says whether `--max-tokens` leaves a model room to write the whole program again."""
    return rewrite_tokens(state) <= _SHARE_FOR_CODE * (
        state.spec.models.max_tokens or FIRST_REPLY_TOKENS
    )


@functools.lru_cache(maxsize=4)
def _editable_tokens(code: str) -> int:
    return estimate_tokens(*(code[start:end] for start, end in editable_spans(code)))
