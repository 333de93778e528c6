"""Reads a task's files for a run to keep its own copy, and removes any API keys from them."""

import os
import re
from pathlib import Path

from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import decode

MAX_TASK_BYTES = 50_000_000
MAX_TASK_FILES = 2000
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")
_QUOTED_KEY = re.compile(r"""(api[_-]?key["']?[ \t]*[:=]\s*)("[^"\n]*"|'[^'\n]*')""", re.IGNORECASE)
# An unquoted value runs to the end of its line or item, and over any lines indented below it.
_BARE_KEY = re.compile(
    r"""(?im)^(([ \t-]*)(?:.*[{,#] *)?["']?\w*api[_-]?key["']? *[:=])[^,}\n]*"""
    r"""(?:\n(?=[ \t]*\S)[ \t]+(?![\w"'-]+:)[^\s#-][^:\n]*$)*"""
)


def read_files(folder: Path) -> dict[str, bytes]:
    """Reads a task's folder, leaving out dotfiles, caches, virtual environments and runs."""
    try:
        paths = _list_files(folder)
        return {path.relative_to(folder).as_posix(): read_without_keys(path) for path in paths}
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _list_files(folder: Path) -> list[Path]:
    paths: list[Path] = []
    size, root = 0, folder.resolve()
    for parent, folders, names in os.walk(folder):
        if Path(parent) != folder and {"pyvenv.cfg", "events.db"} & set(names):
            folders.clear()
            continue
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "__pycache__")
        for path in (Path(parent, name) for name in sorted(names + folders) if name[0] != "."):
            if path.is_symlink() and (path.is_dir() or not path.resolve().is_relative_to(root)):
                cause = f"{path} is a link, and a run keeps only its task's folder."
                raise UsageError(f"{cause} Copy it in.")
            if path.is_file():
                paths.append(path)
                size += path.stat().st_size
            if size > MAX_TASK_BYTES or len(paths) > MAX_TASK_FILES:
                limits = f"{MAX_TASK_BYTES // 10**6} MB and {MAX_TASK_FILES:,} files"
                raise UsageError(f"{folder} is too large for a task: the limits are {limits}.")
    return paths


def read_without_keys(path: Path) -> bytes:
    """Reads a file, and empties the value of any `api_key` in Python code or in settings."""
    data, suffix = path.read_bytes(), path.suffix.lower()
    if suffix == ".py":
        return _QUOTED_KEY.sub(r'\1""', decode(data)).encode()
    if suffix in _SETTINGS_SUFFIXES and re.search("(?i)api[_-]?key", text := decode(data)):
        text = _QUOTED_KEY.sub(r'\1""', text)
        return (text if suffix == ".json" else _BARE_KEY.sub(r'\1 ""', text)).encode()
    return data
