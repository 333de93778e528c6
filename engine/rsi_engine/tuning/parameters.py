"""Defines a parameter, which is a value that has a name in a file, and writes new values."""

import json
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from rsi_engine.config.space import Domain, Value, as_number, is_same

Syntax = Literal["python", "yaml", "json", "toml", "numbers", "typed"]
"""In the last two, only numbers can be written. A `typed` one, as in C, must keep its type."""

NUMBER = r"-?(?:\d+\.\d*|\.\d+|[1-9]\d*(?:_\d{3})*|0)(?:[eE][-+]?\d+)?"
"""Matches a decimal number. One in another base is a mask or a mode, and not an amount."""
MAX_LIST_LENGTH = 32
USUAL_LIST_LENGTH = 4  # A longer list is probably data.

_PLAIN_IN_YAML = re.compile(r"(?i)(?!(y|n|yes|no|on|off|true|false|null)$)[a-z_][\w./-]*")


class Parameter(NamedTuple):
    """Locates a literal in a file, and holds what the file declares about it."""

    address: str  # A dotted path through the classes, calls or sections that it is in.
    start: int
    end: int
    value: Value
    syntax: Syntax
    path: str = ""
    number_type: type[int] | type[float] | None = None
    declared: Domain | None = None  # All that the program accepts, as by `choices=`.
    flags: tuple[str, ...] = ()  # The command-line flags that override it.
    template: str = "{}"  # What is written around a new value.
    is_member: bool = False  # Whether the value is the name of an enum's member.
    is_measuring: bool = False  # Whether its name or its section is one such as `eval`.
    is_unlikely: bool = False  # Whether it looks like data, an index or the start of a count.
    is_fixed: bool = False  # Whether its line has a `# fixed` comment.

    @property
    def name(self) -> str:
        """Returns the last part of its address, less the number that tells namesakes apart."""
        return self.address.rpartition(".")[2].partition("#")[0]

    @property
    def is_number(self) -> bool:
        """Says whether its value in the file is a number."""
        return as_number(self.value) is not None


def number_in(literal: str) -> int | float:
    """Reads a literal that matches `NUMBER`."""
    is_whole = set(literal).isdisjoint(".eE") and len(literal) < 100
    return int(literal) if is_whole else float(literal)


def with_values(text: str, values: Iterable[tuple[Parameter, Value]]) -> str:
    """Writes a value in place of each parameter of a file. No other character changes."""
    for parameter, value in sorted(values, key=lambda pair: pair[0].start, reverse=True):
        if not is_same(value, parameter.value):
            literal = _literal(parameter, value, old=text[parameter.start : parameter.end])
            written = parameter.template.replace("{}", literal)
            text = text[: parameter.start] + written + text[parameter.end :]
    return text


def _literal(parameter: Parameter, value: Value, old: str) -> str:
    if isinstance(value, str):
        return value if parameter.is_member else _string(value, parameter.syntax, old)
    if value is None:
        return "None" if parameter.syntax == "python" else "null"
    if isinstance(value, bool):
        has_capital = parameter.syntax == "python" or old in ("True", "False")
        return str(value) if has_capital else str(value).lower()
    if parameter.syntax == "typed" and parameter.number_type is float:
        value = float(value)
    if parameter.syntax == "python":
        return repr(value)
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))  # YAML reads 1e-05 as text.


def _string(value: str, syntax: Syntax, old: str) -> str:
    """Writes text in the old value's quotes, if it can stand in them as it is."""
    if syntax == "yaml" and not old.startswith(("'", '"')) and _PLAIN_IN_YAML.fullmatch(value):
        return value
    if old.startswith("'") and value.isprintable() and set(value).isdisjoint("'\\"):
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False)
