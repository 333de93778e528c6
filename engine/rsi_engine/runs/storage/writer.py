"""Writes a run's events. Each updates the in-memory state at once, and is saved within 0.1 s."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable
from typing import Generic, TypeVar

import msgspec

from rsi_engine.files.repository.private_files import remember_secrets
from rsi_engine.runs import events
from rsi_engine.runs.events import Event
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.summary import summarise
from rsi_engine.runs.storage.database import FORMAT_VERSION, Database, DiskFull
from rsi_engine.runs.storage.derived_files import DerivedFiles
from rsi_engine.runs.storage.live_work import LiveWork
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util import keys
from rsi_engine.util.errors import RunError

S = TypeVar("S", bound=RunState)
_COMMIT_EVERY_SECONDS = 0.1
_TICK_SECONDS = 0.25
_RESERVE_BYTES = 4 << 20
_MIN_FREEZE_SECONDS = 3.0


class EventWriter(Generic[S]):
    """Numbers each event, applies it to the state, passes it to a listener, and saves it."""

    def __init__(
        self, folder: RunFolder, database: Database, state: S, listener: Callable[[Event, S], None]
    ) -> None:
        self.state = state
        self._listener = listener
        self.folder = folder
        self._database = database
        self.disk_error: RunError | None = None  # It is set when a write fails. The run must stop.
        self._files = DerivedFiles(self.folder, state)
        self._unsaved: list[Event] = []
        self._saving = asyncio.Lock()
        self._reserve = self.folder.path / ".reserve"
        self._last_time_less_work = time.time() - time.process_time()
        self._has_opened = False
        self.live = LiveWork(folder)
        remember_secrets(state.task.with_keys)

    def now(self) -> float:
        """Returns the time. It first logs any freeze, so that the run's clock leaves that out."""
        now = time.time()
        # Time spent computing is no freeze, however long it keeps this from being called.
        time_less_work = now - time.process_time()
        idle = time_less_work - self._last_time_less_work
        self._last_time_less_work = time_less_work
        if idle > _MIN_FREEZE_SECONDS:
            self.log(events.Froze(seconds=round(idle, 3)))
        return now

    def log(self, event: Event) -> Event:
        """Adds an event to the run, and returns it with its number and its time."""
        now = round(self.now(), 4)
        if isinstance(event, events.Opened):
            event = msgspec.structs.replace(event, pid=os.getpid(), format=FORMAT_VERSION)
            self._has_opened = True
        elif self.state.clock.is_running and not self._has_opened:
            # The last engine died, maybe long ago. The time since then must not count.
            if isinstance(event, events.Froze):
                event = events.Froze(seconds=now - self.state.clock.updated)
            elif isinstance(event, events.Stopped):
                self.log(events.Froze(seconds=0.0))  # The branch above gives it its length.
        event = msgspec.structs.replace(_without_keys(event), seq=self.state.seq + 1, time=now)
        self.state.apply(event)
        self._unsaved.append(event)  # First, so that a listener that fails leaves no gap.
        self._listener(event, self.state)
        return event

    def notice(self, text: str) -> None:
        """Logs a message for the user."""
        self.log(events.Noticed(text=text))

    def warn(self, text: str) -> None:
        """Logs a warning, unless the run already has it. Warnings are repeated in its summary."""
        if keys.masked(text) not in self.state.engine.warnings:
            self.log(events.Noticed(text=text, level="warning"))

    async def commit(self) -> None:
        """Returns once every event so far is on disk. Callers that overlap share one write."""
        await asyncio.shield(self._commit(self.state.seq))

    @contextlib.asynccontextmanager
    async def committing(self) -> AsyncIterator[None]:
        """Commits regularly in the background, and once more at the end."""
        self.folder.programs.mkdir(exist_ok=True)
        self._reserve_space()
        background = [
            asyncio.create_task(self._commit_regularly()),
            asyncio.create_task(self._tick()),
        ]
        try:
            yield
        finally:
            for task in background:
                task.cancel()
            self.live.close()
            self._reserve.unlink(missing_ok=True)
            await self.commit()

    def _reserve_space(self) -> None:
        """Makes a file to delete if the disk fills, so that paid replies can still be saved."""
        with contextlib.suppress(OSError), self._reserve.open("wb") as reserve:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(reserve.fileno(), 0, _RESERVE_BYTES)
            else:
                reserve.write(bytes(_RESERVE_BYTES))

    async def _tick(self) -> None:
        """Watches for freezes, and keeps the file of live work up to date."""
        while True:
            self.now()
            self.live.save()
            await asyncio.sleep(_TICK_SECONDS)

    async def _commit_regularly(self) -> None:
        while not self.disk_error:
            await asyncio.sleep(_COMMIT_EVERY_SECONDS)
            with contextlib.suppress(RunError):  # It is kept in `disk_error`.
                await self.commit()

    async def _commit(self, seq: int) -> None:
        """Saves the unsaved events, unless all those up to number `seq` are saved already."""
        async with self._saving:
            if not self._unsaved or self._unsaved[0].seq > seq:
                return
            try:
                await self._save()
            except DiskFull as full:
                self._stop_for(full)
                await self._save()
            except RunError as error:
                self._stop_for(error)
                raise

    def _stop_for(self, error: RunError) -> None:
        """Records the first failure to write, and frees the reserved space for the last events."""
        self.disk_error = self.disk_error or error
        self._reserve.unlink(missing_ok=True)

    async def _save(self) -> None:
        batch = self._unsaved[:]
        # Files first: whoever reads in the log that a program is scored may go and open it.
        try:
            self._files.update(batch)
        except OSError as error:
            self._stop_for(RunError(f"Cannot write to {self.folder.path}: {error.strerror}."))
        await self._database.append(batch, msgspec.json.encode(summarise(self.state)))
        del self._unsaved[: len(batch)]


def _without_keys(event: Event) -> Event:
    if isinstance(event, events.Written):  # It is made of text that is masked already.
        return event
    is_edit = isinstance(event, events.Replied | events.Steered)
    return keys.masked_throughout(event, is_output=not is_edit)
