"""Reads the files of a task for a run to copy, and lists the data that it must mount instead."""

import collections
import importlib.util
import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple

from rsi_engine.files.parsing import MAX_PROGRAM_BYTES
from rsi_engine.tasks.keys import without_keys
from rsi_engine.util import keys
from rsi_engine.util.errors import UsageError, explaining_os_errors
from rsi_engine.util.files import decode, read_text, require_utf8
from rsi_sandbox.worker.common.settings import PARENT_FOLDER

MAX_COPIED_BYTES = 50_000_000
MAX_COPIED_FILES = 2000
MAX_FILES = 200_000
MAX_MOUNTS = 200
# A folder with such a file is never mounted, since a mount shows all that it holds, and may change.
_CODE_OR_KEYS = re.compile(r"\.(py|sh)$|^Dockerfile$|^\.env")
_CODING_LINE = re.compile(r"\A((?:[ \t]*(?:#.*)?\n)??[ \t]*#.*?coding[:=][ \t]*)(?!utf-?8)[-\w.]+")


class TaskFiles(NamedTuple):
    """Holds a task's folder, as a run takes it."""

    copied: dict[str, bytes]  # A name that ends in "/" is an empty folder.
    mounted: dict[str, str]
    notes: tuple[str, ...] = ()
    folder: Path = Path()

    def with_keys(self) -> dict[str, str]:
        """Maps each copy that has a masked key to the file that it is a copy of."""
        return {
            name: os.path.normpath(self.folder / name.replace(PARENT_FOLDER, "..", 1))
            for name, content in self.copied.items()
            if keys.has_mask(content)
        }


def read_files(folder: Path, only: set[str] | None = None) -> TaskFiles:
    """Reads a task's folder, leaving out dotfiles, caches, virtual environments and runs.

    `only` names the files and folders at its top that are wanted, if not all are.
    """
    copied = {}
    try:
        sizes, unmountable = _list_files(folder, only)
        mounted = _choose_mounts(folder, sizes, unmountable)
        for name in sizes:
            if not mounted.isdisjoint(_with_folders(name)):
                continue
            if name.endswith("/"):
                copied[name] = b""
                continue
            copied[name] = without_keys(folder / name)
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error
    places = {name: str((folder / name).resolve()) for name in sorted(mounted)}
    notes = (_mount_note(list(places)),) if places else ()
    return TaskFiles(copied, places, notes, folder.resolve())


def _mount_note(names: list[str]) -> str:
    listed = ", ".join(names[:5])
    if len(names) > 5:
        listed += " and more"
    return f"Too large to copy, so read in place. Do not move or change: {listed}."


def read_stored_files(folder: Path) -> dict[str, bytes]:
    """Reads back the copy of a task that a run keeps."""
    files = {}
    with explaining_os_errors(f"Cannot read {folder}"):
        for path in sorted(folder.rglob("*")):
            relative = path.relative_to(folder)
            if "__pycache__" in relative.parts:
                continue
            name = relative.as_posix()
            if path.is_file():
                files[name] = path.read_bytes()
            elif not any(path.iterdir()):
                files[f"{name}/"] = b""
    return files


def read_program(path: Path) -> str:
    """Reads a starting program. It will be saved as UTF-8, so any coding line is made to say so."""
    text = read_text(path, MAX_PROGRAM_BYTES)
    if keys.masked(text) != text:
        lines = keys.masked(text).split("\n")
        line = next(number for number, each in enumerate(lines, 1) if keys.has_mask(each))
        raise UsageError(
            f"{path}, line {line}, holds what looks like a key, and the program is sent to models "
            "and stored. Remove it: the sandbox has no network to use it on."
        )
    if path.suffix == ".py" and _CODING_LINE.match(text):
        return _CODING_LINE.sub(r"\1utf-8", _python_source(path.read_bytes()) or text)
    return text


def runnable(files: dict[str, bytes]) -> dict[str, bytes]:
    """Mends scripts that could not run as saved: Python in UTF-16, say, or shell with CRLF."""
    return {name: _runnable_script(name, data) for name, data in files.items()}


def _runnable_script(name: str, data: bytes) -> bytes:
    if name.endswith(".sh"):
        return data.replace(b"\r\n", b"\n")
    if name.endswith(".py") and _python_source(data) is None:
        return _CODING_LINE.sub(r"\1utf-8", decode(data)).encode()
    return data


def _python_source(data: bytes) -> str | None:
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, ValueError):
        return None


def _list_files(folder: Path, only: set[str] | None) -> tuple[dict[str, int], set[str]]:
    """Returns the size of each file, and the files and folders that may not be mounted."""
    sizes: dict[str, int] = {}
    unmountable: set[str] = set()
    root = folder.resolve()
    for parent, folders, names in os.walk(folder):
        prefix = ""
        if Path(parent) != folder:
            prefix = Path(parent).relative_to(folder).as_posix() + "/"
            if "pyvenv.cfg" in names or "events.db" in names:  # A virtual environment, or a run.
                folders.clear()
                continue
        elif only is not None:
            folders[:] = [name for name in folders if name in only]
            names = [name for name in names if name in only]
        for name in filter(_CODE_OR_KEYS.search, names):
            unmountable.update(_with_folders(prefix + name))

        folders[:] = [name for name in _visible(folders) if name != "__pycache__"]
        visible = _visible(names + folders)
        if prefix and not visible:
            sizes[prefix] = 0
        require_utf8(*(str(Path(parent, name)) for name in visible))
        for name in visible:
            path = Path(parent, name)
            _check_link(path, root)
            if path.is_file():
                sizes[prefix + name] = path.stat().st_size
        if len(sizes) > MAX_FILES:
            raise UsageError(f"{folder} is too large for a task: the limit is {MAX_FILES:,} files.")
    return sizes, unmountable


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _check_link(path: Path, root: Path) -> None:
    if path.is_symlink() and (path.is_dir() or not path.resolve().is_relative_to(root)):
        cause = f"{path} is a link to a folder, or to a file outside the task."
        raise UsageError(f"{cause} Replace it with a copy.")


def _choose_mounts(folder: Path, sizes: dict[str, int], unmountable: set[str]) -> set[str]:
    """Picks the largest files and folders of data, until the rest is small enough to copy."""
    bytes_in = collections.Counter[str]()
    files_in = collections.Counter[str]()
    for name, size in sizes.items():
        mountable = [path for path in _with_folders(name) if path not in unmountable]
        if mountable:
            outermost = mountable[0]
            bytes_in[outermost] += size
            files_in[outermost] += 1
    total = sum(sizes.values())
    count = len(sizes)
    mounted: set[str] = set()
    while total > MAX_COPIED_BYTES or count > MAX_COPIED_FILES:
        if not files_in or len(mounted) == MAX_MOUNTS:
            limits = f"{MAX_COPIED_BYTES // 10**6} MB and {MAX_COPIED_FILES:,} files"
            advice = "Put its data in a folder of its own, with no code."
            raise UsageError(f"{folder} is too large to copy: the limits are {limits}. {advice}")
        over_limit = bytes_in if total > MAX_COPIED_BYTES else files_in
        [(largest, _)] = over_limit.most_common(1)
        total -= bytes_in.pop(largest)
        count -= files_in.pop(largest)
        mounted.add(largest)
    return mounted


def _with_folders(name: str) -> list[str]:
    """Lists the folders that hold a file, outermost first, and then the file."""
    return list(itertools.accumulate(name.rstrip("/").split("/"), "{}/{}".format))
