"""Defines the options of `rsi-tui run` that name a search, an operator, a controller or a file."""

from typing import Annotated

from msgspec import Struct

from rsi_engine.config.options import About, options_of
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.requirements import Requirements
from rsi_engine.config.spec import Budget, Evaluation, Models, Spec, parse_amount
from rsi_engine.proposing.operators.registry import FREE_OPERATORS, MODEL_OPERATORS, OPERATORS
from rsi_engine.search.algorithms.registry import SEARCH_SETTINGS, SEARCHES
from rsi_engine.search.controllers.registry import CONTROLLERS
from rsi_engine.util.errors import suggest


def _parse_operators(text: str) -> dict[str, float]:
    weights = {}
    for part in text.lower().split(","):
        name, colon, weight = (piece.strip() for piece in part.partition(":"))
        if name not in OPERATORS:
            advice = suggest(name, OPERATORS).rstrip(".")
            raise ValueError(f"there is no operator {name!r}. {advice}")
        weights[name] = parse_amount(weight, f"the weight of {name}") if colon else 1.0
    if max(weights.values(), default=0) > 1e9:
        raise ValueError("a weight can be 1e9 at most")
    if not any(weights.values()):
        raise ValueError("at least one weight must be above 0")
    return {name: weight for name, weight in weights.items() if weight}


_OPERATORS_HELP = (
    f"From {', '.join(MODEL_OPERATORS)} (model) and {', '.join(FREE_OPERATORS)} (free). "
    "a:3,b:1 sets weights."
)


class Methods(Struct, frozen=True, kw_only=True):
    """Holds the fields of `Spec` whose allowed values come from the registries."""

    search: Annotated[str, About("Who picks parents and survivors.", choices=SEARCHES)] = "elite"
    operators: Annotated[dict[str, float], About(_OPERATORS_HELP, "A,B", _parse_operators)] = {}
    controller: Annotated[
        str, About("Who picks the operator, and when tune restarts.", choices=CONTROLLERS)
    ] = "mix"


class Files(Struct, frozen=True, kw_only=True):
    """Names the files that are read once, when a run is planned. The run keeps its own copies."""

    program: Annotated[str | None, About("The starting program.", "FILE")] = None
    prompts: Annotated[str | None, About("Templates that replace our prompts.", "DIR")] = None
    data: Annotated[str | None, About("A table of daily prices, for bitcoin.", "FILE")] = None
    controller_weights: Annotated[
        str | None, About("Your own for --controller dqn, from `lab controller`.", "FILE")
    ] = None
    config: Annotated[
        str | None,
        About("Any of these options, as TOML, YAML or JSON; or another tool's config.", "FILE"),
    ] = None


PATH_KEYS = [option.key for option in options_of(Files) if option.key != "config"]
_STRUCTS: list[type[Struct]] = [
    Methods,
    Spec,
    Budget,
    Evaluation,
    Models,
    RepositoryOptions,
    Requirements,
    *SEARCH_SETTINGS.values(),
]
ALL_KEYS = [*dict.fromkeys(o.key for struct in _STRUCTS for o in options_of(struct)), *PATH_KEYS]
