"""Looks up the price of a well-known model in the `genai-prices` library."""

from typing import NamedTuple

from rsi_engine.config.rates import Rates, Tokens


class ListedPrice(NamedTuple):
    """Prices a well-known model by the library, which knows its tiers and its rates for caching."""

    provider: str
    model: str
    context_tokens: int | None

    def cost(self, tokens: Tokens) -> float:
        """Returns what a call with these tokens costs, in dollars."""
        import genai_prices

        usage = genai_prices.Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cached,
            cache_write_tokens=tokens.written,
        )
        found = genai_prices.calc_price(usage, self.model, provider_id=self.provider)
        return float(found.total_price)


Price = Rates | ListedPrice


def listed_price(provider: str, model: str) -> ListedPrice | None:
    """Looks a model up in the data that ships with the library. Nothing is downloaded."""
    import genai_prices  # It takes a second to load.

    usage = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    try:
        found = genai_prices.calc_price(usage, model, provider_id=provider)
    except LookupError:
        return None
    if not found.output_price:  # An entry with no price for text is not a free model.
        return None
    return ListedPrice(provider, model, found.model.context_window)
