"""Anneals a result by moving a row or a number at a time, which suits hard constraints too."""

import math
import random

import numpy as np

from rsi_sandbox.worker.solving.base import Objective, Optimiser, spreads
from rsi_sandbox.worker.solving.layout import Layout

_ONE, _ROW, _TRANSFER, _SWAP, _DRIFT = range(5)
"""A move changes one number, or a row; or passes an amount between two rows, or swaps them; or
follows the difference of two earlier averages of the state. Averaging leaves only the slow
motions, in which many numbers that hold each other must move together."""
_LOCAL_MOVES = (_ONE, _ROW, _TRANSFER)
_ACCEPTED_SHARE = 0.3  # Step sizes adapt until this share of the moves is accepted.
_ADAPTATION = 0.02
_WARM_SHARE = 0.72  # This share of a run cools slowly.
_WARM_COOLING = 0.15  # The temperature is multiplied by this over the slow part,
_FINAL_COOLING = 2e-3  # and by this over the rest.
_AVERAGES_KEPT = 30
_STEPS_PER_AVERAGE = 25  # For each number.
_MAX_AVERAGED_NUMBERS = 4000  # They are stored after every burst.
_PROBES = 200  # A greedy run ends with this many large moves, to measure `typical_loss`.


class Annealing(Optimiser):
    """Cools slowly for most of its `length`, then quickly. With no `temperature` it is greedy."""

    saved = ("_point", "_fitness", "_steps", "_sizes", "_count", "_losses", "_averages", "_sum")

    def __init__(
        self,
        layout: Layout,
        fitness: float,
        rng: np.random.Generator,
        *,
        length: int,
        temperature: float,
        polishes: bool = False,
    ) -> None:
        super().__init__(layout)
        self._random = random.Random(int(rng.integers(2**62)))
        self._length = length * len(layout.start)
        self._temperature = temperature
        self._warm_share = 0.0 if polishes else _WARM_SHARE
        self._point = layout.start.copy()
        self._fitness = fitness
        self._record = fitness
        self._count = 0
        self._sizes = spreads(layout)
        self._losses = np.zeros(0)
        self._cells = []  # Each is a table, one of its rows, and a position in that row.
        for array in layout.tables():
            table = array.tolist()
            self._cells += [(table, row, number) for row in table for number in range(len(row))]
        # The numbers of a column share their step sizes, which are relative to their spread.
        self._steps = np.full((_DRIFT + 1, len(layout.start)), 1e-3 if polishes else 0.3)
        self._averages = np.zeros((0, len(self._point)))
        self._sum = np.zeros_like(self._point)

    @property
    def typical_loss(self) -> float:
        """Returns what a large move costs at the end of a greedy run, as a unit of temperature."""
        return float(np.quantile(self._losses, 0.8)) if len(self._losses) else 0.0

    def step(self, objective: Objective) -> None:
        self._count += 1
        if self._count > self._length:
            self._probe(objective)
            return
        progress = self._count / self._length
        self._add_to_average()
        point, move, column = self._moved(self._choose_move())
        fitness = objective(point)
        luck = self._temperature_at(progress) * math.log(1.0 - self._random.random())
        is_accepted = fitness > -math.inf and fitness - self._fitness >= luck
        if is_accepted:
            self._point = point
            self._fitness = fitness
            # The first warm steps are still near the start, and would hide where this run ends.
            if progress >= self._warm_share or fitness > self._record or not self._temperature:
                self.note(point, fitness)
        step = self._steps[move, column] * math.exp(_ADAPTATION * (is_accepted - _ACCEPTED_SHARE))
        self._steps[move, column] = min(max(step, 1e-12), 3.0)
        self.is_done = self._count == self._length and self._temperature > 0

    def _add_to_average(self) -> None:
        self._sum += self._point
        steps = _STEPS_PER_AVERAGE * len(self._point)
        if self._count % steps == 0:
            kept = min(max(_MAX_AVERAGED_NUMBERS // len(self._point), 3), _AVERAGES_KEPT)
            self._averages = np.vstack([self._averages, self._sum / steps])[-kept:]
            self._sum = np.zeros_like(self._point)

    def _temperature_at(self, progress: float) -> float:
        if progress < self._warm_share:
            return float(self._temperature * _WARM_COOLING ** (progress / self._warm_share))
        late = (progress - self._warm_share) / (1 - self._warm_share)
        return float(self._temperature * _WARM_COOLING * _FINAL_COOLING**late)

    def _choose_move(self) -> int:
        draw = self._random.random()
        if self.layout.is_whole:
            if draw < 0.5:
                return _SWAP  # After a swap, a permutation is still a permutation.
        elif draw < 0.25 and len(self._averages) > 2:
            return _DRIFT
        return self._random.choice(_LOCAL_MOVES)

    def _moved(self, move: int, step: float | None = None) -> tuple[np.ndarray, int, int]:
        """Returns the point after a move, with the row and the column of that move's step size."""
        point = self._point.copy()
        gauss = self._random.gauss
        table, row, number = self._random.choice(self._cells)
        other = self._random.choice(table)
        place = row[number]
        column = table[0][number]
        if move == _DRIFT:
            first, second = self._averages[self._random.sample(range(len(self._averages)), 2)]
            return point + self._steps[move, 0] * gauss(0, 1) * (first - second), move, 0
        if move == _ROW:
            column = table[0][0]
            for each, top in zip(row, table[0], strict=True):
                size = self._steps[_ROW, column] * self._steps[_ONE, top] * self._sizes[each]
                point[each] += self._rounded(gauss(0, size))
            return point, move, column
        if move == _SWAP and other is not row:
            point[row] = self._point[other]
            point[other] = self._point[row]
            return point, move, column
        change = self._rounded(gauss(0, (step or self._steps[move, column]) * self._sizes[place]))
        point[place] += change
        if move == _TRANSFER and other is not row:
            point[other[number]] -= change
        return point, move, column

    def _rounded(self, change: float) -> float:
        if self.layout.is_whole:
            return math.copysign(math.ceil(abs(change)), change)
        return change

    def _probe(self, objective: Objective) -> None:
        point, _, _ = self._moved(_ONE, step=2.0)
        loss = self._fitness - objective(point)
        if 0 < loss < math.inf:
            self._losses = np.append(self._losses, loss)
        self.is_done = self._count >= self._length + _PROBES
