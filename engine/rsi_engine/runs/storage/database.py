"""Stores a run's events in a SQLite file. No other module uses SQLite."""

import contextlib
import os
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

import aiosqlite
import msgspec

from rsi_engine.runs.commands import Command
from rsi_engine.runs.events import Event, Opened, Started, Steered
from rsi_engine.util.errors import RunError

FORMAT_VERSION = 3
_APPLICATION_ID = int.from_bytes(b"rsi1")
_CHUNK = 1000
_CLOSING_SECONDS = 5
# WAL needs shared memory, which these cannot give across machines.
_NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "fuse", "9p"),
    *("afpfs", "webdav", "macfuse", "osxfuse"),  # These are macOS's names.
)
_FORMAT_QUERY = "SELECT * FROM pragma_application_id, pragma_user_version"
_decode = msgspec.json.Decoder(Event).decode


class DatabaseError(RunError):
    """The database is missing, damaged or cannot be used."""


class NewerFormat(DatabaseError):
    """A later version of rsi-tui wrote the database."""


class DiskFull(DatabaseError):
    """The database cannot grow."""


class Database:
    """Appends and reads events. Get one from `open_database`: an unclosed one blocks exit."""

    def __init__(self, db: aiosqlite.Connection, path: Path) -> None:
        self._db = db
        self._path = path

    async def append(self, events: Sequence[Event], summary: bytes) -> None:
        """Saves the events and the summary in one transaction, on disk when this returns."""
        rows = [_row(event) for event in events]
        with _clear_errors(self._path):
            try:
                await self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
                await self._db.execute("REPLACE INTO summary VALUES (1, ?)", [summary.decode()])
                if any(isinstance(event, Opened) for event in events):
                    # An older version must refuse a run that this one has resumed.
                    await self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                await self._db.commit()
            except sqlite3.Error:
                await self._db.rollback()
                raise

    async def read(self, after: int = 0) -> AsyncIterator[list[Event]]:
        """Yields the events whose `seq` is above `after`, in chunks."""
        query = "SELECT data FROM events WHERE seq > ? ORDER BY seq LIMIT ?"
        while chunk := await self._events(query, after, _CHUNK):
            if chunk[-1].seq != after + len(chunk):
                raise _damaged(self._path, f"events after number {after} are missing")
            after = chunk[-1].seq
            yield chunk
            if len(chunk) < _CHUNK:
                return

    async def first_event(self) -> Started:
        """Returns the event that created the run, as it is stored."""
        match await self._events("SELECT data FROM events WHERE seq = 1"):
            case [Started() as started]:
                return started
        raise _damaged(self._path, "its first event is missing")

    async def history(self, candidate: str) -> list[Event]:
        """Returns one candidate's events, as they are stored."""
        query = "SELECT data FROM events WHERE candidate = ? ORDER BY seq"
        return await self._events(query, candidate)

    async def length(self) -> int:
        """Counts the events."""
        with _clear_errors(self._path):
            [(count,)] = await self._db.execute_fetchall("SELECT max(seq) FROM events")
        return int(count or 0)

    async def replies(self) -> list[Event]:
        """Returns every reply of a model."""
        return await self._events("SELECT data FROM events WHERE type = 'replied' ORDER BY seq")

    async def commands(self) -> list[Command]:
        """Returns every command that an engine has accepted."""
        found = await self._events("SELECT data FROM events WHERE type = 'steered' ORDER BY seq")
        return [event.command for event in found if isinstance(event, Steered)]

    async def _events(self, query: str, *values: object) -> list[Event]:
        with _clear_errors(self._path):
            return [_decode(row[0]) for row in await self._db.execute_fetchall(query, values)]


@contextlib.asynccontextmanager
async def open_database(path: Path, *, writable: bool = False) -> AsyncIterator[Database]:
    """Opens a run's log, after checking that this version can read it."""
    if not path.is_file():
        raise DatabaseError(f"{path} is missing.")
    async with _connect(path, "mode=rw" if writable else _read_mode(path)) as db:
        with _clear_errors(path):
            [header] = await db.execute_fetchall(_FORMAT_QUERY)
        _check_format(path, *header)
        if writable:
            await _prepare_to_write(db, path)
        yield Database(db, path)


