"""Plays many searches, on every core, as a stage that can be stopped and resumed."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from rsi_engine.core.events import Event
from rsi_engine.labs.controller import simulation
from rsi_engine.rl.session import Saved, StageResult
from rsi_engine.util.machine import cores


class Bouts:
    """Its result is each bout's best scores, or else whatever `keep` makes of it."""

    def __init__(
        self,
        bouts: Sequence[simulation.Simulation],
        tell: Callable[[int], list[Event]],
        keep: Callable[[simulation.SimulationResult], list[list[float]]] | None = None,
    ) -> None:
        """`tell` gets the number that are done. What `keep` makes is not saved along the way."""
        self._bouts, self._tell, self._keep = bouts, tell, keep
        self._best = np.full((len(bouts), 1 + simulation.POINTS), np.nan)
        self._kept: list[list[float]] = []

    def saved(self) -> Saved:
        return {} if self._keep else {"best": self._best}

    def restore(self) -> None: ...

    def run(self) -> Iterator[list[Event]]:
        done, context = (
            int(np.isfinite(self._best[:, 0]).sum()),
            multiprocessing.get_context("spawn"),
        )
        pool = ProcessPoolExecutor(cores(), context, initializer=simulation.end_with_parent)
        try:
            for number, played in enumerate(pool.map(simulation.play, self._bouts[done:]), done):
                self._best[number] = played.best
                self._kept += self._keep(played) if self._keep else []
                yield self._tell(number + 1)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def outcome(self) -> StageResult:
        return StageResult([], self._kept if self._keep else self._best.tolist())
