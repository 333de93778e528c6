"""The optimiser's coordinates: in them, a step of one size suits every constant.

A weight is divided by the spread of what it multiplies, and its sum's offset makes up for the mean,
as if the policy's inputs were standardised. An entry of a table is measured in its column's spread,
and any other constant in its own size.
"""

import ast
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rsi_engine.operators.tune.chain import CMAConfig
from rsi_engine.operators.tune.optimiser import Vector
from rsi_engine.operators.tune.terms import Term
from rsi_engine.programs.constants import Constant
from rsi_engine.programs.source import Source

_FEWEST_ROWS = 6
_SMALL_OFFSET = 0.15
_NEWS = 0.3
"""The weight of a new measurement beside the older ones."""


class Scales:
    """`basis @ point` gives the constants' values. `moments` are as `terms.measure` gives them."""

    def __init__(
        self, terms: dict[int, Term], units: Vector, moments: Vector, config: CMAConfig
    ) -> None:
        self._terms, self._units, self._moments, self._config = terms, units, moments, config
        self.basis = np.diag(units)
        for weights, offset in _sums(terms, moments):
            spreads = _spreads(moments[weights], is_centred=config.centred and offset is not None)
            self.basis[weights, weights] /= spreads
            if config.centred and offset is not None:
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
        values = np.array([constant.value for constant in constants])
        units = np.where(values == 0, 1.0, np.abs(values))
        for column in _columns(source, constants):
            units[column] = statistics.pstdev(values[column].tolist()) or units[column]
        for weights, offset in _sums(terms, moments):
            spreads = _spreads(moments[weights], is_centred=config.centred and offset is not None)
            size = float(np.linalg.norm(values[weights] * spreads)) or 1.0
            units[weights if offset is None else [*weights, offset]] = size / math.sqrt(
                len(weights)
            )
            if offset is not None and not config.centred:
                units[offset] *= _SMALL_OFFSET
        is_whole = [constant.is_whole for constant in constants]
        return cls(
            terms,
            np.where(is_whole, np.maximum(units, 1 / config.step_size), units),
            moments,
            config,
        )

    def with_news(self, moments: Vector) -> "Scales":
        """As a policy gets better, what it sees changes: a steady pole has small angles."""
        blend = (1 - _NEWS) * self._moments + _NEWS * moments
        return Scales(
            self._terms, self._units, np.where(np.isnan(blend), self._moments, blend), self._config
        )

    def measured(self) -> list[int]:
        """The weights and offsets of the sums that were measured."""
        sums = _sums(self._terms, self._moments)
        return [p for weights, offset in sums for p in (*weights, offset) if p is not None]

    def resolution(self, covariance: Vector) -> Vector:
        """For each value, how far it may move while the others stay: smaller moves do not count."""
        inverse = np.linalg.inv(self.basis)
        precision = inverse.T @ np.linalg.pinv(covariance, rcond=1e-18, hermitian=True) @ inverse
        return np.asarray(1 / np.sqrt(np.abs(np.diag(precision)) + 1e-30))

    def dump(self) -> bytes:
        return np.column_stack([self._units, self._moments]).astype("<f8").tobytes()

    @classmethod
    def load(cls, terms: dict[int, Term], data: bytes, config: CMAConfig) -> "Scales":
        table = np.frombuffer(data, "<f8").reshape(-1, 3)
        return cls(terms, table[:, 0], table[:, 1:], config)


def _sums(terms: dict[int, Term], moments: Vector) -> list[tuple[list[int], int | None]]:
    """For each sum that was measured: its weights, and its offset if it has one."""
    weights = defaultdict[ast.AST, list[int]](list)
    for place, term in terms.items():
        if term.factor and not math.isnan(moments[place, 0]):
            weights[term.total].append(place)
    offsets = {term.total: place for place, term in terms.items() if not term.factor}
    return [(places, offsets.get(total)) for total, places in weights.items()]


def _spreads(moments: Vector, *, is_centred: bool) -> Vector:
    """With no offset to make up for its mean, a factor's whole size counts."""
    means, squares = moments.T
    variances = np.maximum(squares - means**2, (0.1 * means) ** 2) if is_centred else squares
    return np.where(variances > 1e-18, np.sqrt(np.abs(variances)), 1.0)


def _columns(source: Source, constants: Sequence[Constant]) -> list[list[int]]:
    places = {constant.end: place for place, constant in enumerate(constants)}
    columns = defaultdict[tuple[ast.AST, int], list[int]](list)
    for row in source.editable:
        table = source.parent[row]
        if isinstance(row, ast.List | ast.Tuple) and isinstance(table, ast.List | ast.Tuple):
            for number, entry in enumerate(row.elts):
                if (place := places.get(source.span(entry)[1])) is not None:
                    columns[table, number].append(place)
    return [column for column in columns.values() if len(column) >= _FEWEST_ROWS]
