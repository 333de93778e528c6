"""Finds the code and data of a user's own environment, which the sandbox cannot otherwise see."""

import ast
import contextlib
import fnmatch
import importlib.machinery
import re
import sys
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from rsi_engine.tasks.files import TaskFiles, read_files
from rsi_engine.tasks.keys import without_keys


def read_environment(env_id: str, env_args: dict[str, Any], folder: Path = Path()) -> TaskFiles:
    """Reads the module of `MODULE:NAME`, unless it is installed, and what it uses beside it.

    The module is looked for in `folder` first.
    """
    module = _find_module(env_id, folder.absolute())
    if module is None:
        return TaskFiles({}, {})
    used = _used_beside(module, map(str, env_args.values()))
    files = read_files(module.parent, only=used)
    if module.is_file():
        for path in module.parent.glob("*.py"):
            if path.stem.isidentifier():
                files.copied.setdefault(path.name, without_keys(path))
    return files


def _find_module(env_id: str, folder: Path) -> Path | None:
    """Returns the file or the package that an id names, if it is the user's and not installed."""
    name = _top_level(env_id.partition(":")[0])
    if ":" not in env_id or name in ("", "rsi_sandbox"):
        return None
    folders = [str(folder), *(path for path in sys.path if not path.endswith("-packages"))]
    found = importlib.machinery.PathFinder.find_spec(name, folders)
    if found is None:
        return None
    if found.submodule_search_locations:
        return Path(next(iter(found.submodule_search_locations)))
    return Path(str(found.origin))


def _used_beside(module: Path, arguments: Iterable[str]) -> set[str]:
    """Names the files and folders that the module imports, or that its strings could refer to.

    The module may lie in a large or private folder, so that cannot simply be copied whole.
    """
    entries = {path.name for path in module.parent.iterdir() if not path.name.startswith(".")}
    used = {module.name}
    unread = [module]
    texts = set(arguments)
    while unread:
        imported, strings = _imports_and_strings(unread.pop())
        texts |= strings
        importable = imported | {f"{name}.py" for name in imported}
        new = (entries & importable) - used
        used |= new
        unread += [module.parent / name for name in new]
    for text in texts:
        used |= _entries_meant_by(text, entries)
    return used


def _imports_and_strings(module: Path) -> tuple[set[str], set[str]]:
    """Returns the top-level modules that a module or a package imports, and all of its strings."""
    imported: set[str] = set()
    strings: set[str] = set()
    for node in _nodes(module):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            strings.add(node.value)
        elif isinstance(node, ast.Import):
            imported.update(_top_level(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imported.add(_top_level(node.module))
    return imported, strings


def _entries_meant_by(text: str, entries: set[str]) -> set[str]:
    """Returns the names in a folder that a string in the code could refer to."""
    parts = [part for part in PurePath(text).parts if part not in ("/", "..")]
    if not parts:
        return set()
    # A lone name with a suffix may be the end of a name, or a pattern for several.
    if len(parts) == 1 and re.fullmatch(r"\S*\.[A-Za-z]\w{0,7}", parts[0]):
        pattern = "*" + re.sub(r"\{.*?\}|%\d*[ds]", "*", parts[0])
        return set(fnmatch.filter(entries, pattern))
    return entries & {parts[0]}


def _nodes(module: Path) -> Iterable[ast.AST]:
    paths = list(module.rglob("*.py")) if module.is_dir() else [module]
    for path in paths:
        with contextlib.suppress(SyntaxError, ValueError, OSError):  # Importing it will say why.
            yield from ast.walk(ast.parse(path.read_bytes()))


def _top_level(dotted_name: str) -> str:
    return dotted_name.partition(".")[0]