def stored_summary(path: Path, *, is_live: bool) -> str:
    """Returns the stored summary. It blocks, for less time than aiosqlite takes to connect."""
    is_at_rest = not is_live and not any(Path(f"{path}-{n}").exists() for n in ("wal", "journal"))
    # A database that nobody writes needs no lock files, and making those takes most of the time.
    mode = "immutable=1" if is_at_rest else _read_mode(path)
    uri = f"{path.absolute().as_uri()}?{mode}"
    with _clear_errors(path), contextlib.closing(sqlite3.connect(uri, timeout=30, uri=True)) as db:
        _check_format(path, *db.execute(_FORMAT_QUERY).fetchone())
        row = db.execute("SELECT data FROM summary").fetchone()
    if row is None:
        raise _damaged(path, "it holds no events")
    return str(row[0])


def _check_format(path: Path, application: int, version: int) -> None:
    if application != _APPLICATION_ID:
        raise _damaged(path, "it is not a run's log")
    if version > FORMAT_VERSION:
        cause = f"{path} has format {version}, and this rsi-tui reads up to {FORMAT_VERSION}"
        raise NewerFormat(f"{cause}. Upgrade rsi-tui.")


async def create_database(path: Path, first: Event, summary: bytes) -> None:
    """Creates the database with its first event. The file appears whole or not at all."""
    draft = path.with_suffix(".new")
    schema = Path(__file__).with_name("schema.sql").read_text("utf-8")
    header = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
    async with _connect(draft, "mode=rwc") as db:
        with _clear_errors(path):
            await db.executescript(f"BEGIN; {schema} {header}")
        await Database(db, path).append([first], summary)
        await _prepare_to_write(db, path)
    draft.rename(path)


@contextlib.asynccontextmanager
async def _connect(path: Path, mode: str) -> AsyncIterator[aiosqlite.Connection]:
    db = aiosqlite.connect(f"{path.absolute().as_uri()}?{mode}", uri=True, timeout=30)
    try:
        with _clear_errors(path):
            await db
        yield db
    finally:
        try:
            await db.close()
        finally:
            # After a cancellation or a failure to open, aiosqlite leaves its thread running, and
            # that prints a traceback if the loop closes first. It has no public way to wait.
            if db._thread.is_alive():
                db._thread.join(_CLOSING_SECONDS)


def _read_mode(path: Path) -> str:
    """Opens for writing where that is allowed, so that SQLite can recover after a killed engine."""
    if os.access(path.parent, os.W_OK) and os.access(path, os.W_OK):
        return "mode=rw"
    return "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"


async def _prepare_to_write(db: aiosqlite.Connection, path: Path) -> None:
    journal = "DELETE" if _is_on_network(path) else "WAL"
    with _clear_errors(path):
        await db.executescript(f"PRAGMA journal_mode = {journal}; PRAGMA synchronous = FULL;")


def _is_on_network(path: Path) -> bool:
    import psutil  # Here, because only a writer needs it.

    try:
        kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    except OSError:
        return False
    nearest = next((kinds[folder] for folder in path.resolve().parents if folder in kinds), "")
    return nearest.startswith(_NETWORK_FILE_SYSTEMS)


@contextlib.contextmanager
def _clear_errors(path: Path) -> Iterator[None]:
    """Turns the errors of SQLite and of decoding into messages that name the file."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"):
            raise DiskFull(f"Cannot write to {path}: the disk is full. Free some space.") from error
        raise DatabaseError(f"Cannot use {path}: {error}.") from error
    except (sqlite3.DatabaseError, msgspec.MsgspecError, TypeError) as error:
        raise _damaged(path, str(error)) from error


def _damaged(path: Path, cause: str) -> DatabaseError:
    return DatabaseError(f"{path} is damaged: {cause}. Scored programs are still in programs/.")


def _row(event: Event) -> tuple[object, ...]:
    tag = event.__struct_config__.tag
    candidate = getattr(event, "candidate", None)
    return event.seq, tag, candidate, msgspec.json.encode(event).decode()
