"""Changes one size throughout a call's arguments, so that lengths that matched still match."""

from __future__ import annotations

import itertools
import random
from typing import Any

from . import places
from .grids import Grid, as_grid, is_table, take_rows
from .habits import Habits

_MAX_CELLS = 300_000
_MAX_VALUES = 200


def sizes_in(given: places.Given) -> list[int]:
    """Returns the lengths that occur in some arguments."""
    sizes: set[int] = set()
    waiting = list(given.values())
    for value in itertools.islice(waiting, _MAX_VALUES):
        if isinstance(getattr(value, "shape", None), tuple):
            sizes.update(value.shape)
        elif type(value) in (list, tuple, dict, set, frozenset, str, bytes):
            if not places.has_fields(value):
                sizes.add(len(value))
            waiting += [part for _, _, part in itertools.islice(places.parts(value, ""), 20)]
    return sorted(sizes - {0})


class Resize:
    """Gives everything of the `old` length the `new` one, and drops indices that no longer fit."""

    def __init__(self, old: int, new: int, rng: random.Random) -> None:
        self._old = old
        self._new = new
        first = rng.choice([0, rng.randint(0, max(old - new, 0))])
        self._picks = [(first + at) % old for at in range(new)]
        self._rng = rng
        self._moves_neighbours = rng.random() < 0.5  # As with n edges around n - 1 bins.
        self._drops_indices = rng.random() < 0.5
        self._makes_up_numbers = rng.random() < 0.6
        self._cells = 0

    def apply(self, given: places.Given, habits: Habits) -> places.Given:
        """Returns the resized arguments."""
        self._habits = habits
        return {place: self._resized(value, place) for place, value in given.items()}

    def _positions(self, length: int) -> list[int]:
        if length == self._old:
            return self._picks
        if abs(length - self._old) == 1 and self._moves_neighbours and length > 2:
            return [at % length for at in range(self._new + length - self._old)]
        return list(range(length))

    def _resized(self, value: Any, place: str) -> Any:
        self._count(1)
        grid = as_grid(value)
        if grid:
            return self._grid(grid, place).value()
        kind = type(value)
        if kind is int and "[" not in place:
            return self._whole_number(value, place)
        if kind in (str, bytes) and len(value) == self._old and "[" not in place:
            return value[:0].join(value[at : at + 1] for at in self._picks)
        if is_table(value):
            return take_rows(value, self._positions(len(value)))
        if kind in (set, frozenset) and len(value) == self._old:
            return kind(sorted(value, key=repr)[: self._new])
        if kind not in (list, tuple, dict):
            return value
        parts = list(places.parts(value, place))
        if not places.has_fields(value):
            parts = [parts[at] for at in self._positions(len(parts))]
        items = [self._resized(part, inner) for _, inner, part in parts]
        if kind is dict:
            return dict(zip([key for key, _, _ in parts], items))
        if items and not places.has_fields(value) and set(map(type, items)) <= {int, float}:
            items = self._numbers(items, len(value), place)
        return kind(items)

    def _count(self, cells: int) -> None:
        self._cells += cells
        if self._cells > _MAX_CELLS:
            raise OverflowError

    def _whole_number(self, value: int, place: str) -> int:
        if value == self._old:
            return self._new
        if self._new <= value < self._old and not places.is_argument(place):
            return value * self._new // self._old  # It may be an index, or a count of items.
        return value

    def _grid(self, grid: Grid, place: str) -> Grid:
        picks = [self._positions(length) for length in grid.shape]
        cells = 1
        for positions in picks:
            cells *= len(positions)
        self._count(cells)
        taken = grid.take(picks)
        if len(grid.shape) == 1:
            numbers = self._numbers(taken.cells, len(grid.cells), place)
            return taken._replace(shape=(len(numbers),), cells=numbers)
        if taken.shape == grid.shape and len(grid.shape) == 2 and self._are_indices(grid, 2):
            rows = grid.rows()
            kept = [at for at, row in enumerate(rows) if max(row[:2]) < self._new]
            return grid.take([kept, range(grid.shape[1])])
        if len(taken.cells) > len(grid.cells):
            taken = taken._replace(cells=self._made_up(taken.cells, 0))
        if self._habits.always(f"{place}[] sums to 1"):
            taken = taken._replace(cells=[each for row in taken.rows() for each in _shares(row)])
        return taken

    def _are_indices(self, grid: Grid, columns: int) -> bool:
        cells = [each for row in grid.rows() for each in row[:columns]]
        return all(type(each) is int and -1 <= each < self._old for each in cells)

    def _numbers(self, numbers: list[Any], length_before: int, place: str) -> list[Any]:
        """Mends a row of numbers after it was resized, or after what it indexes was."""
        are_indices = all(type(each) is int and -1 <= each < self._old for each in numbers)
        if are_indices and self._new < self._old:
            if len(numbers) == length_before or (self._drops_indices and "[" in place):
                return [each for each in numbers if each < self._new]
            if self._habits.always(f"{place} has no repeats"):
                ranks = {each: rank for rank, each in enumerate(sorted(numbers))}
                return [ranks[each] for each in numbers]
            return [each % max(self._new, 1) for each in numbers]
        if len(numbers) == length_before:
            return numbers
        numbers = self._made_up(numbers, length_before)
        if self._habits.always(f"{place} rises"):
            numbers = sorted(numbers)
        return _shares(numbers) if self._habits.always(f"{place} sums to 1") else numbers

    def _made_up(self, numbers: list[Any], first: int) -> list[Any]:
        """Replaces the numbers from `first` on, which are mere repeats, by others like them."""
        kinds = set(map(type, numbers))
        if not self._makes_up_numbers or len(numbers) <= first or kinds not in ({int}, {float}):
            return numbers
        low = min(numbers)
        high = max(numbers)
        draw: Any = self._rng.randint if kinds == {int} else self._rng.uniform
        return [*numbers[:first], *(draw(low, high) for _ in numbers[first:])]


def _shares(numbers: list[Any]) -> list[Any]:
    total = sum(numbers)
    return [each / total for each in numbers]
