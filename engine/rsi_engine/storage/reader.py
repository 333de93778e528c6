"""Reads a run's events into a state, whether the run is live or not. It never writes."""

import contextlib
from collections.abc import AsyncIterator, Callable

from rsi_engine.core import events
from rsi_engine.core.state import RunState
from rsi_engine.core.state_factory import new_state
from rsi_engine.core.summary import live_status
from rsi_engine.storage.database import Database, DatabaseError, open_database
from rsi_engine.storage.migrations import implied_event
from rsi_engine.storage.run_folder import RunFolder

Listener = Callable[[events.Event, RunState], None]


class RunReader:
    """Follows a run's log as it grows. Its `state` exists after the first `catch_up`."""

    state: RunState

    def __init__(self, folder: RunFolder, database: Database) -> None:
        self.folder, self.database = folder, database
        self.is_live = False
        self._seq = 0

    @property
    def status(self) -> str:
        stopped = self.state.engine.stopped
        return live_status(stopped.status if stopped else "running", is_live=self.is_live)

    async def catch_up(self, listener: Listener | None = None) -> bool:
        """Applies the new events and passes each to `listener`. Returns whether there were any."""
        return any([True async for _ in self.catching_up(listener)])

    async def catching_up(self, listener: Listener | None = None) -> AsyncIterator[None]:
        """Does what `catch_up` does, but yields after each chunk, so that a screen can redraw."""
        # Asked before reading: if the engine is gone now, what is read next is all that there is.
        self.is_live = self.folder.is_live()
        async for chunk in self.database.read(after=self._seq):
            for event in chunk:
                self._apply(event)
                if listener:
                    listener(event, self.state)
            yield
        if not self._seq:
            raise DatabaseError(f"{self.folder.database} is damaged: it holds no events.")

    def _apply(self, event: events.Event) -> None:
        try:
            if isinstance(event, events.Started):
                self.state = new_state(event)
            else:
                self.state.apply(event)
            if implied := implied_event(event, self.state):
                self.state.apply(implied)
        except (LookupError, AttributeError) as error:
            message = f"{self.folder.database} is damaged: event {event.seq} makes no sense."
            raise DatabaseError(message) from error
        self._seq = event.seq


@contextlib.asynccontextmanager
async def open_reader(folder: RunFolder, *, writable: bool = False) -> AsyncIterator[RunReader]:
    async with open_database(folder.database, writable=writable) as database:
        yield RunReader(folder, database)


async def read_state(folder: RunFolder) -> RunState:
    async with open_reader(folder) as reader:
        await reader.catch_up()
        return reader.state
