"""Shows a workspace the files that git ignores, such as data, without copying the large ones."""

import collections
import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

_MAX_COPY_BYTES = 1 << 20
_MAX_TOTAL_BYTES = 32 << 20
_MAX_FOLDER_ENTRIES = 1000
_MAX_TOTAL_ENTRIES = 5000
_LONG_AGO = 10**9  # Copies get this date, in 2001, so that a build tool makes them again.


def mirror(root: Path, names: Iterable[str], tree: Path, originals: Path) -> set[str]:
    """Puts the named paths of `root` in `tree`: small files as copies, and the rest as links.

    Commands can then add files to these folders, and rewrite the small ones. Links lead into
    `originals`, and the names that must be readable there are returned.
    """
    waiting = collections.deque((name, name) for name in names)
    linked = set()
    bytes_left = _MAX_TOTAL_BYTES
    entries_left = _MAX_TOTAL_ENTRIES
    while waiting:
        top, name = waiting.popleft()
        source = root / name
        place = tree / name
        place.parent.mkdir(parents=True, exist_ok=True)
        # The user may delete it meanwhile.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if source.is_symlink():
                place.symlink_to(source.readlink())
                continue
            if source.is_dir():
                inside = sorted(entry.name for entry in source.iterdir())
                if len(inside) <= min(_MAX_FOLDER_ENTRIES, entries_left):
                    entries_left -= len(inside)
                    place.mkdir(exist_ok=True)
                    waiting += ((top, f"{name}/{each}") for each in inside if each[:4] != ".env")
                    continue
            elif not source.is_file():
                continue
            elif (size := source.stat().st_size) <= min(_MAX_COPY_BYTES, bytes_left):
                bytes_left -= size
                shutil.copy(source, place)
                os.utime(place, (_LONG_AGO, _LONG_AGO))
                continue
            place.symlink_to(originals / name)
            linked.add(top)
    return linked
