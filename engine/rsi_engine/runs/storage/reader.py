"""Reads a run's events into a state, whether the run is live or not. It never writes."""

import contextlib
from collections.abc import AsyncIterator, Callable

from rsi_engine.runs import events, upgrades
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.factory import new_state
from rsi_engine.runs.state.summary import live_status
from rsi_engine.runs.storage.database import Database, DatabaseError, open_database
from rsi_engine.runs.storage.run_folder import RunFolder

Listener = Callable[[events.Event, RunState], None]


class RunReader:
    """Follows a run's log as it grows. Its `state` exists after the first `catch_up`."""

    state: RunState

    def __init__(self, folder: RunFolder, database: Database) -> None:
        self.folder = folder
        self.database = database
        self.is_live = False
        self._seq = 0

    @property
    def status(self) -> str:
        """Says how the run ended, or whether its engine is at work or has died."""
        stopped = self.state.engine.stopped
        return live_status(stopped.status if stopped else "running", is_live=self.is_live)

    async def catch_up(self, listener: Listener | None = None) -> bool:
        """Applies the new events and passes each to `listener`. Returns whether there were any."""
        before = self._seq
        async for _ in self.catching_up(listener):
            pass
        return self._seq > before

    async def catching_up(self, listener: Listener | None = None) -> AsyncIterator[None]:
        """Does what `catch_up` does, but yields after each chunk, so that a screen can redraw."""
        # Asked before reading: if the engine is gone now, what is read next is all that there is.
        self.is_live = self.folder.is_live()
        async for chunk in self.database.read(after=self._seq):
            for stored in chunk:
                event = self._apply(stored)
                if listener:
                    listener(event, self.state)
            yield
        if not self._seq:
            raise DatabaseError(f"{self.folder.database} is damaged: it holds no events.")

    def _apply(self, stored: events.Event) -> events.Event:
        """Upgrades an event to today's format, applies it, and returns it."""
        event: events.Event
        try:
            if isinstance(stored, events.Started):
                event = upgrades.upgraded_start(stored)
                self.state = new_state(event)
            else:
                event = upgrades.upgraded(stored, self.state)
                self.state.apply(event)
            upgrades.fill_in(event, self.state)
        except (LookupError, AttributeError) as error:
            message = f"{self.folder.database} is damaged: event {stored.seq} makes no sense."
            raise DatabaseError(message) from error
        self._seq = event.seq
        return event


@contextlib.asynccontextmanager
async def open_reader(folder: RunFolder, *, writable: bool = False) -> AsyncIterator[RunReader]:
    """Opens a run's log, and closes it at the end."""
    async with open_database(folder.database, writable=writable) as database:
        yield RunReader(folder, database)


async def read_state(folder: RunFolder) -> RunState:
    """Returns the state that a run's events add up to so far."""
    async with open_reader(folder) as reader:
        await reader.catch_up()
        return reader.state
