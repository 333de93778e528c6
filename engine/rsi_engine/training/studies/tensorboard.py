"""Writes each seed's curves where `tensorboard --logdir` can read them."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from rsi_engine.runs import events
from rsi_engine.training.studies.reporting import MAX_SEEDS_LISTED
from rsi_engine.util.errors import explaining_os_errors


class TensorBoardLog:
    """Keeps a folder for each seed. TensorBoard drops what earlier files hold past `steps`."""

    def __init__(self, folder: Path, seeds: Sequence[int], steps: int) -> None:
        self._failure = f"Cannot write in {folder}"
        self._writers = []
        # With more seeds than this, a curve's points hold no value for each seed.
        if len(seeds) <= MAX_SEEDS_LISTED:
            with explaining_os_errors(self._failure):
                self._writers = [_open(folder / f"seed-{seed}", steps) for seed in seeds]

    def add(self, batch: Sequence[events.Event]) -> None:
        """Writes each seed's value of the curve points among these events."""
        if not batch:
            return
        with explaining_os_errors(self._failure):
            for event in batch:
                if isinstance(event, events.Observed):
                    self._add_point(event)
            for writer in self._writers:
                writer.flush()

    def _add_point(self, point: events.Observed) -> None:
        for writer, value in zip(self._writers, point.values, strict=True):
            if value is not None:
                _write(writer, step=int(point.x), summary=scalar(point.chart, value))


def _open(folder: Path, steps: int) -> Any:
    """Starts a new file of events in one seed's folder, which goes on from `steps`."""
    folder.mkdir(parents=True, exist_ok=True)
    number = len(list(folder.iterdir()))
    writer = RecordWriter(str(folder / f"events.out.tfevents.{number:06}"))
    _write(writer, file_version="brain.Event:2")
    _write(writer, step=steps + 1, session_log=SessionLog(status=SessionLog.START))
    return writer


def _write(writer: Any, **fields: Any) -> None:
    writer.write(Event(wall_time=time.time(), **fields).SerializeToString())
