"""Defines a parameter: a name, a place in a file, and the domain of the values that it may take.

A domain lays its values along a line, on which 0 is the value in the file and 1 is a large change.
A sampler sees only these coordinates.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_MAX_FACTOR = 1000
_MAX_WHOLE_FACTOR = 32
_STEP_FROM_ZERO = 0.1


@dataclass(frozen=True)
class Domain(ABC):
    """Holds the values that a number may take. `start` is the one that the file has."""

    start: float

    @abstractmethod
    def coordinate_of(self, value: float) -> float:
        """Says how far a value is from the start."""

    def value_at(self, coordinate: float) -> float:
        """Inverts `coordinate_of`, and rounds to a number that a person might have written."""
        if abs(coordinate) < 1e-9:
            return self.start
        return self._moved_by(coordinate)

    def text_of(self, value: float) -> str:
        """Writes a value so that any language reads it as a number of the start's type."""
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))  # YAML reads 1e-05 as text.

    @abstractmethod
    def _moved_by(self, coordinate: float) -> float: ...


class Logarithmic(Domain):
    """Holds numbers of the start's sign, with two digits, such as a learning rate."""

    def coordinate_of(self, value: float) -> float:
        return math.log(value / self.start)

    def _moved_by(self, coordinate: float) -> float:
        return _two_digits(self.start * _factor(coordinate, _MAX_FACTOR))


class Whole(Logarithmic):
    """Holds positive whole numbers."""

    def text_of(self, value: float) -> str:
        return str(round(value))

    def _moved_by(self, coordinate: float) -> float:
        value = _two_digits(self.start * _factor(coordinate, _MAX_WHOLE_FACTOR))
        return float(max(round(value), 1))


class PowerOfTwo(Whole):
    """Holds powers of two, so that a size stays aligned."""

    def _moved_by(self, coordinate: float) -> float:
        value = self.start * _factor(coordinate, _MAX_WHOLE_FACTOR)
        return float(2 ** max(round(math.log2(value)), 0))


class NearOne(Domain):
    """Holds numbers between 0 and 1 whose distance from 1 matters, such as a momentum."""

    def coordinate_of(self, value: float) -> float:
        return math.log(value / (1 - value) * (1 - self.start) / self.start)

    def _moved_by(self, coordinate: float) -> float:
        odds = _factor(coordinate, _MAX_FACTOR) * self.start / (1 - self.start)
        gap = _two_digits(1 / (1 + odds))
        return round(1 - min(gap, 0.99), 15)


class FromZero(Domain):
    """Holds small numbers from 0 up, for something that is turned off, such as a dropout."""

    def coordinate_of(self, value: float) -> float:
        return value / _STEP_FROM_ZERO

    def _moved_by(self, coordinate: float) -> float:
        return round(max(coordinate, 0.0) * _STEP_FROM_ZERO, 3)


class WholeFromZero(Domain):
    """Holds whole numbers from 0 up, for a count that is turned off, such as warm-up steps."""

    def coordinate_of(self, value: float) -> float:
        return math.log1p(value)

    def text_of(self, value: float) -> str:
        return str(round(value))

    def _moved_by(self, coordinate: float) -> float:
        return float(round(_two_digits(_factor(max(coordinate, 0.0), _MAX_FACTOR) - 1)))


def domain_around(value: float, *, is_whole: bool) -> Domain:
    """Guesses a number's domain from the value that someone gave it."""
    if is_whole and value >= 8 and math.log2(value).is_integer():
        return PowerOfTwo(value)
    if is_whole:
        return Whole(value) if value else WholeFromZero(value)
    if value == 0:
        return FromZero(value)
    if 0.75 <= value < 1:
        return NearOne(value)
    return Logarithmic(value)


class Place(NamedTuple):
    """Locates some characters of a file."""

    path: str
    start: int
    end: int


class Parameter(NamedTuple):
    """Is a number in a file that a search may set."""

    name: str
    place: Place
    domain: Domain
    is_measuring: bool = False  # Whether its name or its section is one such as `eval`.

    @property
    def value(self) -> float:
        """Returns the value that the file has."""
        return self.domain.start

    @property
    def key(self) -> str:
        """Names the parameter in a stored run. Two may share a name, but not a place too."""
        return f"{self.place.path}:{self.name}@{self.place.start}"


def with_values(text: str, parameters: Sequence[Parameter], values: Mapping[str, float]) -> str:
    """Writes each parameter's value, by its `key`, into a file. No other character changes."""
    for parameter in sorted(parameters, key=lambda each: each.place.start, reverse=True):
        value = values[parameter.key]
        if value != parameter.value:
            place = parameter.place
            text = text[: place.start] + parameter.domain.text_of(value) + text[place.end :]
    return text


def _factor(coordinate: float, largest: float) -> float:
    limit = math.log(largest)
    return math.exp(min(max(coordinate, -limit), limit))


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
