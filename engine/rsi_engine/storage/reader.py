"""Reading a run: everything that a viewer does. None of it writes to a log."""

import contextlib
from collections.abc import AsyncIterator, Callable

from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.core.state import State
from rsi_engine.core.summary import live_status
from rsi_engine.storage.database import Database, DatabaseError, open_database
from rsi_engine.storage.run_folder import RunFolder

Listener = Callable[[Event, State], None]


class RunReader:
    """Follows a log. `state` exists after the first `catch_up`."""

    state: State

    def __init__(self, folder: RunFolder, store: Database) -> None:
        self.folder, self.store = folder, store
        self.is_live = False
        self._seq = 0

    @property
    def status(self) -> str:
        logged = self.state.stopped.status if self.state.stopped else "running"
        return live_status(logged, is_live=self.is_live)

    async def catch_up(self, listener: Listener | None = None) -> bool:
        """Apply what is new, telling `listener` of each event. True if there was any."""
        return any([True async for _ in self.catching_up(listener)])

    async def catching_up(self, listener: Listener | None = None) -> AsyncIterator[None]:
        """The same, with a pause after each chunk of events."""
        # Before reading: if the engine is gone now, what we read next is all that there is.
        self.is_live = self.folder.is_live()
        async for chunk in self.store.read(after=self._seq):
            for event in chunk:
                self._apply(event)
                if listener:
                    listener(event, self.state)
            yield
        if not self._seq:
            raise DatabaseError(f"{self.folder.database} is damaged: it holds no events.")

    def _apply(self, event: Event) -> None:
        try:
            if isinstance(event, events.Started):
                self.state = State(event)
            else:
                self.state.apply(event)
        except (LookupError, AttributeError) as error:
            message = f"{self.folder.database} is damaged: event {event.seq} makes no sense."
            raise DatabaseError(message) from error
        self._seq = event.seq


@contextlib.asynccontextmanager
async def open_reader(folder: RunFolder) -> AsyncIterator[RunReader]:
    async with open_database(folder.database) as store:
        yield RunReader(folder, store)


async def read_state(folder: RunFolder) -> State:
    async with open_reader(folder) as reader:
        await reader.catch_up()
        return reader.state
