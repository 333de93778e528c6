"""Carries commands to a running engine, as files in the `inbox` folder of its run."""

import os
import secrets
import time
from collections.abc import Iterator

import msgspec

from rsi_engine.core.commands import Command
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError, explaining_os_errors
from rsi_engine.util.files import write_atomically

MAX_COMMAND_BYTES = 4_000_000


def send(folder: RunFolder, command: Command) -> None:
    name = f"{time.time_ns()}-{secrets.token_hex(4)}.json"
    if len(message := msgspec.json.encode(command)) > MAX_COMMAND_BYTES:
        raise UsageError(f"That is over {MAX_COMMAND_BYTES:,} bytes, too much to send to a run.")
    with explaining_os_errors(f"Cannot write to {folder.inbox}"):
        folder.inbox.mkdir(mode=0o700, exist_ok=True)
        write_atomically(folder.inbox / name, message)


def waiting(folder: RunFolder) -> Iterator[tuple[str, Command | str]]:
    """Yields each file's name, oldest first, with its command or the reason why it holds none."""
    for path in sorted(folder.inbox.glob("[!.]*.json")):
        try:
            status = path.lstat()
            if not path.is_file() or path.is_symlink() or status.st_uid not in (0, os.getuid()):
                yield path.name, "it is not a file of the run's owner"
            elif status.st_size > MAX_COMMAND_BYTES:
                yield path.name, f"it is over {MAX_COMMAND_BYTES:,} bytes"
            else:
                yield path.name, msgspec.json.decode(path.read_bytes(), type=Command)
        except (OSError, ValueError, msgspec.MsgspecError) as error:
            yield path.name, str(error)


def discard(folder: RunFolder, name: str) -> None:
    path = folder.inbox / name
    if path.is_dir() and not path.is_symlink():
        path.rename(path.with_name(f".{name}"))
    path.unlink(missing_ok=True)
