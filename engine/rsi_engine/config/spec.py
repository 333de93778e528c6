"""Defines a run's settings. They are stored in its first event, and never hold an API key.

Stored runs depend on the field names: a renamed field would silently take its default.
"""

import itertools
import json
import math
import random
import re
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from rsi_engine.config.options import About
from rsi_engine.config.seeds import parse_seeds
from rsi_sandbox.backends.registry import BACKENDS

_FRESH_SEEDS = range(1_000_000, 2**31)

Count = Annotated[int, Meta(ge=1, le=10**12)]
Size = Annotated[int, Meta(ge=0, le=10**6)]
SmallCount = Annotated[int, Meta(ge=1, le=1024)]
Amount = Annotated[float, Meta(gt=0, le=10**9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(gt=0, le=10**9)]
Seeds = tuple[int, ...]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Api = Literal["openai", "responses", "anthropic"]
AGENT = "agent"  # A coding agent goes by this name wherever a model's is shown.
FIRST_REPLY_TOKENS = 16_000  # Without `--max-tokens`, a reply may have at least so many.
SANDBOXES = ("auto", *BACKENDS)


def parse_amount(text: str, what: str) -> float:
    """Reads a finite number of at least 0. `what` names it in the error."""
    try:
        if 0 <= (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise ValueError(f"{what} must be a number of at least 0, not {text.strip()!r}")


def _parse_env_args(pairs: list[str]) -> dict[str, Any]:
    arguments = {}
    for pair in pairs:
        key, equals, text = (piece.strip() for piece in pair.partition("="))
        if not equals or not key.isidentifier():
            raise ValueError(f"{pair!r} is not KEY=VALUE")
        spelt = {"true": "true", "false": "false", "none": "null"}.get(text.lower(), text)
        try:
            arguments[key] = json.loads(spelt, parse_constant=str)
        except ValueError:
            arguments[key] = text
    return arguments


def _parse_prices(texts: list[str]) -> list[list[float]]:
    prices = [[parse_amount(part, "a price") for part in text.split(",")] for text in texts]
    if any(len(price) not in (2, 3) for price in prices):
        raise ValueError("give two prices, for input and output, such as 0.15,0.60, or three")
    return prices


def _parse_url(text: str) -> str:
    url = urlsplit(text.strip())
    if url.username or url.password or not re.fullmatch(r"(api-version=[\w.-]+)?", url.query):
        cause = "the URL is stored, so it may hold no key, and no query but api-version"
        raise ValueError(f"{cause}; set RSI_API_KEY")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError(f"{text!r} is not a URL such as http://localhost:8080/v1")
    if not url.geturl().isprintable():
        raise ValueError(f"{text!r} holds a character that no URL has")
    path = re.sub(r"/(chat/completions|messages|responses)$", "", url.path.rstrip("/"))
    return url._replace(path=path, fragment="").geturl()


def _parse_address(text: str) -> str:
    address = text.strip() if "://" in text else f"tcp://{text.strip()}"
    url = urlsplit(address)
    if url.username or url.password or not url.hostname or not url.port:
        raise ValueError("give a scheduler's host and port, such as tcp://10.0.0.5:8786")
    return address


class Budget(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds a run's limits. The first one that is reached ends the run."""

    proposals: Annotated[Count | None, About("Programs to propose.", "N")] = None
    episodes: Annotated[Count | None, About("Episodes to play, held-out ones aside.", "N")] = None
    minutes: Annotated[Amount | None, About("Minutes to run.", "M")] = None
    dollars: Annotated[Amount | None, About("Dollars to spend on models.", "D")] = None
    target: Annotated[float | None, About("Stop at this score, once confirmed.", "SCORE")] = None


class Evaluation(Struct, frozen=True, kw_only=True):
    """Says how candidates are scored. Planning fills in each None from the task or a default."""

    seeds: Annotated[
        Seeds | None,
        About("Seeds that every score uses. Default: the task's, or 0-31.", "SEEDS", parse_seeds),
    ] = None
    heldout_seeds: Annotated[
        Seeds | None,
        About("Seeds that only check the winner. Default: 1000-1099.", "SEEDS", parse_seeds),
    ] = None
    timeout: Annotated[
        Seconds | None,
        About("Time for one seed's calls (default: 60), or for a repository's command.", "SECONDS"),
    ] = None
    call_timeout: Annotated[
        Seconds | None, About("Time for one call. Default: 5 for a policy.", "SECONDS")
    ] = None
    memory: Annotated[
        Annotated[int, Meta(ge=32, le=2**22)] | None,
        About("Memory for one candidate. Default: 1024; more for others' code.", "MB"),
    ] = None
    max_steps: Annotated[Count | None, About("End episodes after this many steps.", "N")] = None
    env_args: Annotated[
        dict[str, Any],
        About("An argument of the environment.", "KEY=VALUE", _parse_env_args, True, "env-arg"),
    ] = {}
    metric: Annotated[
        str | None,
        About("Score by this number, from --command or another tool's evaluator.", "NAME"),
    ] = None
    sandbox: Annotated[
        str, About("Where candidates run; auto prefers Docker.", choices=SANDBOXES)
    ] = "auto"
    image: Annotated[str | None, About("Use this Docker image as it is.", "NAME")] = None
    base_image: Annotated[
        str | None, About("Build the image with scientific libraries, on this base.", "NAME")
    ] = None
    cluster: Annotated[
        str | None, About("Score on the workers of this Dask scheduler.", "ADDRESS", _parse_address)
    ] = None
    in_process: Annotated[
        bool, About("Score in the candidate's process: faster, but scores can be faked.")
    ] = False
    unconfined: Annotated[bool, About("Run any code, even where nothing can confine it.")] = False

    def fresh_seeds(self, rng: random.Random, count: int) -> list[int]:
        """Draws seeds that are neither the search's nor held out, for tuning and confirming."""
        reserved = {*(self.seeds or ()), *(self.heldout_seeds or ())}
        drawn = (rng.choice(_FRESH_SEEDS) for _ in itertools.count())
        return list(itertools.islice((seed for seed in drawn if seed not in reserved), count))


class Models(Struct, frozen=True, kw_only=True):
    """Says which language models propose programs, and how they are called."""

    names: Annotated[
        tuple[Annotated[str, Meta(pattern=r"\S")], ...],
        About("provider/name. With none, only free operators run.", "NAME", None, True, "model"),
    ] = ()
    agent: Annotated[
        Annotated[str, Meta(pattern=r"^\s*[^\s\x00][^\x00]*$")] | None,
        About("A coding agent: it edits a copy, with the prompt on stdin. Not sandboxed.", "CMD"),
    ] = None
    base_url: Annotated[
        str | None, About("Your own server. Its key, if any, is RSI_API_KEY.", "URL", _parse_url)
    ] = None
    api: Annotated[Api, About("What --base-url speaks. OpenAI speaks responses too.")] = "openai"
    prices: Annotated[
        tuple[Annotated[tuple[float, ...], Meta(min_length=2, max_length=3)], ...],
        About(
            "Dollars per million tokens; one per model.",
            "IN,OUT[,CACHED]",
            _parse_prices,
            True,
            "price",
        ),
    ] = ()
    max_tokens: Annotated[
        Count | None,
        About("The longest reply, reasoning included. Default: it rises as needed.", "N"),
    ] = None
    temperature: Annotated[
        Annotated[float, Meta(ge=0, le=2)] | None, About("For sampling. Sent only if given.", "T")
    ] = None
    reasoning_effort: Annotated[
        Effort | None, About("How hard a model thinks.", choices=get_args(Effort))
    ] = None
    model_timeout: Annotated[
        Seconds, About("Time for one reply, or one run of an agent.", "SECONDS")
    ] = 900.0
    outage_timeout: Annotated[
        Seconds, About("Stop, resumably, when a model is down for this long.", "SECONDS")
    ] = 600.0
    generation_concurrency: Annotated[SmallCount, About("Model calls at once.", "N")] = 4
    max_repairs: Annotated[
        Annotated[int, Meta(ge=0, le=100)], About("Tries at mending a model's program.", "N")
    ] = 2

    @property
    def proposers(self) -> tuple[str, ...]:
        """Names everything that answers prompts: the models, and the agent if there is one."""
        return (*self.names, AGENT) if self.agent else self.names

    def price_of(self, name: str) -> tuple[float, ...] | None:
        """Returns the user's price. A single one is for every model, or for an agent on its own."""
        prices = self.prices * max(len(self.names), 1) if len(self.prices) == 1 else self.prices
        price = dict(zip(self.proposers, prices, strict=False)).get(name)
        # An agent makes calls that we never see, so no rate but zero says what it costs.
        return None if name == AGENT and self.agent and price and any(price) else price


class Spec(Struct, frozen=True, kw_only=True, tag="search", tag_field="kind"):
    """Holds all of a search's settings. `runner.options` defines the first three as options."""

    search: str = "elite"
    operators: dict[str, float] = {}
    controller: str = "mix"
    seed: Annotated[int, Meta(ge=0, le=2**32), About("The search's own randomness.", "N")] = 0
    concurrency: Annotated[
        SmallCount | None,
        About("Evaluations at once. Default: cores, or a cluster's threads.", "N"),
    ] = None
    confirm: Annotated[
        Size | None,
        About(
            "Evaluations spent at the end on picking the winner and testing it against the start; "
            "0 for none. Default: a quarter of the search's, at least 30; a repository's test "
            "may go on for 100 s.",
            "N",
        ),
    ] = None
    stop_early: Annotated[
        bool, About("Stop a trial of tune's once the metric that it prints is far behind.")
    ] = False
    record: Annotated[bool, About("Film the leader after each generation.")] = False
    search_settings: dict[str, Any] = {}
    budget: Budget = Budget()
    evaluation: Evaluation = Evaluation()
    models: Models = Models()
    chosen: tuple[str, ...] = ()  # The fields of `evaluation` that the user set, and not the task.
