"""The list of a user's runs, and finding one in it."""

import asyncio
import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from rsi_engine.core.summary import Summary, live_status
from rsi_engine.storage.database import DatabaseError, NewerFormat, stored_summary
from rsi_engine.storage.run_folder import RunFolder, known_runs
from rsi_engine.util.errors import UsageError


class Listed(NamedTuple):
    folder: RunFolder
    summary: Summary
    """Its status is the live one; `damaged` or `newer` for a log that cannot be read."""


def listed(folder: RunFolder) -> Listed:
    is_live = folder.is_live()
    try:
        summary = msgspec.json.decode(
            stored_summary(folder.database, is_live=is_live), type=Summary
        )
    except (DatabaseError, msgspec.MsgspecError) as error:
        status = "newer" if isinstance(error, NewerFormat) else "damaged"
        return Listed(folder, Summary(id=folder.path.name, status=status, reason=str(error)))
    status = live_status(summary.status, is_live=is_live)
    return Listed(folder, msgspec.structs.replace(summary, status=status))


class RunList:
    """Reads the list of runs again and again, opening only the logs that may have changed."""

    def __init__(self) -> None:
        self._known: dict[RunFolder, tuple[int, Listed]] = {}

    async def read(self, *, live_only: bool = False) -> list[Listed]:
        """Newest first. With `live_only`, it takes the other runs to be as they were."""
        return await asyncio.to_thread(self._read, live_only)

    def _read(self, live_only: bool) -> list[Listed]:
        known = {}
        for folder in self._known if live_only else known_runs():
            version, run = self._known.get(folder, (0, None))
            has_ended = run and run.summary.status != "running"
            if not (run and has_ended and (live_only or version == folder.last_opened())):
                version, run = folder.last_opened(), listed(folder)
            known[folder] = version, run
        self._known = known
        return sorted((run for _, run in known.values()), key=lambda run: -run.summary.created)


async def list_runs() -> list[Listed]:
    return await RunList().read()


async def find_run(typed: str) -> RunFolder:
    """By its folder, its id, or the start of its id."""
    folder = RunFolder(Path(os.path.realpath(Path(typed).expanduser())))
    if os.path.isfile(folder.database):  # noqa: PTH113 (Path.is_file raises on over-long names)
        return folder
    runs = await list_runs()
    matches = [run for run in runs if run.summary.id == typed] or [
        run for run in runs if typed and run.summary.id.startswith(typed)
    ]
    if len(matches) == 1:
        return matches[0].folder
    if matches:
        places = ", ".join(str(run.folder.path) for run in matches[:4])
        raise UsageError(f"{typed!r} could be {len(matches)} runs: {places}. Type more of it.")
    if os.path.isdir(folder.path):  # noqa: PTH112
        raise UsageError(f"{typed} is not a run's folder: it has no {folder.database.name}.")
    raise UsageError(f"There is no run {typed!r}. `rsi-tui list` shows them all.")
