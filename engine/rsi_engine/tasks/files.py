"""A run's own copy of a task's files, with no key in it."""

import os
import re
from pathlib import Path

from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import decode

MAX_TASK_BYTES = 50_000_000
MAX_TASK_FILES = 2000
_SETTINGS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")
_QUOTED_KEY = re.compile(r"""(api[_-]?key["']?[ \t]*[:=]\s*)("[^"\n]*"|'[^'\n]*')""", re.IGNORECASE)
# To the end of the line or of a flow mapping's item, with any lines that are indented below it.
_BARE_KEY = re.compile(
    r"""^(([ \t-]*)(?:.*[{,#] *)?["']?\w*api[_-]?key["']? *[:=])[^,}\n]*"""
    r"""(?:\n(?=[ \t]*\S)[ \t]+(?![\w"'-]+:)[^\s#-][^:\n]*$)*""",
    re.IGNORECASE | re.MULTILINE,
)


def read_files(folder: Path) -> dict[str, bytes]:
    """Leaves out dotfiles, caches, virtual environments and runs."""
    try:
        return {path.relative_to(folder).as_posix(): cleaned(path) for path in _paths(folder)}
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _paths(folder: Path) -> list[Path]:
    paths: list[Path] = []
    size = 0
    for parent, folders, names in os.walk(folder):
        if Path(parent) != folder and {"pyvenv.cfg", "events.db"} & set(names):
            folders.clear()
            continue
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "__pycache__")
        for path in (Path(parent, name) for name in sorted(names + folders) if name[0] != "."):
            if path.is_symlink() and (
                path.is_dir() or not path.resolve().is_relative_to(folder.resolve())
            ):
                raise UsageError(
                    f"{path} is a link, and a run keeps only its task's folder. Copy it in."
                )
            if path.is_file():
                paths.append(path)
                size += path.stat().st_size
            if size > MAX_TASK_BYTES or len(paths) > MAX_TASK_FILES:
                raise UsageError(
                    f"{folder} is too large for a task: the limits are "
                    f"{MAX_TASK_BYTES // 10**6} MB and {MAX_TASK_FILES:,} files."
                )
    return paths


def cleaned(path: Path) -> bytes:
    data, suffix = path.read_bytes(), path.suffix.lower()
    if suffix == ".py":
        return _QUOTED_KEY.sub(r'\1""', decode(data)).encode()
    if suffix in _SETTINGS and re.search("api[_-]?key", text := decode(data), re.IGNORECASE):
        text = _QUOTED_KEY.sub(r'\1""', text)
        return (text if suffix == ".json" else _BARE_KEY.sub(r'\1 ""', text)).encode()
    return data
