"""Writes a candidate's files into a folder for a coding agent, and reads back what it changed."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from rsi_engine.files import parsing, patches
from rsi_engine.files.file_set import FileSet, OneFile
from rsi_engine.files.line_endings import plain
from rsi_engine.proposing.replies.edits import InvalidReply

_LEFTOVER_FOLDER = re.compile(r"\..*|__pycache__|node_modules|target|build|dist|venv|.*\.egg-info")


class Checkout:
    """Holds a program's files, less those that an agent may not see."""

    def __init__(self, files: FileSet) -> None:
        self._files = files
        self._paths = {path for path in files.paths if not files.is_hidden(path)}

    def write(self, folder: Path) -> None:
        """Copies the files into an empty folder."""
        for name in self._paths:
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self._files.read_bytes(name))
            path.chmod(self._files.permissions(name))

    def changes(self, folder: Path) -> str:
        """Returns the diff from the files to what the folder holds, or raises `InvalidReply`."""
        found = set(self._walk(folder))
        texts: patches.Files = {}
        for name in sorted(filter(str.isprintable, found | self._paths)):
            if name not in self._paths:
                if not self._files.is_leftover(name):
                    texts[name] = _text(folder, name) or "\n"  # A diff cannot add an empty file.
            elif name not in found or not self._is_unchanged(folder, name):
                if self._read(name) is None:
                    cause = "which is not UTF-8 text of at most 1 MB"
                    raise InvalidReply(f"the agent changed {name}, {cause}")
                is_deleted = name not in found and not isinstance(self._files, OneFile)
                texts[name] = None if is_deleted else _text(folder, name)
        return patches.make_patch(self._read, texts)

    def after(self, diff: str) -> FileSet:
        """Returns the files with the agent's changes, or raises `InvalidProgram`."""
        texts: patches.Files = {}
        for name, text in patches.changed_files(self._read, diff).items():
            old = self._files.read(name) or ""
            texts[name] = text and _with_frozen_text_checked(name, plain(text), old)
        return self._files.edited(texts)

    def _read(self, name: str) -> str | None:
        return self._files.read_exactly(name) if name in self._paths else None

    def _is_unchanged(self, folder: Path, name: str) -> bool:
        path = folder / name
        content = self._files.read_bytes(name)
        return _is_ordinary(path, len(content)) and path.read_bytes() == content

    def _walk(self, folder: Path) -> Iterator[str]:
        """Lists the files, but not in the folders that the agent's own tools have made."""
        own_folders = {parent for name in self._paths for parent in Path(name).parents}
        for parent, folders, names in os.walk(folder):
            here = Path(parent).relative_to(folder)
            folders[:] = [
                name
                for name in folders
                if here / name in own_folders or not _LEFTOVER_FOLDER.fullmatch(name)
            ]
            yield from ((here / name).as_posix() for name in names)


def _with_frozen_text_checked(name: str, text: str, old: str) -> str:
    """Raises `InvalidReply` if a file has changed outside its evolve blocks, but for its ending."""
    if not parsing.has_blocks(old):
        return text
    text = text.rstrip() + old.removeprefix(old.rstrip())  # Editors differ on the last line feed.
    with contextlib.suppress(parsing.InvalidProgram):
        if parsing.frozen_parts(text) == parsing.frozen_parts(old):
            return text
    raise InvalidReply(
        f"the agent changed the EVOLVE-BLOCK markers of {name}, or text outside them"
    )


def _is_ordinary(path: Path, max_bytes: int) -> bool:
    return not path.is_symlink() and path.is_file() and path.stat().st_size <= max_bytes


def _text(folder: Path, name: str) -> str:
    path = folder / name
    if not _is_ordinary(path, parsing.MAX_PROGRAM_BYTES):
        raise InvalidReply(f"the agent did not leave {name!r} as an ordinary file of at most 2 MB")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise InvalidReply(f"the agent left {name!r} as something other than UTF-8 text") from None
