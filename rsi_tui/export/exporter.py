"""Writes a run's programs, its CSV tables and its HTML report into a folder."""

import asyncio
import contextlib
import os
import shutil
from pathlib import Path

from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.best_patch import best_patch
from rsi_engine.runs.storage.reader import open_reader
from rsi_engine.runs.storage.report import REPORT, has_report, markdown_report
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError, explaining_os_errors
from rsi_engine.util.files import write_file
from rsi_engine.util.tables import write_csv
from rsi_tui.export.csv_tables import tables_of

_MARKER = ".exported"  # This file holds the id of the run, and the date at which its export ended.


async def export(folder: RunFolder, to: Path | None = None) -> list[Path]:
    """Exports the run, and returns the paths that were written, with the report first."""
    async with open_reader(folder) as reader:
        await reader.catch_up()
        replies = [r for r in await reader.database.replies() if isinstance(r, events.Replied)]
    to = to or folder.path / "export"
    _check_destination(to, reader.state)
    try:
        return await asyncio.to_thread(_write, reader.state, reader.status, replies, folder, to)
    finally:
        with contextlib.suppress(OSError):
            os.utime(to / _MARKER)


def _check_destination(to: Path, state: RunState) -> None:
    """Refuses a folder that holds anything other than an earlier export of the same run."""
    with explaining_os_errors(f"Cannot export to {to}", UsageError):
        with contextlib.suppress(FileNotFoundError):
            if (to / _MARKER).read_text(errors="replace") == state.id:
                _refuse_edits(to)
                return
        if not to.exists() or not any(to.iterdir()):
            return
    raise UsageError(f"{to} is not empty. Give --to a new or empty folder.")


def _refuse_edits(to: Path) -> None:
    exported = (to / _MARKER).stat().st_mtime_ns
    for path in sorted(to.rglob("[!.]*")):
        if path.is_file() and path.stat().st_mtime_ns > exported:
            cause = f"{path} has changed since it was exported"
            raise UsageError(f"{cause}. Give --to another folder, or delete that file.")


def _write(
    state: RunState, status: str, replies: list[events.Replied], folder: RunFolder, to: Path
) -> list[Path]:
    from rsi_tui.export.html_report import render_report  # matplotlib takes a second to load.

    write_file(to / _MARKER, state.id.encode())
    written = [to / "report.html"]
    suffix = state.task.suffix
    report = render_report(state, folder, status)
    write_file(written[0], report.encode(errors="replace"))
    for name, (header, rows) in tables_of(state, replies).items():
        if rows:
            path = to / f"{name}.csv"
            write_csv(path, header, rows)
            written.append(path)
    for path in sorted(folder.results.glob("[!.]*")):
        write_file(to / path.name, path.read_bytes())
        written.append(to / path.name)
    if folder.tensorboard.exists():
        with explaining_os_errors(f"Cannot export to {to}"):
            written.append(
                shutil.copytree(folder.tensorboard, to / "tensorboard", dirs_exist_ok=True)
            )
    if state.best and not state.task.repository:
        best = to / f"best{suffix}"
        write_file(best, str(state.best.code).encode())
        written.append(best)
    for offer in state.offers:
        short = to / f"{offer.name}.py"
        write_file(short, offer.code.encode())
        written.append(short)
    if has_report(state):
        write_file(to / REPORT, markdown_report(state).encode())
        written.append(to / REPORT)
    if state.best and isinstance(state, SearchState) and not state.task.change:
        patch = to / "best.patch"
        write_file(patch, best_patch(state).encode())
        written.append(patch)
    for each in state.candidates.scored:
        write_file(to / "programs" / f"c{each.number}{suffix}", str(each.code).encode())
    return [*written, to / "programs"] if state.candidates.scored else written
