"""Runs many simulated searches on every core, as a stage that can be stopped and resumed."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from rsi_engine.core import events
from rsi_engine.labs.controller import simulation
from rsi_engine.labs.controller.simulation import Simulation
from rsi_engine.rl.stage import ProgressSpan, Stage, StageResult, StateDict
from rsi_engine.util.machine import cores

_ToRows = Callable[[simulation.SimulationResult], list[list[float]]]


class SimulationStage(Stage):
    """Returns each simulation's best scores, or else the rows that `to_rows` makes of them all.

    Those rows are not saved along the way, so with `to_rows` a resume starts the stage again.
    """

    def __init__(
        self, label: str, runs: list[Simulation], span: ProgressSpan, to_rows: _ToRows | None = None
    ) -> None:
        self._label, self._runs, self._span = label, runs, span
        self._to_rows, self._rows = to_rows, list[list[float]]()
        self._best = np.full((len(runs), 1 + simulation.POINTS), np.nan)

    def state_dict(self) -> StateDict:
        return {} if self._to_rows else {"best": self._best}

    def run(self) -> Iterator[list[events.Event]]:
        start, total = int(np.isfinite(self._best[:, 0]).sum()), len(self._runs)
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(cores(), context, initializer=simulation.end_with_parent)
        try:
            results = pool.map(simulation.play, self._runs[start:])
            for count, result in enumerate(results, start + 1):
                self._best[count - 1] = result.best
                self._rows += self._to_rows(result) if self._to_rows else []
                text = f"Played {count} of {total} {self._label} searches."
                done = float(np.interp(count, (0, total), self._span))
                is_reported = count % max(total // 20, 1) == 0
                yield [events.Noticed(text=text, done=done)] if is_reported else []
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def result(self) -> StageResult:
        return StageResult(self._rows if self._to_rows else self._best.tolist())
