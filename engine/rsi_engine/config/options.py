"""Turns a settings struct into options, and text into its values.

One definition thus feeds the flags, a `--config` file and the Python API, with the same errors.
"""

import math
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from msgspec import NODEFAULT

from rsi_engine.util.errors import UsageError, suggest


@dataclass(frozen=True)
class About:
    """Put in a field's `Annotated` to make it an option."""

    help: str
    metavar: str = ""
    parse: Callable[[Any], Any] | None = None
    """From the text as typed (a list of texts, if `repeatable`) to the field's value."""
    repeatable: bool = False
    flag: str = ""
    """Where the flag is not the field's name."""


@dataclass(frozen=True)
class Option:
    name: str
    type: Any
    default: Any
    about: About
    owners: str = ""
    """For help: which searches, algorithms or labs have it, and their defaults."""

    @property
    def key(self) -> str:
        """Its name in a settings file or the API."""
        return self.about.flag.replace("-", "_") or self.name

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")

    @property
    def is_switch(self) -> bool:
        return self.default is False

    @property
    def choices(self) -> tuple[str, ...]:
        bare = typing.get_args(self.type)[0]
        return typing.get_args(bare) if typing.get_origin(bare) is Literal else ()

    def convert(self, given: Any) -> Any:
        if self.choices and given not in self.choices:
            raise UsageError(
                f"{self.flag} cannot be {given!r}. {suggest(str(given), self.choices)}"
            )
        try:
            value = self._parse(given)
            value = msgspec.convert(value, self.type, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"{self.flag} must be {_wanted(error)}, not {given!r}.") from None
        except ValueError as error:
            raise UsageError(f"{self.flag}: {error}.") from None
        if isinstance(value, float) and not math.isfinite(value):
            raise UsageError(f"{self.flag} must be a finite number, not {given!r}.")
        return value

    def _parse(self, given: Any) -> Any:
        parse = self.about.parse
        if self.about.repeatable and not isinstance(given, Mapping):
            texts = [str(item) for item in given] if isinstance(given, list | tuple) else [given]
            return parse(texts) if parse else texts
        if parse and not isinstance(given, Mapping):
            is_list = isinstance(given, list | tuple | range)
            return parse(",".join(map(str, given)) if is_list else str(given))
        if isinstance(given, str) and "float" in str(self.type):
            try:
                return float(given)  # Also takes ".5", which JSON's grammar does not.
            except ValueError:
                return given
        return given


def _wanted(error: msgspec.ValidationError) -> str:
    wanted = str(error).removeprefix("Expected ").partition(", got")[0].replace(" | null", "")
    for technical, plain in {
        "`int`": "a whole number",
        "`float`": "a number",
        "`str`": "text",
        "`bool`": "true or false",
        ">=": "of at least",
        "<=": "of at most",
        ">": "above",
    }.items():
        wanted = wanted.replace(technical, plain)
    return wanted.removesuffix(".0")


def options_of(struct: type[msgspec.Struct]) -> list[Option]:
    return [
        Option(field.name, field.type, None if field.default is NODEFAULT else field.default, about)
        for field in msgspec.structs.fields(struct)
        if typing.get_origin(field.type) is Annotated
        for about in typing.get_args(field.type)[1:]
        if isinstance(about, About)
    ]


def convert_known(struct: type[msgspec.Struct], given: dict[str, Any]) -> dict[str, Any]:
    """Takes the struct's options out of `given`, and returns their values by field name."""
    return {
        option.name: option.convert(given.pop(option.key))
        for option in options_of(struct)
        if option.key in given
    }


def options_by_owner(owners: Mapping[str, type[msgspec.Struct]]) -> dict[str, dict[str, Option]]:
    """For each option that any of these structs has, each such struct's own, by its name."""
    options: dict[str, dict[str, Option]] = {}
    for name, struct in owners.items():
        for option in options_of(struct):
            options.setdefault(option.key, {})[name] = option
    return options
