"""Finds the URL, API key and price for each `--model`. A key goes only to its own provider."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from rsi_engine.config.rates import Rates
from rsi_engine.config.spec import AGENT, Api, Budget, Models
from rsi_engine.models.billing.prices import Price, listed_price
from rsi_engine.util.errors import UsageError, suggest

_CUSTOM_KEY_VARIABLE = "RSI_API_KEY"
_MIN_SECRET_HEADER = 16
_HEADER = re.compile(r"([\w-]+)\s*:\s*([ -~]+)", re.ASCII)


class Provider(NamedTuple):
    """Describes a service that hosts models. `key_variable` names an environment variable."""

    url: str
    key_variable: str = ""
    api: Api = "openai"
    max_tokens_field: str = "max_tokens"
    price: Price | None = None
    may_report_cost: bool = False
    id: str = ""  # The price library knows it by this name.


PROVIDERS = {
    "openrouter": Provider(
        "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", may_report_cost=True, id="openrouter"
    ),
    "openai": Provider(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        max_tokens_field="max_completion_tokens",
        id="openai",
    ),
    "anthropic": Provider(
        "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "anthropic", id="anthropic"
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", id="google"
    ),
    "ollama": Provider("http://localhost:11434/v1", price=Rates(0.0, 0.0)),
}


@dataclass(frozen=True)
class ModelEndpoint:
    """Says how to call one model. The user typed `name`, and the server knows it as `model`."""

    name: str
    model: str
    provider: Provider
    price: Price | None
    key: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)

    def redact(self, text: str) -> str:
        """Returns the text with the API key hidden."""
        for secret in (self.key, *self.headers.values()):
            if len(secret) > 5 and (secret == self.key or len(secret) >= _MIN_SECRET_HEADER):
                text = text.replace(secret, "[key]")  # A shorter one may be a word of a program.
        return text


def routes_for(models: Models) -> dict[str, ModelEndpoint]:
    """Returns each model's endpoint by its name, or raises `UsageError` if one cannot be called."""
    return {name: _route(name, models, given_price(models, name)) for name in models.names}


def given_price(models: Models, name: str) -> Rates | None:
    """Returns the price that the user gave for a model with `--price`, if any."""
    rates = models.price_of(name)
    return Rates(*rates) if rates else None


def _route(name: str, models: Models, price: Price | None) -> ModelEndpoint:
    if models.base_url:
        provider = Provider(models.base_url, _CUSTOM_KEY_VARIABLE, models.api, may_report_cost=True)
        key = _read_key(_CUSTOM_KEY_VARIABLE)
        return ModelEndpoint(name, name, provider, price, key, _read_headers("RSI"))
    prefix, _, model = name.partition("/")
    if prefix not in PROVIDERS or not model:
        advice = suggest(prefix, PROVIDERS) if model else "Write it as openai/NAME, for example."
        cause = f"--model {name} names no provider."
        raise UsageError(f"{cause} {advice} For your own server, add --base-url.")
    provider = PROVIDERS[prefix]
    key = _read_key(provider.key_variable)
    if provider.key_variable and not key:
        raise UsageError(f"--model {name} needs a key. Set {provider.key_variable}.")
    price = price or provider.price
    if price is None and not provider.may_report_cost:  # A provider's own figure is more exact.
        price = listed_price(provider.id, model)
    if prefix == "openai" and models.api == "responses":
        provider = provider._replace(api="responses")
    return ModelEndpoint(name, model, provider, price, key, _read_headers(prefix.upper()))


def _read_headers(provider: str) -> dict[str, str]:
    """Reads a provider's extra headers. They may hold keys, so they are no part of a run."""
    variable = f"{provider}_CUSTOM_HEADERS"
    headers = {}
    workspace = _read_key("ANTHROPIC_WORKSPACE_ID") if provider == "ANTHROPIC" else ""
    if workspace:
        headers["anthropic-workspace-id"] = workspace
    for line in filter(None, map(str.strip, os.environ.get(variable, "").splitlines())):
        header = _HEADER.fullmatch(line)
        if header is None:
            raise UsageError(f"{variable} must hold a header on each line, as Name: value.")
        headers[header[1].lower()] = header[2]
    return headers


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds a line break or an odd character. Set it again.")
    return key


def unknown_price(names: Collection[str]) -> UsageError:
    """Returns the error for a run that cannot keep `--dollars`, as these models have no price."""
    message = (
        f"The price of {', '.join(names)} is unknown, so --dollars cannot be kept. "
        "Run or resume with --price IN,OUT, in dollars per million tokens."
    )
    if AGENT in names:
        message = (
            "The agent does not print its cost, so --dollars cannot be kept. Limit the run with "
            "--proposals or --minutes. If you do not pay the agent by the call, give --price 0,0."
        )
    error = UsageError(message)
    error.is_final = True
    return error


def check_dollars(models: Models, budget: Budget, *, is_called: bool = True) -> None:
    """Refuses `--dollars` if a price is unknown, or if it is the only limit on a free run."""
    routes = routes_for(models).values()
    if budget.dollars is None:
        return
    unpriced = [
        route.name for route in routes if route.price is None and not route.provider.may_report_cost
    ]
    if unpriced:
        raise unknown_price(unpriced)
    prices = [route.price for route in routes]
    if models.agent:
        prices.append(given_price(models, AGENT))
    is_free = not is_called or all(map(_is_zero, prices))
    is_only_limit = budget == Budget(dollars=budget.dollars)
    if is_only_limit and is_free:
        cause = "Nothing is spent here, so --dollars would never end it."
        raise UsageError(f"{cause} Add another budget.")


def _is_zero(price: Price | None) -> bool:
    return isinstance(price, Rates) and price.input == 0 and price.output == 0
