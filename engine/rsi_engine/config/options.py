"""Turns the fields of a settings struct into options, and text into their values.

One definition thus serves the flags, a `--config` file and the Python API, with the same errors.
"""

import contextlib
import math
import typing
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import NODEFAULT

from rsi_engine.util.errors import UsageError, suggest

_PLAIN_WORDS = {
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`str`": "text",
    ">=": "of at least",
    "<=": "of at most",
    ">": "above",
}


@dataclass(frozen=True, eq=False)
class About:
    """Marks a field as an option, and describes it. It goes in the field's `Annotated` type."""

    help: str
    metavar: str = ""
    parse: Callable[[Any], Any] | None = None
    """Converts the text as typed (a list of texts, if `repeatable`) to the field's value."""
    repeatable: bool = False
    flag: str = ""  # The flag's name, if it is not the field's.
    choices: Collection[str] = ()  # The allowed values, if from a registry and not a `Literal`.


@dataclass(frozen=True)
class Option:
    """Describes one setting that a user can give, and converts what they give."""

    name: str
    type: Any
    default: Any
    about: About
    owners: str = ""  # For `--help`: the searches, algorithms or labs that have it, with defaults.

    @property
    def key(self) -> str:
        """Returns the option's name in a settings file and in the Python API."""
        return self.about.flag.replace("-", "_") or self.name

    @property
    def flag(self) -> str:
        """Returns the option's name on the command line."""
        return "--" + self.key.replace("_", "-")

    @property
    def is_switch(self) -> bool:
        """Says whether the flag takes no value, and only turns something on."""
        return self.default is False

    @property
    def choices(self) -> tuple[str, ...]:
        """Returns the allowed values, or none if the option is not a choice."""
        bare_type = typing.get_args(self.type)[0]
        if typing.get_origin(bare_type) is Literal:
            return typing.get_args(bare_type)
        return tuple(self.about.choices)

    def convert(self, given: Any, subject: str = "") -> Any:
        """Returns the checked value of what was given. Errors start with `subject`, or the flag."""
        subject = subject or self.flag
        if self.choices and given not in self.choices:
            given = self._choice_meant(given, subject)
        try:
            value = msgspec.convert(self._parse(given), self.type, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"{subject} must be {_wanted(error)}, not {given!r}.") from None
        except ValueError as error:
            raise UsageError(f"{subject}: {error}.") from None
        if isinstance(value, float) and not math.isfinite(value):
            raise UsageError(f"{subject} must be a finite number, not {given!r}.")
        return value

    def _choice_meant(self, given: Any, subject: str) -> str:
        """Finds the choice that differs only in case, spaces or the width of its letters."""
        typed = unicodedata.normalize("NFKC", str(given)).strip().lower()
        if typed not in self.choices:
            raise UsageError(f"{subject} cannot be {given!r}. {suggest(typed, self.choices)}")
        return typed

    def _parse(self, given: Any) -> Any:
        """Brings text, or a list from a file or from Python, into a form that msgspec converts."""
        parse = self.about.parse
        if isinstance(given, Mapping):
            return given
        if self.about.repeatable:
            texts = [str(item) for item in given] if isinstance(given, list | tuple) else [given]
            return parse(texts) if parse else texts
        if parse:
            if isinstance(given, list | tuple | range):
                given = ",".join(map(str, given))
            return parse(str(given))
        if isinstance(given, str) and "float" in str(self.type):
            with contextlib.suppress(ValueError):
                return float(given)  # Also takes ".5", which JSON's grammar does not.
        return given


def _wanted(error: msgspec.ValidationError) -> str:
    """Puts what msgspec expected into plain words."""
    wanted = str(error).removeprefix("Expected ").partition(", got")[0].replace(" | null", "")
    if "matching regex" in wanted or "of length >= 1" in wanted:
        return "some text"
    for technical, plain in _PLAIN_WORDS.items():
        wanted = wanted.replace(technical, plain)
    return wanted.removesuffix(".0")


def options_of(struct: type[msgspec.Struct]) -> list[Option]:
    """Returns an option for each field of the struct that is marked with `About`."""
    options = []
    for field in msgspec.structs.fields(struct):
        if typing.get_origin(field.type) is not Annotated:
            continue
        default = None if field.default is NODEFAULT else field.default
        for about in typing.get_args(field.type)[1:]:
            if isinstance(about, About):
                options.append(Option(field.name, field.type, default, about))
    return options


def convert_known(struct: type[msgspec.Struct], given: dict[str, Any]) -> dict[str, Any]:
    """Takes the struct's options out of `given`, and returns their values by field name."""
    options = [option for option in options_of(struct) if option.key in given]
    return {option.name: option.convert(given.pop(option.key)) for option in options}


def options_by_owner(owners: Mapping[str, type[msgspec.Struct]]) -> dict[str, dict[str, Option]]:
    """Maps each option's key to the named structs that have it, and to each one's version."""
    options: dict[str, dict[str, Option]] = {}
    for name, struct in owners.items():
        for option in options_of(struct):
            options.setdefault(option.key, {})[name] = option
    return options


def check_file(settings: dict[str, Any], path: Path | None, *structs: type[msgspec.Struct]) -> None:
    """Checks settings from a file, so that an error names the file and not a flag."""
    for struct in structs:
        for option in options_of(struct):
            if option.key in settings:
                option.convert(settings[option.key], f"In {path}, {option.key}")


def given_only(options: Mapping[str, Any]) -> dict[str, Any]:
    """Drops the options that the user left out."""
    return {key: value for key, value in options.items() if value not in (None, ())}


def misplaced(key: str, owners: Mapping[str, type[msgspec.Struct]], choice: str) -> UsageError:
    """Builds the error for an option that belongs to another search, algorithm or lab."""
    own = options_by_owner(owners)[key]
    flag = next(iter(own.values())).flag
    return UsageError(f"{flag} is a setting of {choice} {' or '.join(own)} only.")
