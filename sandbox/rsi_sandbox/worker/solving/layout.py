"""Converts between what a function returns and one vector of its numbers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

MAX_NUMBERS = 5000
_LINE_WIDTH = 88


class Unsuitable(Exception):
    """Says why a function's result cannot be optimised."""


class _Part(NamedTuple):
    """Describes a number, an array, or a list of numbers or of equally long rows of them."""

    sample: Any
    places: np.ndarray  # Its indices in the vector, in its own shape.
    sums: "_Part | None" = None  # If set, it is the sum of that part, and has no place of its own.


class Layout:
    """Describes a result: one part, or a tuple, list or dict of parts and of other plain values."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._is_one_part = _as_array(value) is not None
        if self._is_one_part:
            self._items = [value]
        elif isinstance(value, dict):
            self._items = list(value.values())
        elif isinstance(value, tuple | list):
            self._items = list(value)
        else:
            raise Unsuitable("it returns no numbers")
        arrays = [_as_array(item) for item in self._items]
        numbers: list[float] = []
        self._parts: list[_Part | None] = []
        for item, array in zip(self._items, arrays, strict=True):
            if array is None:
                self._parts.append(None)
            elif summed := self._summed_part(array, numbers):
                self._parts.append(_Part(item, np.zeros(0, int), summed))
            else:
                places = len(numbers) + np.arange(array.size).reshape(array.shape)
                self._parts.append(_Part(item, places))
                numbers += array.ravel().tolist()
        count = len(numbers)
        if not 0 < count <= MAX_NUMBERS:
            raise Unsuitable(f"it returns {count:,} numbers, and 1 to {MAX_NUMBERS:,} would do")
        self.start = np.array(numbers, float)
        self.is_whole = all(array.dtype.kind != "f" for array in arrays if array is not None)

    def tables(self) -> list[np.ndarray]:
        """Groups the indices into tables with a row for each thing, such as a circle."""
        by_length: dict[int, list[np.ndarray]] = {}
        for part in self._parts:
            if part and part.places.size:
                rows = len(part.places) if part.places.ndim else 1
                by_length.setdefault(rows, []).append(part.places.reshape(rows, -1))
        return [np.hstack(columns) for columns in by_length.values()]

    def build(self, vector: np.ndarray) -> Any:
        """Returns a value like the function's own, which holds these numbers."""
        numbers = vector.round().astype(int) if self.is_whole else vector
        pairs = zip(self._items, self._parts, strict=True)
        items = [_filled(part, numbers) if part else item for item, part in pairs]
        if self._is_one_part:
            return items[0]
        if isinstance(self._value, dict):
            return dict(zip(self._value, items, strict=True))
        return type(self._value)(items)

    def _summed_part(self, array: np.ndarray, numbers: list[float]) -> _Part | None:
        """Finds the list that a number is the total of, since a scorer may check that it is."""
        if array.ndim != 0 or array.dtype.kind != "f":
            return None
        for part in filter(None, self._parts):
            is_list = part.places.ndim == 1 and len(part.places) > 1
            if is_list and math.isclose(array, sum(numbers[n] for n in part.places)):
                return part
        return None


def _as_array(value: Any) -> np.ndarray | None:
    """Returns a part's numbers, or None if the value is no part."""
    if isinstance(value, tuple | list) and any(isinstance(each, np.ndarray) for each in value):
        return None
    try:
        array = np.asarray(value)
    except (ValueError, OverflowError):  # Its rows differ in length.
        return None
    is_numeric = array.dtype.kind in "iuf" and array.size and np.isfinite(array).all()
    return array if is_numeric else None


def _filled(part: _Part, numbers: np.ndarray) -> Any:
    if part.sums:
        return float(numbers[part.sums.places].sum())
    if isinstance(part.sample, np.ndarray):
        return np.asarray(numbers[part.places])
    return _shaped_like(part.sample, numbers[part.places].tolist())


def _shaped_like(sample: Any, values: Any) -> Any:
    if not isinstance(sample, tuple | list):
        return values
    if isinstance(sample[0], tuple | list):
        values = map(_shaped_like, sample, values)
    return type(sample)(values)


def to_source(value: Any) -> str:
    """Writes a value as a Python expression, exactly, with a line for each row. It needs `np`."""
    return "\n".join(_lines(value))


def _lines(value: Any) -> Iterator[str]:
    is_array = isinstance(value, np.ndarray)
    items = value.tolist() if is_array else value
    text = f"np.array({items!r})" if is_array else repr(value)
    is_short = len(text) < _LINE_WIDTH and (is_array or "array(" not in text)
    if is_short or not isinstance(items, tuple | list | dict):
        yield text
        return
    brackets = {tuple: ("(", ")"), list: ("[", "]"), dict: ("{", "}")}[type(items)]
    opening, closing = ("np.array([", "])") if is_array else brackets
    yield opening
    for item in items:
        if isinstance(items, dict):
            entry = f"{item!r}: {to_source(items[item])},"
        else:
            entry = f"{to_source(item)},"
        for line in entry.split("\n"):
            yield f"    {line}"
    yield closing
