"""Notes the packages and tools that a scorer looked for in vain, since many hide the error."""

import ast
import contextlib
import importlib.util
import shutil
import sys
from pathlib import Path
from types import FrameType
from typing import Any


class MissingWatcher:
    """Watches the imports made by files in `folder`, and the commands that this process starts."""

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._lines: dict[str, None] = {}
        sys.meta_path.append(self)  # It is last, so it is asked only when no other finder could.
        sys.addaudithook(self._on_audit)

    def describe(self, program: str) -> str:
        """Lists what was missing, and what `program` imports, in case it ran in another process."""
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            for node in ast.parse(program).body:
                match node:
                    case ast.Import([ast.alias(name), *_]) | ast.ImportFrom(str(name), _, 0):
                        top = name.partition(".")[0]
                        if not importlib.util.find_spec(top):
                            self._lines[f"No module named {top!r}"] = None
        return "\n".join(self._lines)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        if path is None and frame and frame.f_code.co_filename.startswith(self._folder):
            self._lines[f"No module named {name!r}"] = None

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen":
            command = str(arguments[0])
            if "/" not in command and not shutil.which(command):
                self._lines[f"{command}: command not found"] = None
