"""Writes a run's events. Each updates the in-memory state at once, and is saved within 0.1 s."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable
from typing import Generic, TypeVar

import msgspec

from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.core.state import RunState
from rsi_engine.core.summary import summarise
from rsi_engine.storage.database import FORMAT_VERSION, Database, DiskFull
from rsi_engine.storage.derived_files import DerivedFiles
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError

S = TypeVar("S", bound=RunState)
_COMMIT_EVERY_SECONDS = 0.1
_RESERVE_BYTES = 4 << 20


class InMemoryEventLog(Generic[S]):
    """Numbers each event, applies it to the state and passes it to a listener. It saves nothing."""

    def __init__(self, state: S, listener: Callable[[Event, S], None]) -> None:
        self.state, self._listener = state, listener

    def log(self, event: Event) -> Event:
        event = msgspec.structs.replace(event, seq=self.state.seq + 1, time=round(time.time(), 4))
        self.state.apply(event)
        self._listener(event, self.state)
        return event

    def notice(self, text: str) -> None:
        self.log(events.Noticed(text=text))

    def warn(self, text: str) -> None:
        """Logs a warning, unless the run already has it. Warnings are repeated in its summary."""
        if text not in self.state.engine.warnings:
            self.log(events.Noticed(text=text, level="warning"))


class EventWriter(InMemoryEventLog[S]):
    """Also saves the events to the database, in order, so a crash loses only the latest ones."""

    def __init__(
        self, folder: RunFolder, database: Database, state: S, listener: Callable[[Event, S], None]
    ) -> None:
        super().__init__(state, listener)
        self.folder, self._database = folder, database
        self.disk_error: RunError | None = None  # It is set when a write fails. The run must stop.
        self._files = DerivedFiles(self.folder, state)
        self._unsaved: list[Event] = []
        self._saving = asyncio.Lock()
        self._reserve = self.folder.path / ".reserve"

    def log(self, event: Event) -> Event:
        if isinstance(event, events.Opened):
            event = msgspec.structs.replace(event, pid=os.getpid(), format=FORMAT_VERSION)
        self._unsaved.append(event := super().log(event))
        return event

    async def commit(self) -> None:
        """Returns once every event so far is on disk. Callers that overlap share one write."""
        await asyncio.shield(self._commit(self.state.seq))

    @contextlib.asynccontextmanager
    async def committing(self) -> AsyncIterator[None]:
        """Commits regularly in the background, and once more at the end."""
        self.folder.programs.mkdir(exist_ok=True)
        self._reserve_space()
        background = asyncio.create_task(self._commit_regularly())
        try:
            yield
        finally:
            background.cancel()
            self._reserve.unlink(missing_ok=True)
            await self.commit()

    def _reserve_space(self) -> None:
        """Makes a file to delete if the disk fills, so that paid replies can still be saved."""
        with contextlib.suppress(OSError), self._reserve.open("wb") as reserve:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(reserve.fileno(), 0, _RESERVE_BYTES)
            else:
                reserve.write(bytes(_RESERVE_BYTES))

    async def _commit_regularly(self) -> None:
        while not self.disk_error:
            await asyncio.sleep(_COMMIT_EVERY_SECONDS)
            with contextlib.suppress(RunError):  # It is kept in `disk_error`.
                await self.commit()

    async def _commit(self, seq: int) -> None:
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
