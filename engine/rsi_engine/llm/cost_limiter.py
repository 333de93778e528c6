"""Prices replies, and keeps calls in flight from overrunning `--dollars`."""

import math

from rsi_engine.core.search_state import SearchState
from rsi_engine.llm.messages import Reply, Request
from rsi_engine.llm.providers import Price

_CHARACTERS_A_TOKEN = 4


def estimate_tokens(*texts: str) -> int:
    return math.ceil(sum(map(len, texts)) / _CHARACTERS_A_TOKEN)


class CostLimiter:
    """Each call in flight holds its worst case, so only the last call let in can cross the line."""

    def __init__(self, state: SearchState, prices: dict[str, Price | None]) -> None:
        self._state, self._prices = state, prices
        self.held: list[float] = []

    def admits_a_call(self) -> bool:
        limit = self._state.budget.dollars
        return (
            limit is None
            or round((self._state.usage.total.dollars + sum(self.held)) / limit, 9) < 1
        )

    def worst_case(self, model: str, request: Request) -> float:
        # No tokeniser makes more tokens than there are bytes.
        most_in = len(request.system.encode()) + len(request.prompt.encode())
        usage = self._state.usage.by_model.get(model)
        worst = []
        if price := self._prices[model]:
            worst.append(_cost(price, most_in, request.max_tokens))
        if usage and usage.input_tokens and usage.output_tokens and not usage.unpriced_calls:
            # Neither rate can be above what it would be had it made up the whole bill so far.
            share = max(most_in / usage.input_tokens, request.max_tokens / usage.output_tokens)
            worst.append(usage.dollars * share)
        return max(worst, default=math.inf)

    def cost(self, model: str, reply: Reply) -> float | None:
        """The provider's own figure, where it gives one."""
        price = self._prices[model]
        if reply.dollars is not None or price is None:
            return reply.dollars
        return _cost(price, reply.input_tokens, reply.output_tokens)


def _cost(price: Price, input_tokens: int, output_tokens: int) -> float:
    return (price[0] * input_tokens + price[1] * output_tokens) / 1e6
