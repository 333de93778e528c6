"""The engine's pen: applies each event at once, and commits events in groups."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator

import msgspec

from rsi_engine.core import events
from rsi_engine.core.candidates import Candidate
from rsi_engine.core.events import Event
from rsi_engine.core.state import State
from rsi_engine.core.summary import summarise
from rsi_engine.storage.database import Database, DiskFull
from rsi_engine.storage.reader import Listener
from rsi_engine.storage.run_folder import RunFolder, write_atomically
from rsi_engine.util.errors import RunError

_COMMIT_EVERY_SECONDS = 0.1
_RESERVE_BYTES = 4 << 20


class InMemoryEventLog:
    """Applies each event at once, and tells a listener. It stores nothing."""

    def __init__(self, state: State, listener: Listener) -> None:
        self.state, self._listener = state, listener

    def log(self, event: Event) -> Event:
        event = msgspec.structs.replace(event, seq=self.state.seq + 1, time=round(time.time(), 4))
        self.state.apply(event)
        self._listener(event, self.state)
        return event

    def notice(self, text: str) -> None:
        self.log(events.Noticed(text=text))

    def warn(self, text: str) -> None:
        """Once in a run. Warnings are repeated in its summary."""
        if text not in self.state.warnings:
            self.log(events.Noticed(text=text, level="warning"))


class EventWriter(InMemoryEventLog):
    """What is on disk is always a prefix of what was logged, so only replies need to wait."""

    def __init__(
        self, folder: RunFolder, store: Database, state: State, listener: Listener
    ) -> None:
        super().__init__(state, listener)
        self.fault: RunError | None = None
        """Set when the disk has failed us. The run must stop."""
        self.folder, self._store = folder, store
        self._unsaved: list[Event] = []
        self._saving = asyncio.Lock()
        self._programs_saved = 0
        self._best_saved: Candidate | None = None
        self._reserve = folder.path / ".reserve"

    def log(self, event: Event) -> Event:
        self._unsaved.append(event := super().log(event))
        return event

    async def commit(self) -> None:
        """Returns when all that was logged is on disk. Callers that arrive together share one."""
        await asyncio.shield(self._commit(self.state.seq))

    @contextlib.asynccontextmanager
    async def committing(self) -> AsyncIterator[None]:
        self.folder.programs.mkdir(exist_ok=True)
        self._set_space_aside()
        background = asyncio.create_task(self._commit_regularly())
        try:
            yield
        finally:
            background.cancel()
            self._reserve.unlink(missing_ok=True)
            await self.commit()

    def _set_space_aside(self) -> None:
        """Given back when the disk fills, so that paid replies and the cause can be saved."""
        with contextlib.suppress(OSError), self._reserve.open("wb") as reserve:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(reserve.fileno(), 0, _RESERVE_BYTES)
            else:
                reserve.write(bytes(_RESERVE_BYTES))

    async def _commit_regularly(self) -> None:
        while not self.fault:
            await asyncio.sleep(_COMMIT_EVERY_SECONDS)
            with contextlib.suppress(RunError):  # It is in `fault`.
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

    def _stop_for(self, fault: RunError) -> None:
        self.fault = self.fault or fault
        self._reserve.unlink(missing_ok=True)

    async def _save(self) -> None:
        batch = self._unsaved[:]
        # Files first: whoever reads in the log that a program is scored may go and open it.
        try:
            self._save_programs()
            if any(isinstance(event, events.Decided) and event.kind == "plan" for event in batch):
                self._save_plan()
        except OSError as error:
            self._stop_for(RunError(f"Cannot write to {self.folder.path}: {error.strerror}."))
        await self._store.append(batch, msgspec.json.encode(summarise(self.state)))
        del self._unsaved[: len(batch)]

    def _save_plan(self) -> None:
        first, *rest = (each for each in self.state.decisions if each.kind == "plan")
        approaches = {each.group: each.data for each in rest}
        families = [each | approaches.get(each["name"], {}) for each in first.data["families"]]
        plan = msgspec.json.format(msgspec.json.encode({"families": families}))
        write_atomically(self.folder.path / "decomposition.json", plan)

    def _save_programs(self) -> None:
        suffix = self.state.task.suffix
        for candidate in self.state.scored[self._programs_saved :]:
            path = self.folder.programs / f"{candidate.id}{suffix}"
            code = str(candidate.code).encode()
            if not path.exists() or path.read_bytes() != code:
                path.write_bytes(code)
            self._programs_saved += 1
        if (best := self.state.best) and best is not self._best_saved:
            write_atomically(self.folder.best_program(suffix), str(best.code).encode())
            self._best_saved = best
