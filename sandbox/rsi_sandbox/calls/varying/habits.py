"""Learns what all the recorded callers of a function have in common, which fresh inputs keep."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from . import places
from .facts import Facts

_TYPES_OF_AN_OPEN_PLACE = 3
_MAX_SAMPLES = 30
_PLAIN_ITEMS = {"int", "str", "bool", "list", "tuple", "NoneType"}


class Habits:
    """Sums up the recorded calls of one function. `samples` holds some values from each place."""

    def __init__(self) -> None:
        self.samples: dict[str, list[Any]] = defaultdict(list)
        self._truths: dict[str, bool] = {}
        self._types: dict[str, set[str]] = defaultdict(set)

    def learn(self, given: places.Given) -> None:
        """Takes one more recorded call into account."""
        facts = Facts(given)
        for fact, is_true in facts.truths.items():
            self._truths[fact] = is_true and self._truths.get(fact, True)
        for place, types in facts.types.items():
            self._types[place] |= types
        for place, value in facts.samples.items():
            if len(self.samples[place]) < _MAX_SAMPLES:
                self.samples[place].append(value)

    def always(self, fact: str) -> bool:
        """Says whether a fact held in every recorded call that could tell."""
        return self._truths.get(fact, False)

    def admits(self, given: places.Given) -> bool:
        """Says whether a caller like the recorded ones might give these arguments."""
        facts = Facts(given)
        for place, types in facts.types.items():
            if not types <= self._allowed_types(place) and not self.is_open(place):
                return False
        broken = (fact for fact, is_true in facts.truths.items() if not is_true)
        return all(self.is_open(fact.split()[0]) for fact in broken if self.always(fact))

    def is_open(self, place: str) -> bool:
        """Says whether callers put all sorts of things in a place, or in one around it."""
        ends = [at for at, character in enumerate(place) if character in ".[ "]
        around = (self._types.get(place[:end], ()) for end in (*ends, len(place)))
        return any(len(types) >= _TYPES_OF_AN_OPEN_PLACE for types in around)

    def _allowed_types(self, place: str) -> set[str]:
        # A list of whole numbers or words may well be a list of anything, if the start takes that.
        argument, bracket, _ = place.partition("[]")
        items = self._types.get(f"{argument}[]")
        is_list = self._types.get(argument) == {"list"}
        if bracket and is_list and places.is_argument(argument) and items in ({"int"}, {"str"}):
            return _PLAIN_ITEMS
        return self._types.get(place, set())
