"""Lists a repository's files for a model, in a fixed number of lines."""

import collections
from collections.abc import Collection, Mapping, Sequence

_MAX_LINES = 120
_MAX_NAME_CHARS = 160
_SMALL_FOLDER = 8


class FolderMap:
    """Lists files with their sizes, and marks with `*` those that may change."""

    def __init__(self, sizes: Mapping[str, int], editable: Collection[str]) -> None:
        self._sizes = sizes
        self._editable = set(editable)

    def listing(self, prefix: str) -> str:
        """Lists a folder, and while there is room, its small or editable subfolders too."""
        rows = _rows(prefix, [path for path in self._sizes if path.startswith(prefix)])
        closed = collections.deque(name for name in rows if name.endswith("/"))
        while closed:
            name = closed.popleft()
            if self._editable.isdisjoint(rows[name]) and len(rows[name]) > _SMALL_FOLDER:
                continue
            inner = _rows(name, rows[name])
            if len(rows) + len(inner) <= _MAX_LINES:
                del rows[name]
                rows |= inner
                closed += (each for each in inner if each.endswith("/"))
        lines = [self._line(name, rows[name]) for name in sorted(rows)[:_MAX_LINES]]
        if len(rows) > _MAX_LINES:
            lines.append(f"… and {len(rows) - _MAX_LINES:,} more")
        return "\n".join(lines)

    def _line(self, name: str, paths: Sequence[str]) -> str:
        mark = " " if self._editable.isdisjoint(paths) else "*"
        size = f"{len(paths):,} files" if name.endswith("/") else f"{self._sizes[name]:,} bytes"
        return f"{mark} {name[:_MAX_NAME_CHARS]} ({size})"


def _rows(prefix: str, paths: Sequence[str]) -> dict[str, list[str]]:
    """Groups paths by the file or folder, directly under `prefix`, that they belong to."""
    rows = collections.defaultdict[str, list[str]](list)
    for path in paths:
        name, slash, _ = path.removeprefix(prefix).partition("/")
        rows[prefix + name + slash].append(path)
    return dict(rows)
