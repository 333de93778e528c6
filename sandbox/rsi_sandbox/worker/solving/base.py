"""Defines what the optimisers share: their interface, and how their state is saved."""

import io
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from rsi_sandbox.worker.solving.layout import Layout

Objective = Callable[[np.ndarray], float]
"""Gives a vector's fitness, where higher is better and a failure is minus infinity."""


class Optimiser(ABC):
    """Is one run of a method, which can be saved and continued in a later burst."""

    saved: tuple[str, ...]  # The attributes to save. Stored runs depend on their names.

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.best = layout.start.copy()
        self.best_fitness = -math.inf
        self.is_done = False

    @abstractmethod
    def step(self, objective: Objective) -> None:
        """Makes one evaluation."""

    def dump(self) -> bytes:
        """Returns the state from which `load` goes on."""
        file = io.BytesIO()
        np.savez_compressed(file, **self._state())
        return file.getvalue()

    def load(self, data: bytes) -> None:
        """Goes on from a saved state, unless the function now returns another count of numbers."""
        arrays: Any = np.load(io.BytesIO(data))
        if arrays["best"].shape == self.best.shape:
            self._restore({name: a if a.ndim else a.item() for name, a in arrays.items()})

    def note(self, vector: np.ndarray, fitness: float) -> None:
        """Keeps a vector if it is the best so far."""
        if fitness > self.best_fitness:
            self.best = vector.copy()
            self.best_fitness = fitness

    def _state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*self.saved, "best", "best_fitness")}

    def _restore(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)


def spreads(layout: Layout) -> np.ndarray:
    """Returns a size for each number: its column's spread, or a part of its size, or else 1."""
    sizes = np.ones_like(layout.start)
    for table in layout.tables():
        values = layout.start[table]
        size = np.maximum(values.std(0), np.abs(values).mean(0) / 4)
        sizes[table] = np.where(size > 0, size, 1.0)
    return np.maximum(sizes, 1.0) if layout.is_whole else sizes
