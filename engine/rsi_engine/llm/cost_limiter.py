"""Works out what each model call costs, and keeps concurrent calls within `--dollars`."""

import math

from rsi_engine.core.search_state import SearchState
from rsi_engine.llm.messages import Reply, Request
from rsi_engine.llm.providers import Price

_CHARACTERS_PER_TOKEN = 4


def estimate_tokens(*texts: str) -> int:
    return math.ceil(sum(map(len, texts)) / _CHARACTERS_PER_TOKEN)


class CostLimiter:
    """Reserves each open call's highest possible cost, so at most one call crosses the limit."""

    def __init__(self, state: SearchState, prices: dict[str, Price | None]) -> None:
        self._state, self._prices = state, prices
        self.reserved: list[float] = []

    def allows_call(self) -> bool:
        limit = self._state.budget.dollars
        committed = self._state.usage.total.dollars + sum(self.reserved)
        return limit is None or round(committed / limit, 9) < 1

    def max_cost(self, model: str, request: Request) -> float:
        """Returns an upper bound on a request's cost, which is infinite if no price is known."""
        # No tokeniser makes more tokens than there are bytes.
        max_input = len(request.system.encode()) + len(request.prompt.encode())
        usage = self._state.usage.by_model.get(model)
        price = self._prices[model]
        bounds = [_cost(price, max_input, request.max_tokens)] if price else []
        if usage and usage.input_tokens and usage.output_tokens and not usage.unpriced_calls:
            # At worst, the bill so far was all for input tokens, or all for output tokens.
            share = max(max_input / usage.input_tokens, request.max_tokens / usage.output_tokens)
            bounds.append(usage.dollars * share)
        return max(bounds, default=math.inf)

    def cost(self, model: str, reply: Reply) -> float | None:
        """Returns the cost that the provider reported, or else the cost at the model's price."""
        price = self._prices[model]
        if reply.dollars is not None or price is None:
            return reply.dollars
        return _cost(price, reply.input_tokens, reply.output_tokens)


def _cost(price: Price, input_tokens: int, output_tokens: int) -> float:
    return (price[0] * input_tokens + price[1] * output_tokens) / 1e6
