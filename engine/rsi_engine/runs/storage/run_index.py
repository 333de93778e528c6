"""Lists a user's runs, wherever their folders are, and finds one by its id or its path."""

import asyncio
import contextlib
import hashlib
import os
from pathlib import Path
from typing import NamedTuple

import msgspec
import platformdirs

from rsi_engine.runs.state.summary import Summary, live_status
from rsi_engine.runs.storage.database import DatabaseError, NewerFormat, stored_summary
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import user_path

DEFAULT_PARENT = Path("runs")


def parent_outside_repository() -> Path:
    """Returns where a run on a repository goes, so that it does not add files to that."""
    return platformdirs.user_state_path("rsi-tui") / "repositories"


def _index() -> Path:
    """Returns the user's index: a folder with one link for each run, so writers never contend."""
    return platformdirs.user_state_path("rsi-tui") / "runs"


def _index_entry(folder: RunFolder) -> Path:
    return _index() / hashlib.sha256(os.fsencode(folder.path)).hexdigest()[:16]


def remember(folder: RunFolder) -> None:
    """Adds a run to the user's index, so that it is found from any folder."""
    with contextlib.suppress(OSError):  # It is listed already, or the home is read-only.
        _index().mkdir(parents=True, exist_ok=True)
        _index_entry(folder).symlink_to(folder.path)


def forget(folder: RunFolder) -> None:
    """Takes a run out of the user's index."""
    with contextlib.suppress(OSError):
        _index_entry(folder).unlink()


def known_runs() -> list[RunFolder]:
    """Returns the runs in `./runs` and those in the user's index."""
    places = (*DEFAULT_PARENT.glob("*"), *_index().glob("*"))
    folders = dict.fromkeys(RunFolder(place.resolve()) for place in places)
    return [folder for folder in folders if os.path.isfile(folder.database)]  # noqa: PTH113


class Listed(NamedTuple):
    """Pairs a run's folder with its summary, whose status is `damaged` or `newer` if unreadable."""

    folder: RunFolder
    summary: Summary


def listed(folder: RunFolder) -> Listed:
    """Reads a run's stored summary, and corrects its status by whether its engine is alive."""
    is_live = folder.is_live()
    try:
        stored = stored_summary(folder.database, is_live=is_live)
        summary = msgspec.json.decode(stored, type=Summary)
    except (DatabaseError, msgspec.MsgspecError) as error:
        status = "newer" if isinstance(error, NewerFormat) else "damaged"
        return Listed(folder, Summary(id=folder.path.name, status=status, reason=str(error)))
    status = live_status(summary.status, is_live=is_live)
    return Listed(folder, msgspec.structs.replace(summary, status=status))


class RunList:
    """Reads the list of runs again and again, opening only the logs that may have changed."""

    def __init__(self) -> None:
        self._known: dict[RunFolder, tuple[int, Listed]] = {}
        """Each run as it was last read, with the `last_opened` that it had then."""

    async def read(self, *, live_only: bool = False) -> list[Listed]:
        """Returns the runs, newest first. With `live_only`, only live runs are read again."""
        return await asyncio.to_thread(self._read, live_only)

    def _read(self, live_only: bool) -> list[Listed]:
        folders = list(self._known) if live_only else known_runs()
        self._known = {folder: self._refreshed(folder, live_only) for folder in folders}
        runs = [run for _, run in self._known.values()]
        return sorted(runs, key=lambda run: -run.summary.created)

    def _refreshed(self, folder: RunFolder, live_only: bool) -> tuple[int, Listed]:
        """Reads a run again, unless it had ended and no engine has opened it since."""
        if folder in self._known:
            opened, run = self._known[folder]
            has_ended = run.summary.status != "running"
            if has_ended and (live_only or opened == folder.last_opened()):
                return opened, run
        return folder.last_opened(), listed(folder)


async def list_runs() -> list[Listed]:
    """Returns all of the user's runs, newest first."""
    return await RunList().read()


async def find_run(typed: str) -> RunFolder:
    """Finds a run by its folder, its id, or the start of its id."""
    folder = RunFolder(Path(os.path.realpath(user_path(typed))))
    if os.path.isfile(folder.database):  # noqa: PTH113 (Path.is_file raises on over-long names)
        return folder
    runs = await list_runs()
    matches = [run for run in runs if run.summary.id == typed]
    if typed and not matches:
        matches = [run for run in runs if run.summary.id.startswith(typed)]
    if len(matches) == 1:
        return matches[0].folder
    if matches:
        places = ", ".join(str(run.folder.path) for run in matches[:4])
        raise UsageError(f"{typed!r} could be {len(matches)} runs: {places}. Type more of it.")
    if os.path.isdir(folder.path):  # noqa: PTH112
        raise UsageError(f"{typed} is not a run's folder: it has no {folder.database.name}.")
    raise UsageError(f"There is no run {typed!r}. `rsi-tui list` shows them all.")
