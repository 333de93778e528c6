"""Gives one plain form to every block of numbers: nested lists, arrays, tensors and matrices."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..observing.arrays import is_instance, is_sparse

Shape = tuple[int, ...]
CORNER = 24  # Of a large matrix, only so many rows and columns are examined closely.
_MAX_CELLS = 4_000_000


class Grid(NamedTuple):
    """Holds numbers row by row. `make` turns a shape and cells back into the original's kind."""

    shape: Shape
    cells: list[Any]
    make: Callable[[Shape, list[Any]], Any]

    @property
    def is_square(self) -> bool:
        """Says whether this is a square matrix."""
        return len(self.shape) == 2 and self.shape[0] == self.shape[1]

    def value(self) -> Any:
        """Returns the grid as the kind of value that it came from."""
        return self.make(self.shape, self.cells)

    def rows(self, limit: int | None = None) -> list[list[Any]]:
        """Returns the runs of cells along the last axis, or only the first few."""
        width = max(self.shape[-1], 1)
        return [self.cells[at : at + width] for at in range(0, len(self.cells), width)[:limit]]

    def take(self, picks: Sequence[Sequence[int]]) -> Grid:
        """Returns the grid with, along each axis, only the picked positions, in that order."""
        offsets = [0]
        for length, positions in zip(self.shape, picks):
            offsets = [offset * length + at for offset in offsets for at in positions]
        return Grid(tuple(map(len, picks)), [self.cells[at] for at in offsets], self.make)


def as_grid(value: Any) -> Grid | None:
    """Returns a value as a grid, or None. A flat list is none, since it may hold anything."""
    if type(value) in (list, tuple):
        return _from_lists(value)
    if is_instance(value, "numpy", "ndarray") and type(value).__name__ == "ndarray":
        if value.dtype.kind in "biufc" and value.ndim and value.size <= _MAX_CELLS:
            return Grid(value.shape, value.ravel().tolist(), _array_maker(value.dtype))
    elif is_instance(value, "torch", "Tensor"):
        if value.ndim and value.numel() <= _MAX_CELLS and not value.is_sparse:
            return Grid(tuple(value.shape), value.flatten().tolist(), _tensor_maker(value))
    elif is_sparse(value) and math.prod(value.shape) <= _MAX_CELLS:
        cells = value.toarray().ravel().tolist()
        make = _array_maker(value.dtype)
        return Grid(value.shape, cells, lambda shape, cells: type(value)(make(shape, cells)))
    return None


def is_table(value: Any) -> bool:
    """Says whether a value is a pandas table or column."""
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "pandas", "Series")


def take_rows(table: Any, positions: Sequence[int]) -> Any:
    """Returns some rows of a table, under its first labels if it has enough of them."""
    taken = table.iloc[list(positions)]
    if len(taken) > len(table):
        return taken.reset_index(drop=True)
    return taken.set_axis(table.index[: len(taken)], axis=0)


def _array_maker(dtype: Any) -> Callable[[Shape, list[Any]], Any]:
    return lambda shape, cells: sys.modules["numpy"].array(cells, dtype).reshape(shape)


def _tensor_maker(tensor: Any) -> Callable[[Shape, list[Any]], Any]:
    def make(shape: Shape, cells: list[Any]) -> Any:
        return tensor.new_tensor(cells).reshape(shape).requires_grad_(tensor.requires_grad)

    return make


def _from_lists(value: Any) -> Grid | None:
    shape: list[int] = []
    kinds = []
    level = [value]
    while True:
        found = set(map(type, level))
        if found not in ({list}, {tuple}):
            break
        if len(set(map(len, level))) != 1 or not level[0] or len(shape) > 5:
            return None
        shape.append(len(level[0]))
        kinds.append(found.pop())
        level = list(itertools.chain.from_iterable(level))
    is_numeric = all(issubclass(kind, (int, float, complex)) for kind in found)
    if len(shape) < 2 or not is_numeric:
        return None

    def make(shape: Shape, cells: list[Any]) -> Any:
        for kind, length in reversed(list(zip(kinds, shape))):
            starts = range(0, len(cells), max(length, 1))
            cells = [kind(cells[at : at + length]) for at in starts]
        return cells[0] if cells else kinds[0]()

    return Grid(tuple(shape), level, make)
