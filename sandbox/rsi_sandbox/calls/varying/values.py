"""Makes one small change to a value. Whether a caller would give the result is decided later."""

from __future__ import annotations

import random
import string
from pathlib import Path
from typing import Any

from ..observing.arrays import is_instance
from . import places
from .grids import CORNER, Grid, as_grid, is_table, take_rows
from .habits import Habits

_MAX_GROWTH = 2_000_000
_WHITE_SPACE = (" ", "  ", "\t", "\n", "\r\n", "\n\n", "\u00a0")
_ODD_CHARACTERS = "éßİ٣😀"


class Variator:
    """Varies the arguments of one function, with the help of constants from the changed code."""

    def __init__(self, rng: random.Random, constants: list[Any], habits: Habits) -> None:
        self._rng = rng
        self._habits = habits
        self._numbers = [each for each in constants if type(each) is not str]
        self._texts = [each for each in constants if type(each) is str]

    def vary(self, given: places.Given) -> places.Given:
        """Returns the arguments with one of them changed."""
        place = self._rng.choice(sorted(given))
        return {**given, place: self._varied(given[place], place)}

    def _varied(self, value: Any, place: str) -> Any:
        roll = self._rng.random()
        if roll < 0.08 and self._habits.samples.get(place):
            return self._rng.choice(self._habits.samples[place])
        may_be_anything = self._habits.is_open(place) or place.endswith("[]")
        if roll < (0.35 if may_be_anything else 0.1):
            return self._of_another_type(value)
        grid = as_grid(value)
        kind = type(value)
        if grid:
            return self._grid(grid).value()
        if kind in (bool, int, float):
            return self._number(value)
        if is_instance(value, "numpy", "number"):
            return kind(self._number(value.item()))
        if kind is str:
            return self._text(value, place)
        if kind in (bytes, bytearray):
            return kind(self._text(value.decode("latin-1"), "").encode("latin-1", "replace"))
        if kind in (set, frozenset):
            return kind(self._items(sorted(value, key=repr), place))
        if is_table(value):
            return take_rows(value, self._rearranged(list(range(len(value)))))
        if kind in (list, tuple, dict):
            return self._container(value, place)
        return value

    def _of_another_type(self, value: Any) -> Any:
        others: list[Any] = [[value], [value], (value,), None, str(value)[:20], self._fragment()]
        if type(value) in (bool, int, float) and value % 1 == 0:
            others += [int(value), float(value), bool(value), bool(value)]
        if type(value) in (list, tuple):
            others += [list(value), tuple(value)]
        return self._rng.choice(others)

    def _number(self, value: Any) -> Any:
        rng = self._rng
        if type(value) is bool:
            return not value
        choices = [0, 1, -value, 2 * value, value / 2]
        if isinstance(value, int):
            choices = [0, 1, 2, -1, -value, value + 1, value - 1, 2 * value, value // 2]
            choices += [rng.randint(0, 20), rng.randint(0, abs(value))]
        else:
            choices += [value * rng.uniform(0.5, 1.5)] * 3
        if self._numbers:
            constant = rng.choice(self._numbers)
            if abs(constant) <= max(_MAX_GROWTH, 10 * abs(value)):
                choices += [constant, constant, constant + 1, constant + 1, constant - 1]
        return type(value)(rng.choice(choices))

    def _fragment(self) -> str:
        rng = self._rng
        if self._texts and rng.random() < 0.7:
            text: str = rng.choice(self._texts)
            return rng.choice([text, text, rng.choice(text)])
        return rng.choice(rng.choice([_WHITE_SPACE, string.printable[:94], _ODD_CHARACTERS]))

    def _text(self, text: str, place: str) -> str:
        rng = self._rng
        is_option = "." in place and text.isidentifier() and not self._habits.is_open(place)
        if is_option or _is_path(text):
            return text
        start = rng.randint(0, len(text))
        end = rng.choice([start + 1, rng.randint(start, len(text))])
        before = text[:start]
        middle = text[start:end]
        after = text[end:]
        other = rng.choice(self._habits.samples.get(place) or [text])
        other = other if type(other) is str else text
        space = rng.choice(_WHITE_SPACE)
        choices = [
            *("", middle, before + after, text + text, before + middle * 3 + after, text[::-1]),
            *(text.upper(), text.lower(), before + middle.swapcase() + after),
            *(space + text, text + space, text.replace(" ", space), text.replace("\n", "\r\n")),
            *(text + other, before + other[rng.randint(0, len(other)) :], text.strip()),
            *(self._fragment(), self._fragment() + text, text + self._fragment()),
            *(before + self._fragment() + middle + after, before + self._fragment() + after) * 2,
        ]
        return rng.choice(choices)

    def _container(self, value: Any, place: str) -> Any:
        is_fixed = places.has_fields(value) and not self._habits.is_open(place)
        if value and (is_fixed or self._rng.random() < 0.55):
            key, inner, part = self._rng.choice(list(places.parts(value, place)))
            return places.with_part(value, key, self._varied(part, inner))
        if type(value) is dict:
            return dict(self._rearranged(list(value.items())))
        return type(value)(self._items(list(value), place))

    def _items(self, items: list[Any], place: str) -> list[Any]:
        roll = self._rng.random()
        known = items or self._habits.samples.get(f"{place}[]") or [0]
        if roll < 0.25:
            at = self._rng.randint(0, len(items))
            return [*items[:at], self._varied(self._rng.choice(known), f"{place}[]"), *items[at:]]
        if roll < 0.35:
            wrap = self._rng.choice([list, tuple])
            return [wrap([item]) for item in items]
        if roll < 0.42:
            return [_twin(item) for item in items]
        return self._rearranged(items)

    def _rearranged(self, items: list[Any]) -> list[Any]:
        """Returns fewer of the items, or more, or the same in another order."""
        rng = self._rng
        at = rng.randint(0, len(items))
        one = items[at : at + 1]
        choices = [
            *([], one, items[:at], items[at:], items[:at] + items[at + 1 :]),
            *(items + one, one + items, items + items, one * len(items)),
            *(items[::-1], rng.sample(items, len(items)), sorted(items[:1000], key=_rank)),
        ]
        return rng.choice(choices)

    def _grid(self, grid: Grid) -> Grid:
        rng = self._rng
        roll = rng.random()
        if not grid.cells:
            return grid
        if roll < 0.3:
            order = self._rearranged(list(range(grid.shape[0])))
            others = [order] if grid.is_square else [range(each) for each in grid.shape[1:]]
            return grid.take([order, *others])
        cells = list(grid.cells)
        if roll < 0.45 and type(cells[0]) is not bool:
            factor = rng.choice([-1, 0, 2, 10, 0.5 if isinstance(cells[0], float) else 3])
            return grid._replace(cells=[each * factor for each in cells])
        if len(grid.shape) > 1 and min(grid.shape[-2:]) > CORNER:
            # Changing one cell may break a property that is not checked, such as definiteness.
            return grid
        reach = min(len(cells), CORNER * grid.shape[-1])
        for _ in range(rng.choice([1, 1, 3, 10])):
            at = rng.randrange(reach)
            other = rng.choice(cells)
            is_copied = type(other) is complex or rng.random() < 0.3
            old = cells[at]
            cells[at] = type(old)(other if is_copied else self._number(old))
            if grid.is_square:
                row, column = divmod(at, grid.shape[0])
                mirror = column * grid.shape[0] + row
                cells[mirror] = cells[at] if cells[mirror] == old else cells[mirror]
        return grid._replace(cells=cells)


def jiggled(value: Any, rng: random.Random) -> Any:
    """Returns a value with its floats off by rounding error. Equal floats stay equal."""
    factors: dict[float, float] = {}

    def moved(part: Any, error: float) -> Any:
        if not isinstance(part, (float, complex)) or abs(part) % 1 == 0:
            return part
        return part * factors.setdefault(abs(part), 1 + rng.uniform(-error, error))

    def visit(part: Any) -> Any:
        if type(part) in (list, tuple):
            return type(part)(map(visit, part))
        if type(part) is dict:
            return {key: visit(each) for key, each in part.items()}
        grid = as_grid(part)
        if grid is None:
            return moved(part, 1e-15)
        error = 3e-7 if str(part.dtype).endswith(("float32", "complex64")) else 1e-15
        return grid._replace(cells=[moved(each, error) for each in grid.cells]).value()

    return visit(value)


def _twin(item: Any) -> Any:
    """Returns a value that is equal to this one but of another type, if there is one."""
    if type(item) is bool:
        return int(item)
    return bool(item) if type(item) is int and item in (0, 1) else item


def _rank(item: Any) -> tuple[Any, ...]:
    return (0, item) if type(item) in (int, float) else (1, repr(item)[:50])


def _is_path(text: str) -> bool:
    try:
        return len(text) > 1 and Path(text).exists()
    except (OSError, ValueError):
        return False
