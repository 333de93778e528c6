"""Runs many short searches on every core, as a stage that can be stopped and resumed."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from rsi_engine.runs import events
from rsi_engine.training.algorithms.stage import ProgressSpan, Stage, StageResult, StateDict
from rsi_engine.training.labs.controller.trial import POINTS, Trial, TrialResult, play
from rsi_engine.util.machine import cores

_ToRows = Callable[[TrialResult], list[list[float]]]


class TrialStage(Stage):
    """Returns each trial's gains, or else the rows that `to_rows` makes of them all.

    Those rows are not saved along the way, so with `to_rows` a resume starts the stage again.
    """

    def __init__(
        self, label: str, runs: list[Trial], span: ProgressSpan, to_rows: _ToRows | None = None
    ) -> None:
        self._label = label
        self._runs = runs
        self._span = span
        self._to_rows = to_rows
        self._rows: list[list[float]] = []
        self._gains = np.full((len(runs), POINTS), np.nan)

    def state_dict(self) -> StateDict:
        if self._to_rows:
            return {}
        return {"gains": self._gains}

    def run(self) -> Iterator[list[events.Event]]:
        start = int(np.isfinite(self._gains[:, 0]).sum())
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(cores(), context, initializer=_end_with_parent)
        try:
            for count, result in enumerate(pool.map(play, self._runs[start:]), start + 1):
                self._gains[count - 1] = result.gains
                if self._to_rows:
                    self._rows += self._to_rows(result)
                yield self._progress(count)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def result(self) -> StageResult:
        if self._to_rows:
            return StageResult(self._rows)
        return StageResult(self._gains.tolist())

    def _progress(self, count: int) -> list[events.Event]:
        """Returns a notice after each twentieth of the trials, and otherwise nothing."""
        total = len(self._runs)
        if count % max(total // 20, 1):
            return []
        text = f"Played {count} of {total} {self._label} searches."
        done = float(np.interp(count, (0, total), self._span))
        return [events.Noticed(text=text, done=done)]


def _end_with_parent() -> None:
    """Makes a pool's process exit with its parent, so that it does not outlive a killed lab."""

    def wait() -> None:
        parent = multiprocessing.parent_process()
        if parent:
            parent.join()
            os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
