"""Defines what must hold of a candidate besides a better score: its results, and any guards."""

import math
import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from rsi_engine.config.options import About

Results = Literal["same", "may-differ"]
MEMORY = "memory"
TIME = "time"

_RULE = re.compile(
    r"(?P<name>[^<>=]*[^<>=\s])\s*(?P<relation><=|>=|<|>)\s*"
    r"(?P<bound>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?P<unit>[A-Za-zµμ%×/]*)"
)
_RESULTS_HELP = "Whether results must be the start's. Default: same for a time, a rate or a size."
_TOLERANCE_HELP = (
    "How far floats may differ, relative to the largest in their array. Default: 1e-9."
)
_GUARD_HELP = (
    "A metric, memory or time that must hold: 'accuracy>=0.9', or 'memory<=1.2x' the start's."
)


class Guard(Struct, frozen=True, omit_defaults=True):
    """Holds a limit on a metric, on memory or on time. Stored runs depend on these names."""

    name: str
    relation: Literal["<=", ">=", "<", ">"]
    bound: float
    unit: str = ""  # It is `x` if the bound is a multiple of the start's value.

    def __str__(self) -> str:
        return f"{self.name}{self.relation}{self.bound:.12g}{self.unit}"


def _parse_guards(texts: list[str]) -> list[dict[str, object]]:
    guards: list[dict[str, object]] = []
    for text in texts:
        rule = _RULE.fullmatch(text.strip().replace("≤", "<=").replace("≥", ">="))
        if rule is None or not math.isfinite(float(rule["bound"])):
            examples = "'accuracy>=0.9' or 'memory<=1.2x'"
            raise ValueError(f"{text!r} is not a rule such as {examples}. Put it in quotes")
        unit = "x" if rule["unit"] in ("X", "×") else rule["unit"]
        guards.append(rule.groupdict() | {"bound": float(rule["bound"]), "unit": unit})
    return guards


class Requirements(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds the flags that say what must hold. Stored runs depend on these names."""

    results: Annotated[Results | None, About(_RESULTS_HELP, choices=("same", "may-differ"))] = None
    tolerance: Annotated[
        Annotated[float, Meta(ge=0, lt=1)] | None, About(_TOLERANCE_HELP, "REL")
    ] = None
    guards: Annotated[
        tuple[Guard, ...], About(_GUARD_HELP, "RULE", _parse_guards, repeatable=True, flag="guard")
    ] = ()

    @property
    def guarded_metrics(self) -> tuple[str, ...]:
        """Names the printed metrics that a guard may be about."""
        return tuple(dict.fromkeys(guard.name for guard in self.guards))
