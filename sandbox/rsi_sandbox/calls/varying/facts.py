"""Lists what is true and what is false of a call's arguments, such as "#0 is symmetric".

A fact is left out where a value is too small to tell: any list of one item is sorted.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import defaultdict
from typing import Any

from ..observing.arrays import is_instance
from . import places
from .grids import CORNER, Grid, as_grid, is_table

_MAX_PARTS = 1500
_MAX_DEPTH = 4
_MAX_LINKS = 300_000
_MAX_MEASURES = 24
_MAX_FIELDS = 4  # A last axis no longer than this may be fields, such as x and y.
_ENOUGH_FOR_ORDER = 4
_ENOUGH_FOR_DISTINCT = 6
_KEY_LENGTHS = (8, 12, 16, 24, 32, 64)


class Facts:
    """Holds the facts of one call, and the types and a sample of what is at each place."""

    def __init__(self, given: places.Given) -> None:
        self.truths: dict[str, bool] = {}
        self.types: dict[str, set[str]] = defaultdict(set)
        self.samples: dict[str, Any] = {}
        self._sizes: dict[str, set[int]] = defaultdict(set)
        self._scalars: dict[str, Any] = {}
        self._numbers: dict[str, list[Any]] = defaultdict(list)
        self._parts_left = _MAX_PARTS
        for place, value in given.items():
            self._visit(value, place)
        for place, numbers in self._numbers.items():
            self._note_range(numbers, place)
        self._note_relations()

    def _note(self, place: str, fact: str, is_true: bool) -> None:
        key = f"{place} {fact}"
        self.truths[key] = bool(is_true) and self.truths.get(key, True)

    def _visit(self, value: Any, place: str) -> None:
        is_field = "[" not in place  # A long value must not keep the next one from being examined.
        self._parts_left = _MAX_PARTS if is_field else self._parts_left - 1
        self.samples.setdefault(place, value)
        self.types[place].add(f"{type(value).__name__}{getattr(value, 'dtype', '')}")
        if is_instance(value, "numpy", "number"):
            value = value.item()
        grid = as_grid(value)
        if grid:
            self._visit_grid(grid, place)
            if type(value) in (list, tuple):
                kinds = set(map(type, grid.cells))
                self.types[place + "[]" * len(grid.shape)].update(kind.__name__ for kind in kinds)
            # Lists of indices may be equally long in one call and not in the next.
            if type(value) is list and grid.cells and type(grid.cells[0]) is int:
                self._visit_container(value, place)
        elif type(value) in (int, float):
            self._numbers[place].append(value)
            if "[" not in place:
                self._scalars[place] = value
        elif type(value) in (str, bytes):
            self._visit_text(value, place)
        elif type(value) in (list, tuple, dict, set, frozenset) or is_table(value):
            self._visit_container(value, place)

    def _visit_text(self, text: Any, place: str) -> None:
        self._note_size(len(text), place)
        if type(text) is bytes:
            for length in _KEY_LENGTHS:
                self._note(place, f"has {length} bytes", len(text) == length)
        elif text:
            self._note(place, "is digits", text.isdigit())

    def _visit_container(self, value: Any, place: str) -> None:
        if not (type(value) is dict and places.has_fields(value)):
            self._note_size(len(value), place)
        if type(value) is tuple:
            for length in range(1, _MAX_FIELDS + 1):
                self._note(place, f"has {length} fields", len(value) == length)
        if type(value) is dict:
            self.types[f"{place} keys"].update(type(key).__name__ for key in value)
            if set(map(type, value)) == {int}:
                self._numbers[f"{place}.keys"] += value
        self._note_graph(value, place)
        is_sequence = type(value) in (list, tuple) and not places.has_fields(value)
        kinds = set(map(type, value)) if is_sequence else set()
        if kinds and all(issubclass(kind, (int, float)) and kind is not bool for kind in kinds):
            self.types[f"{place}[]"].update(kind.__name__ for kind in kinds)
            self.samples.setdefault(f"{place}[]", value[0])
            self._numbers[f"{place}[]"] += value
            self._note_run(list(value), place)
            return
        if kinds == {str}:
            self._note_order(list(value), place)
        for _, inner, part in places.parts(value, place):
            if self._parts_left < 0 and "[" in inner:
                self._note_types_within(value, place)
                break
            self._visit(part, inner)

    def _note_types_within(self, value: Any, place: str) -> None:
        """Notes the built-in types in nested lists that are too long to examine closely."""
        level = [value]
        for _ in range(_MAX_DEPTH):
            place += "[]"
            lists = (each for each in level if type(each) is list)
            level = list(itertools.islice(itertools.chain.from_iterable(lists), _MAX_LINKS))
            kinds = (each for each in set(map(type, level)) if each.__module__ == "builtins")
            self.types[place].update(kind.__name__ for kind in kinds)

    def _note_graph(self, value: Any, place: str) -> None:
        """Notes what would matter if the value listed each node's neighbours."""
        neighbours = _neighbours(value)
        if neighbours is None:
            return
        links = {(node, other) for node, others in neighbours.items() for other in others}
        if not links:
            return
        is_mutual = all((b, a) in links for a, b in links)
        # Short rows of one length are more likely a list of edges.
        widths = set(map(len, neighbours.values()))
        is_graph = is_mutual or len(widths) > 1 or max(widths) > _MAX_FIELDS
        self._note(place, "links both ways", is_mutual)
        self._note(
            place, "links its own nodes", is_graph and all(b in neighbours for _, b in links)
        )
        self._note(place, "links no node to itself", is_graph and all(a != b for a, b in links))

    def _note_size(self, size: int, place: str) -> None:
        self._sizes[f"{place} size"].add(size)
        # Any caller may pass an empty list or text, but an empty part is seldom meant.
        if not places.is_argument(place):
            self._note(place, "is not empty", size > 0)
            self._note(place, "has several items", size > 1)

    def _visit_grid(self, grid: Grid, place: str) -> None:
        for axis, length in enumerate(grid.shape):
            self._sizes[f"{place} size" + "'" * axis].add(length)
        self._note(place, "is not empty", bool(grid.cells))
        self._note(place, "has several items", min(grid.shape) > 1)
        if not grid.cells:
            return
        for width in range(1, _MAX_FIELDS + 1):
            self._note(place, f"is {width} wide", len(grid.shape) > 1 and grid.shape[-1] == width)
        if grid.is_square:
            self._note_matrix(grid, place)
        if complex in set(map(type, grid.cells[:100])):
            return
        self._numbers[f"{place}[]"] += grid.cells
        for row in grid.rows(CORNER):
            self._note_run(row, f"{place}[]" if len(grid.shape) > 1 else place)
        if len(grid.shape) > 1:
            rows = list(zip(*[iter(grid.cells)] * grid.shape[-1]))
            self._note_order(rows, place)
            self._note(place, "has a sum of 1", math.isclose(sum(grid.cells), 1, rel_tol=1e-6))
            self._note_columns(grid, rows, place)

    def _note_columns(self, grid: Grid, rows: list[tuple[Any, ...]], place: str) -> None:
        width = len(rows[0])
        for number in range(min(width, CORNER)):
            column = grid.cells[number::width]
            self._note_run(column, f"{place}[:]" if width > _MAX_FIELDS else f"{place}[{number}]")
            if width <= _MAX_FIELDS:
                self._numbers[f"{place}[{number}]"] += column
        if 1 < width <= _MAX_FIELDS:
            self._note(place, "has rising pairs", all(row[0] <= row[1] for row in rows))
            self._note(place, "has unequal pairs", all(row[0] != row[1] for row in rows))
            self._note_order([frozenset(row[:2]) for row in rows], f"{place} pairs", ranks=False)

    def _note_matrix(self, grid: Grid, place: str) -> None:
        size = min(grid.shape[0], CORNER)
        rows = grid.take([range(size)] * 2).rows()
        pairs = [(rows[i][j], rows[j][i]) for i in range(size) for j in range(i)]
        diagonal = [rows[i][i] for i in range(size)]
        is_symmetric = all(_is_close(a, b.conjugate()) for a, b in pairs)
        self._note(place, "is symmetric", is_symmetric)
        self._note(place, "is antisymmetric", all(_is_close(a, -b) for a, b in pairs))
        self._note(place, "is upper triangular", not any(a for a, _ in pairs))
        self._note(place, "is lower triangular", not any(b for _, b in pairs))
        self._note(place, "has a zero diagonal", not any(diagonal))
        self._note(place, "has a unit diagonal", all(_is_close(each, 1) for each in diagonal))
        self._note(place, "is zero only on its diagonal", all(a and b for a, b in pairs))
        self._note(place, "is definite", is_symmetric and _is_definite(rows, -1e-9))
        self._note(place, "is semidefinite", is_symmetric and _is_definite(rows, 1e-9))
        sums = [sum(map(abs, row)) for row in rows]
        is_dominant = all(2 * abs(each) > total for each, total in zip(diagonal, sums))
        self._note(place, "has a dominant diagonal", is_dominant)

    def _note_run(self, numbers: list[Any], place: str) -> None:
        """Notes what holds of one row of numbers."""
        self._note_order(numbers, place)
        if len(numbers) > 1:
            total = sum(numbers)
            self._note(place, "sums to 1", math.isclose(total, 1, rel_tol=1e-6))
            self._note(place, "sums to 0", abs(total) <= 1e-9 * sum(map(abs, numbers)))
            length = sum(map(operator.mul, numbers, numbers))
            self._note(place, "has a length of 1", math.isclose(length, 1, rel_tol=1e-6))
        if len(numbers) >= _ENOUGH_FOR_ORDER:
            gaps = list(map(operator.sub, numbers[1:CORNER], numbers))
            is_even = all(math.isclose(gap, gaps[0], rel_tol=1e-6) for gap in gaps)
            self._note(place, "is evenly spaced", is_even and isinstance(gaps[0], float))

    def _note_order(self, items: list[Any], place: str, *, ranks: bool = True) -> None:
        is_distinct = len(set(items)) == len(items)
        if len(items) >= _ENOUGH_FOR_DISTINCT or not is_distinct:
            self._note(place, "has no repeats", is_distinct)
        for fact, compare in (("rises", operator.le), ("falls", operator.ge)) if ranks else ():
            is_sorted = all(map(compare, items, items[1:]))
            if len(items) >= _ENOUGH_FOR_ORDER or not is_sorted:
                self._note(place, fact, is_sorted)

    def _note_range(self, numbers: list[Any], place: str) -> None:
        low = min(numbers)
        high = max(numbers)
        self._note(place, "is not negative", low >= 0)
        self._note(place, "is not positive", high <= 0)
        self._note(place, "is within 1", low >= -1 and high <= 1)
        self._note(place, "is whole", all(each % 1 == 0 for each in numbers[:200]))
        self._note(place, "is finite", low > -math.inf and high < math.inf)
        is_whole_number = isinstance(low, int) and places.is_argument(place.removesuffix("[]"))
        if not is_whole_number:  # Any caller may pass a count of zero.
            self._note(place, "is not zero", 0 not in numbers)
            self._note(place, "is below 1", high < 1)

    def _note_relations(self) -> None:
        for place, found in self._sizes.items():
            if "[" in place:
                self._note(place, "is the same in each", len(found) == 1)
        sizes = {place: min(found) for place, found in self._sizes.items() if len(found) == 1}
        measures = dict(itertools.islice({**self._scalars, **sizes}.items(), _MAX_MEASURES))
        self._compare_measures(measures)
        self._compare_runs(measures)

    def _compare_measures(self, measures: dict[str, Any]) -> None:
        for (first, a), (second, b) in itertools.permutations(measures.items(), 2):
            is_comparable = isinstance(a, int) == isinstance(b, int)
            # A count is often bounded by a size, but two sizes are seldom bound to each other.
            is_bound = first in self._scalars or first.rstrip("'") == second.rstrip("'")
            if is_comparable:
                self._note(first, f"= {second}", a == b)
                self._note(first, f"= {second} + 1", a == b + 1)
            if is_comparable and is_bound:
                self._note(first, f"< {second}", a < b)
                self._note(first, f"<= {second}", a <= b)

    def _compare_runs(self, measures: dict[str, Any]) -> None:
        runs = [each for each in self._numbers.items() if each[0] not in self._scalars]
        for place, numbers in runs[:_MAX_MEASURES]:
            if not isinstance(numbers[0], int):
                continue
            low = min(numbers)
            high = max(numbers)
            for name, measure in measures.items():
                self._note(place, f"can index {name}", low >= -1 and high < measure)
        totals = {place: sum(numbers) for place, numbers in runs[:8]}
        for (first, a), (second, b) in itertools.permutations(runs[:8], 2):
            self._note(first, f"sums as {second}", _is_close(totals[first], totals[second]))
            if len(a) == len(b):
                self._note(first, f"<= {second}", all(map(operator.le, a, b)))


def _neighbours(value: Any) -> dict[Any, Any] | None:
    """Returns a list or a dictionary of collections of names as a dictionary, or else None."""
    if type(value) not in (list, dict):
        return None
    by_node: dict[Any, Any] = value if type(value) is dict else dict(enumerate(value))
    if not set(map(type, by_node.values())) <= {list, tuple, set, dict}:
        return None
    if sum(map(len, by_node.values())) > _MAX_LINKS:
        return None
    kinds = set(map(type, itertools.chain.from_iterable(by_node.values())))
    return by_node if kinds <= {int, str} else None


def _is_close(a: Any, b: Any) -> bool:
    return bool(a == b or abs(a - b) <= 1e-7 * max(abs(a), abs(b)))


def _is_definite(rows: list[list[Any]], shift: float) -> bool:
    """Says whether elimination meets only positive pivots, once the diagonal is shifted."""
    scale = max(abs(each) for row in rows for each in row) or 1.0
    rows = [list(row) for row in rows]
    for at, row in enumerate(rows):
        pivot = row[at].real + shift * scale
        if not pivot > 0:
            return False
        for below in rows[at + 1 :]:
            factor = below[at] / pivot
            below[:] = [each - factor * above for each, above in zip(below, row)]
    return True
