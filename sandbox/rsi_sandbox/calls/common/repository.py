"""Tells editable code from protected code, and both from libraries."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

EDITABLE = "editable"
PROTECTED = "protected"
LIBRARY = "library"
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_COMPILED_SUFFIXES = (".so", ".pyd")


class Repository:
    """Knows which files may change. `modules` names the editable modules loaded so far."""

    def __init__(self, root: str, editable: Iterable[str]) -> None:
        self.root = Path(root).resolve()
        self.modules: set[str] = set()
        self._editable = set(editable)
        self._edits_other_languages = any(not path.endswith(".py") for path in self._editable)
        self._kinds: dict[str, str] = {}

    def path_of(self, filename: str | None) -> str | None:
        """Returns a file's path in the repository, or None if it is no part of it."""
        if not filename or filename.startswith("<"):
            return None
        path = Path(filename).resolve()
        if not path.is_relative_to(self.root):
            return None
        relative = path.relative_to(self.root)
        return relative.as_posix() if _LIBRARY_FOLDERS.isdisjoint(relative.parts) else None

    def kind_of(self, filename: str) -> str:
        """Says whether a file is `EDITABLE`, `PROTECTED` or of a `LIBRARY`."""
        if filename not in self._kinds:
            self._kinds[filename] = self._classify(self.path_of(filename))
        return self._kinds[filename]

    def owns(self, cls: type) -> bool:
        """Says whether editable code defines a class or any of its bases."""
        return any(base.__module__ in self.modules for base in cls.__mro__)

    def is_protected_caller(self, frame: FrameType | None) -> bool:
        """Says whether a call comes from protected code, perhaps by way of a library."""
        while frame is not None:
            code = frame.f_code
            kind = self.kind_of(code.co_filename)
            if kind == PROTECTED:
                return True
            if kind == EDITABLE:
                return _is_top_of_script(frame)
            frame = frame.f_back
        return True

    def file_of_module(self, name: str) -> str | None:
        """Returns the path in the repository of a loaded module."""
        return self.path_of(getattr(sys.modules.get(name), "__file__", None))

    def _classify(self, path: str | None) -> str:
        if path is None:
            return LIBRARY
        is_built_from_editable = self._edits_other_languages and path.endswith(_COMPILED_SUFFIXES)
        return EDITABLE if path in self._editable or is_built_from_editable else PROTECTED


def _is_top_of_script(frame: FrameType) -> bool:
    # Before Python 3.12, a comprehension has a frame of its own.
    while frame.f_code.co_name.startswith("<") and frame.f_code.co_name != "<module>":
        if frame.f_back is None:
            return False
        frame = frame.f_back
    return frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"
