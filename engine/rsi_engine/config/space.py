"""Defines a search space: the settings that a run tunes, and the values that each may take.

Stored runs depend on the names of these structs' fields.
"""

import math
import re
from typing import Literal

from msgspec import Struct

Value = bool | int | float | str | None
Scale = Literal["linear", "log", "logit"]

WORDS: dict[str, Value] = {"true": True, "false": False, "none": None, "null": None}
_PLAIN_TEXT = re.compile(r"[A-Za-z_/][\w./+ -]*(?<! )")
_STEPS_IN_RANGE = 200
_BELOW_THE_SCALE = -0.1  # Where 0 goes on a logarithmic scale, as a weight decay that is off does.
_MAX_OUTSIDE = 0.5


class Range(Struct, frozen=True, omit_defaults=True, tag="range"):
    """Holds the numbers from `low` to `high`. They are whole if both ends are."""

    low: int | float
    high: int | float
    scale: Scale = "linear"

    @property
    def is_whole(self) -> bool:
        """Says whether it holds only whole numbers."""
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def is_ordered(self) -> bool:
        """Says whether values that lie near each other are alike."""
        return True

    @property
    def size(self) -> float:
        """Counts the values, of which there may be no end."""
        return self.high - self.low + 1 if self.is_whole else math.inf

    def holds(self, value: Value) -> bool:
        """Says whether a value is one of the domain's."""
        number = as_number(value)
        if number is None or (self.is_whole and not number.is_integer()):
            return False
        return self.low <= number <= self.high

    def position_of(self, value: Value) -> float:
        """Places a value on a line, on which the range runs from 0 to 1."""
        number = as_number(value)
        if number is None:
            return -_MAX_OUTSIDE
        if self.scale != "linear" and number <= 0:
            return _BELOW_THE_SCALE
        if self.scale == "logit" and number >= 1:
            return 1 - _BELOW_THE_SCALE
        low = self._scaled(self.low)
        position = (self._scaled(number) - low) / (self._scaled(self.high) - low)
        return min(max(position, -_MAX_OUTSIDE), 1 + _MAX_OUTSIDE)

    def value_at(self, position: float) -> int | float:
        """Inverts `position_of`, and rounds to a number that a person might have written."""
        if position <= 0:
            return self.low
        if position >= 1:
            return self.high
        number = self._unrounded(position)
        if self.is_whole:
            rounded: float = round(number)
        else:
            step = abs(self._unrounded(position + 1 / _STEPS_IN_RANGE) - number)
            digits = -math.floor(math.log10(step or math.ulp(number)))
            rounded = round(number, digits) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        return min(max(rounded, self.low), self.high)

    def _scaled(self, number: float) -> float:
        if self.scale == "log":
            return math.log(number)
        if self.scale == "logit":
            return math.log(number / (1 - number))
        return number

    def _unrounded(self, position: float) -> float:
        scaled = (1 - position) * self._scaled(self.low) + position * self._scaled(self.high)
        if self.scale == "log":
            return math.exp(scaled)
        if self.scale == "logit":
            return 1 / (1 + math.exp(-scaled))
        return scaled

    def __str__(self) -> str:
        ends = f"{spelt(self.low)}..{spelt(self.high)}"
        return ends if self.scale == "linear" else f"{ends}:{self.scale}"


class Choices(Struct, frozen=True, tag="choices"):
    """Holds a list of values. If all are numbers, they are in rising order."""

    values: tuple[Value, ...]

    @property
    def is_ordered(self) -> bool:
        """Says whether values that lie near each other are alike."""
        return all(as_number(value) is not None for value in self.values)

    @property
    def size(self) -> float:
        """Counts the values."""
        return len(self.values)

    def holds(self, value: Value) -> bool:
        """Says whether a value is one of the domain's."""
        return any(is_same(value, each) for each in self.values)

    def position_of(self, value: Value) -> float:
        """Places a value on a line, on which the choices are evenly spread from 0 to 1."""
        gaps = max(len(self.values) - 1, 1)
        for index, each in enumerate(self.values):
            if is_same(value, each):
                return index / gaps
        number = as_number(value)
        if number is None or not self.is_ordered:
            return -_MAX_OUTSIDE
        below = sum((as_number(each) or 0.0) < number for each in self.values)
        return (below - 0.5) / gaps

    def value_at(self, position: float) -> Value:
        """Returns the choice that is nearest to a position."""
        last = len(self.values) - 1
        return self.values[min(max(round(position * last), 0), last)]

    def __str__(self) -> str:
        return ",".join(map(spelt, self.values))


Domain = Range | Choices


class Setting(Struct, frozen=True, omit_defaults=True):
    """Is one thing to tune. `name` is the shortest by which `--param` can tell it from the rest."""

    name: str
    path: str
    address: str  # Its dotted path in the file, which stays the same when lines move.
    domain: Domain
    start: Value

    @property
    def spec(self) -> str:
        """Returns the `--param` that asks for this setting and this domain."""
        return f"{self.name}={self.domain}"


class Space(Struct, frozen=True, omit_defaults=True):
    """Holds the settings that a run tunes."""

    settings: tuple[Setting, ...] = ()
    is_declared: bool = False  # Whether `--param` chose them.


def as_number(value: Value) -> float | None:
    """Returns a number as a float, and None for a boolean or any other value."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value)


def is_same(first: Value, second: Value) -> bool:
    """Compares two values. Unlike `==`, it tells True from 1."""
    return first == second and isinstance(first, bool) == isinstance(second, bool)


def spelt(value: Value) -> str:
    """Writes a value as `--param` reads it."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return re.sub(r"e([-+])0(?=\d)", r"e\1", repr(value))
    is_plain = _PLAIN_TEXT.fullmatch(value) and ".." not in value and value.lower() not in WORDS
    if is_plain:
        return value
    return f'"{value}"' if "'" in value else f"'{value}'"
