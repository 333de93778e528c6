"""Defines what every finder returns."""

from collections.abc import Callable
from typing import NamedTuple

NUMBER = r"-?(?:\d+\.\d*|\.\d+|[1-9]\d*(?:_\d{3})*|0)(?:[eE][-+]?\d+)?"
"""Matches a decimal number. One in another base is a mask or a mode, and not an amount."""
MAX_LIST_LENGTH = 4  # A longer list of numbers is data.


class NamedNumber(NamedTuple):
    """Locates a number in a file's text, and gives the name that it has there."""

    name: str
    start: int
    end: int
    value: float
    is_whole: bool
    is_measuring: bool = False  # Whether it is in a section such as `eval`.


Finder = Callable[[str], list[NamedNumber]]


def number_at(name: str, start: int, literal: str, *, is_measuring: bool = False) -> NamedNumber:
    """Reads a literal that matches `NUMBER`."""
    is_whole = set(literal).isdisjoint(".eE")
    return NamedNumber(name, start, start + len(literal), float(literal), is_whole, is_measuring)
