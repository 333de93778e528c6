"""A study's process: reports to the engine, heeds it, and keeps checkpoints.

A study is a row of stages. A checkpoint holds the results of those that are done, and the whole
state of the one under way.
"""

import itertools
import os
import select
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

import msgspec
import torch

from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.rl import devices
from rsi_engine.rl.envs import Array
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError, UsageError

Saved = Mapping[str, Array | torch.Tensor]
"""Live arrays, which a resume fills in place. So a checkpoint loads on any device."""
_CHECKPOINT_SECONDS = 10
_MOST_BYTES = 16e9


class Stopping(Exception):
    pass


class Diverged(RunError):
    is_final = True

    def __init__(self, seed: int, steps: int) -> None:
        super().__init__(
            f"Training diverged: seed {seed}'s loss blew up by step {steps:,}. Start again with a "
            "lower --lr, and check that rewards and observations are finite."
        )


class StageResult(NamedTuple):
    news: list[Event]
    result: Any
    """Numbers, tensors, lists and dicts."""


class Stage(Protocol):
    @property
    def saved(self) -> Callable[[], Saved]: ...

    @property
    def restore(self) -> Callable[[], None]:
        """Called once `saved` has been filled in."""

    def run(self) -> Iterator[list[Event]]:
        """Each yield is a point at which a checkpoint may be taken."""

    @property
    def outcome(self) -> Callable[[], StageResult]: ...


class Session:
    def __init__(
        self,
        out: BinaryIO,
        orders: int | None,
        checkpoints: Path,
        last: str | None,
        device: torch.device,
    ) -> None:
        """`orders` is a descriptor on which the engine writes p (pause), g (go on) or s (stop)."""
        self._out, self._orders, self._folder, self.device = out, orders, checkpoints, device
        self.results_folder = RunFolder(checkpoints.parent).results
        self._results: dict[str, Any] = {}
        self._resumed: dict[str, Any] = {}
        self._number = int(Path(last).stem) if last else 0
        self._last_saved = time.monotonic()
        if last:
            try:
                self._resumed = torch.load(checkpoints / last, "cpu", weights_only=True)
            except Exception as error:  # It has no one kind of error for a bad file.
                raise RunError(f"{checkpoints / last} is damaged or missing.") from error
            self._results = self._resumed["results"]
        self._is_open = False

    def tell(self, *news: Event) -> None:
        """The first call says that the study is set up: what fails before it leaves no run."""
        if not self._is_open:
            self._is_open = True
            news = (events.Opened(pid=0, device=devices.describe(self.device)), *news)
        if news:
            self._out.write(msgspec.json.encode(news) + b"\n")
            self._out.flush()

    def notify(self, text: str) -> None:
        self.tell(events.Noticed(text=text, level="warning"))

    def stage(self, name: str, make: Callable[[], Stage]) -> Any:
        if name in self._results:
            return self._results[name]
        stage = make()
        if self._resumed.get("stage") == name:
            for key, live in stage.saved().items():
                torch.as_tensor(live).copy_(self._resumed["arrays"][key])
            stage.restore()
        for news in stage.run():
            self.tell(*news)
            is_stopping = self._must_stop()
            if is_stopping or time.monotonic() - self._last_saved > _CHECKPOINT_SECONDS:
                self._checkpoint(name, stage.saved())
            if is_stopping:
                raise Stopping
        news, self._results[name] = stage.outcome()
        self.tell(*news)
        self._checkpoint(None, {})
        return self._results[name]

    def _must_stop(self) -> bool:
        is_paused = False
        while (
            self._orders is not None
            and select.select([self._orders], [], [], None if is_paused else 0)[0]
        ):
            if not (order := os.read(self._orders, 1)):
                os._exit(1)  # The engine is dead, and another may start at any moment.
            if order == b"s":
                return True
            is_paused = order == b"p"
        return False

    def _checkpoint(self, stage: str | None, arrays: Saved) -> None:
        self._number += 1
        path = self._folder / f"{self._number}.pt"
        draft = path.with_suffix(f".{os.getpid()}.new")
        tensors = {key: torch.as_tensor(live).cpu() for key, live in arrays.items()}
        try:
            self._folder.mkdir(exist_ok=True)
            with draft.open("wb") as file:
                torch.save({"results": self._results, "stage": stage, "arrays": tensors}, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except (OSError, RuntimeError) as error:
            draft.unlink(missing_ok=True)
            raise RunError(f"Cannot write {path}. Is the disk full?") from error
        self.tell(events.Checkpointed(file=path.name))
        self._last_saved = time.monotonic()


def check_memory(learners: int, widths: Sequence[int], batch: int, stored: int) -> None:
    weights = sum(a * b for a, b in itertools.pairwise(widths))
    if (needed := 4 * learners * (7 * weights + 4 * batch * sum(widths) + stored)) > _MOST_BYTES:
        raise UsageError(
            f"This needs about {needed / 1e9:.0f} GB, and the limit is {_MOST_BYTES / 1e9:.0f}. "
            "Use fewer --seeds, or a smaller network, batch or buffer."
        )
