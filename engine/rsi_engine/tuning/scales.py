"""Chooses the coordinates that CMA-ES works in, so that one step size suits every constant.

A weight is divided by the spread of the input that it multiplies, and the offset of its sum makes
up for that input's mean, as if the policy's inputs were standardised. A number in a table is scaled
by its column's spread, and any other constant by its own size.
"""

import ast
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rsi_engine.files.source import Source
from rsi_engine.tuning.cma_config import CMAConfig
from rsi_engine.tuning.constants import Constant
from rsi_engine.tuning.optimiser import Vector
from rsi_engine.tuning.terms import Term

_MIN_TABLE_ROWS = 6
_NEW_WEIGHT = 0.3  # A new measurement of the inputs has this weight in their running average.


class Scales:
    """Maps a point to the constants' values, as `basis @ point`.

    `moments` has a row for each constant: the mean and the mean square of its input, or NaN.
    """

    def __init__(self, terms: dict[int, Term], units: Vector, moments: Vector) -> None:
        self._terms = terms
        self._units = units
        self._moments = moments
        self.basis = np.diag(units)
        for weights, offset in _sums(terms, moments):
            spreads = _spreads(moments[weights], is_centred=offset is not None)
            self.basis[weights, weights] /= spreads
            if offset is not None:
                self.basis[offset, weights] = -units[weights] * moments[weights, 0] / spreads

    @classmethod
    def first(
        cls,
        source: Source,
        constants: Sequence[Constant],
        terms: dict[int, Term],
        moments: Vector,
        config: CMAConfig,
    ) -> "Scales":
        """Chooses the scales for a new chain."""
        values = np.array([constant.value for constant in constants])
        units = np.where(values == 0, 1.0, np.abs(values))
        for column in _columns(source, constants):
            units[column] = statistics.pstdev(values[column].tolist()) or units[column]
        for weights, offset in _sums(terms, moments):
            spreads = _spreads(moments[weights], is_centred=offset is not None)
            size = float(np.linalg.norm(values[weights] * spreads))
            if not size:  # An offset that stands alone is then all that shows the sum's scale.
                size = 1.0 if offset is None else float(units[offset])
            members = weights if offset is None else [*weights, offset]
            units[members] = size / math.sqrt(len(weights))
        is_whole = [constant.is_whole for constant in constants]
        units = np.where(is_whole, np.maximum(units, 1 / config.step_size), units)
        return cls(terms, units, moments)

    def updated(self, moments: Vector) -> "Scales":
        """Blends in new moments, since a better policy sees other inputs, such as small angles."""
        blend = (1 - _NEW_WEIGHT) * self._moments + _NEW_WEIGHT * moments
        blend = np.where(np.isnan(blend), self._moments, blend)
        return Scales(self._terms, self._units, blend)

    def measured(self) -> list[int]:
        """Returns the indices of the weights and offsets in sums whose inputs were measured."""
        sums = _sums(self._terms, self._moments)
        return [p for weights, offset in sums for p in (*weights, offset) if p is not None]

    def resolution(self, covariance: Vector) -> Vector:
        """Returns, for each constant, the smallest change that matters. It is rounded to that."""
        inverse = np.linalg.inv(self.basis)
        precision = inverse.T @ np.linalg.pinv(covariance, rcond=1e-18, hermitian=True) @ inverse
        return np.asarray(1 / np.sqrt(np.abs(np.diag(precision)) + 1e-30))

    def dump(self) -> bytes:
        """Returns the scales in the form that a run stores."""
        return np.column_stack([self._units, self._moments]).astype("<f8").tobytes()

    @classmethod
    def load(cls, terms: dict[int, Term], data: bytes) -> "Scales":
        """Reads what `dump` returned."""
        table = np.frombuffer(data, "<f8").reshape(-1, 3)
        return cls(terms, table[:, 0], table[:, 1:])


def _sums(terms: dict[int, Term], moments: Vector) -> list[tuple[list[int], int | None]]:
    """Returns the indices of each measured sum's weights, and of its offset if it has one."""
    weights = defaultdict[ast.AST, list[int]](list)
    for place, term in terms.items():
        if term.factor and not math.isnan(moments[place, 0]):
            weights[term.total].append(place)
    offsets = {term.total: place for place, term in terms.items() if not term.factor}
    return [(places, offsets.get(total)) for total, places in weights.items()]


def _spreads(moments: Vector, *, is_centred: bool) -> Vector:
    """Returns each input's standard deviation or, if it is not centred, its root mean square."""
    means, squares = moments.T
    variances = squares
    if is_centred:
        variances = np.maximum(squares - means**2, (0.1 * means) ** 2)
    return np.where(variances > 1e-18, np.sqrt(np.abs(variances)), 1.0)


def _columns(source: Source, constants: Sequence[Constant]) -> list[list[int]]:
    """Returns the indices of the constants in each column of a long table."""
    places = {constant.end: place for place, constant in enumerate(constants)}
    columns = defaultdict[tuple[ast.AST, int], list[int]](list)
    for row in source.editable:
        table = source.parent[row]
        if isinstance(row, ast.List | ast.Tuple) and isinstance(table, ast.List | ast.Tuple):
            for number, entry in enumerate(row.elts):
                _, end = source.span(entry)
                if end in places:
                    columns[table, number].append(places[end])
    return [column for column in columns.values() if len(column) >= _MIN_TABLE_ROWS]
