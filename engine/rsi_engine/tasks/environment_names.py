"""Reads the ways in which a user may name an environment by its file."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import user_path

_FILE_AND_NAME = re.compile(r"(?P<file>.+\.py)(::?(?P<name>[^:]+))?")
_DOTTED = re.compile(r"(?P<module>\w+(\.\w+)*)\.(?P<name>\w+)")
_ENVIRONMENT_WORDS = re.compile(rb"\bgym(nasium)?\b|Env\b")


class EnvironmentFile(NamedTuple):
    """Holds an environment's id, as `MODULE:NAME`, and the folder that MODULE is imported from."""

    env_id: str
    folder: Path


def find_environment_file(typed: str) -> EnvironmentFile | None:
    """Reads `FILE.py`, `FILE.py:NAME` or `module.Name`. Returns None for anything else."""
    by_file = _FILE_AND_NAME.fullmatch(typed)
    if by_file:
        return _in_file(by_file["file"], by_file["name"] or "")
    dotted = _DOTTED.fullmatch(typed)
    if not dotted or os.path.exists(typed):  # noqa: PTH110 (Path.exists raises on long names)
        return None
    file = dotted["module"].replace(".", os.sep) + ".py"
    if not os.path.isfile(file):  # noqa: PTH113
        return None
    return _in_file(file, dotted["name"])


def _in_file(typed_file: str, name: str) -> EnvironmentFile | None:
    file = user_path(typed_file).absolute()
    if not os.path.isfile(file):  # noqa: PTH113
        raise UsageError(f"There is no file {typed_file}.")
    if not name and not _ENVIRONMENT_WORDS.search(file.read_bytes()):
        return None  # Importing some other script would run it.
    if "." in file.stem:
        raise UsageError(f"Python cannot import {typed_file}, since its name has a second dot.")
    module = file.stem
    folder = file.parent
    # A module in a package may import its neighbours, so it is imported through that package.
    while (folder / "__init__.py").is_file() and folder != Path.cwd():
        module = f"{folder.name}.{module}"
        folder = folder.parent
    return EnvironmentFile(f"{module}:{name}", folder)
