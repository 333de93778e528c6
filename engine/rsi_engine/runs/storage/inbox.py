"""Carries commands to a running engine, as files in the `inbox` folder of its run."""

import os
import secrets
import stat
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from rsi_engine.runs.commands import Command
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError, explaining_os_errors
from rsi_engine.util.files import write_atomically
from rsi_engine.util.keys import masked_throughout

MAX_COMMAND_BYTES = 4_000_000


def send(folder: RunFolder, command: Command) -> None:
    """Leaves a command for the run's engine, or for the next one if none is running."""
    name = f"{time.time_ns()}-{secrets.token_hex(4)}.json"
    message = msgspec.json.encode(masked_throughout(command))
    if len(message) > MAX_COMMAND_BYTES:
        raise UsageError(f"That is over {MAX_COMMAND_BYTES:,} bytes, too much to send to a run.")
    with explaining_os_errors(f"Cannot write to {folder.inbox}"):
        folder.inbox.mkdir(mode=0o700, exist_ok=True)
        write_atomically(folder.inbox / name, message)


def waiting(folder: RunFolder) -> Iterator[tuple[str, Command | str]]:
    """Yields each file's name, oldest first, with its command or the reason why it holds none."""
    for path in sorted(folder.inbox.glob("[!.]*.json")):
        try:
            yield path.name, _read(path)
        except (OSError, ValueError, msgspec.MsgspecError) as error:
            yield path.name, str(error)


def _read(path: Path) -> Command | str:
    status = path.lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_uid not in (0, os.getuid()):
        return "it is not a file of the run's owner"
    if status.st_size > MAX_COMMAND_BYTES:
        return f"it is over {MAX_COMMAND_BYTES:,} bytes"
    command: Command = msgspec.json.decode(path.read_bytes(), type=Command)
    return command


def discard(folder: RunFolder, name: str) -> None:
    """Removes a file from the inbox. A folder that is there by mistake is only hidden."""
    path = folder.inbox / name
    if path.is_dir() and not path.is_symlink():
        path.rename(path.with_name(f".{name}"))
    path.unlink(missing_ok=True)
