"""Lays a space out as points, each of whose coordinates runs from 0 to 1, and draws such points."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from rsi_engine.config.space import Choices, Domain, Value
from rsi_engine.tuning.trials import Values
from rsi_engine.util.gaussian_process import Array

_MAX_LEVELS = 200  # A whole range with more values than this is as good as continuous.


class Coordinates:
    """Converts between values and points. A category's coordinate only tells it from the others."""

    def __init__(self, domains: Mapping[str, Domain], rng: np.random.Generator) -> None:
        self._domains = domains
        self._rng = rng
        self.size = len(domains)
        self.is_category = np.array([not each.is_ordered for each in domains.values()])
        self._levels = {
            column: np.array([domain.position_of(value) for value in _every_value(domain)])
            for column, domain in enumerate(domains.values())
            if isinstance(domain, Choices) or domain.size <= _MAX_LEVELS
        }
        # A step must be more than half of the gap between two levels, or it is rounded away.
        self._shortest_steps = np.array([0.51 / max(each.size - 1, 1) for each in domains.values()])

    def point_of(self, values: Values) -> list[float]:
        """Returns the point that stands for some values, which need not be in their domains."""
        return [domain.position_of(values[name]) for name, domain in self._domains.items()]

    def values_at(self, point: Array, kept: Values) -> Values:
        """Returns the values at a point. Any of `kept` that lies there is not rounded."""
        values: Values = {}
        for (name, domain), position in zip(self._domains.items(), point.tolist(), strict=True):
            is_kept = domain.holds(kept[name]) and domain.position_of(kept[name]) == position
            values[name] = kept[name] if is_kept else domain.value_at(position)
        return values

    def every_combination(self) -> Iterator[Values]:
        """Yields all of the space's values, or none if they are too many to list."""
        if len(self._levels) == self.size:
            for values in itertools.product(*map(_every_value, self._domains.values())):
                yield dict(zip(self._domains, values, strict=True))

    def anywhere(self, count: int) -> Array:
        """Draws points evenly from the whole space."""
        points = self._rng.random((count, self.size))
        for column, levels in self._levels.items():
            points[:, column] = self._rng.choice(levels, count)
        return points

    def near(self, centres: Array, spreads: Array | float, shares: Array | float) -> Array:
        """Moves about this share of each centre's coordinates, and at least one, at random."""
        count = len(centres)
        moves = self._rng.random(centres.shape) < shares
        moves[np.arange(count), self._rng.integers(self.size, size=count)] = True
        moves |= self.is_category & (centres < 0)  # The start may have a value that is no choice.
        steps = spreads * self._rng.normal(size=centres.shape)
        steps = np.sign(steps) * np.maximum(np.abs(steps), self._shortest_steps)
        moved = np.where(self.is_category, self.anywhere(count), centres.clip(0, 1) + steps)
        return self._snapped(np.where(moves, moved, centres))

    def _snapped(self, points: Array) -> Array:
        points = points.clip(0, 1)
        for column, levels in self._levels.items():
            middles = (levels[1:] + levels[:-1]) / 2
            points[:, column] = levels[np.searchsorted(middles, points[:, column])]
        return points


def _every_value(domain: Domain) -> list[Value]:
    if isinstance(domain, Choices):
        return list(domain.values)
    return list(range(int(domain.low), int(domain.high) + 1))
