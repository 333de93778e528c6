"""Explains a command's failure if it names a path that exists, but that the sandbox hides."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from rsi_engine.config.repository import Repository
from rsi_sandbox.backends import toolchain

_NOT_FOUND = re.compile(
    r"(?im)^.*(no such file|not found|not exist|cannot find|can't open|ENOENT).*"
)
_PATH = re.compile(r"""[^\s'"`:,()\[\]]*[/.][^\s'"`:,()\[\]]+""")


def hidden_path_hint(failure: str, repository: Repository, copied: Collection[str]) -> str:
    """Says why a path that the failure calls missing is not there, and how to bring it in."""
    root = Path(repository.root)
    home = toolchain.home_folder(repository.variables)
    lines = "\n".join(found[0] for found in _NOT_FOUND.finditer(failure))
    for written in _PATH.findall(lines):
        path = Path(os.path.normpath(root / written.rstrip(".").replace("~", str(home), 1)))
        if not os.path.lexists(path):
            continue
        if path.is_relative_to(root):
            name = str(path.relative_to(root))
            is_shown = any(path.is_relative_to(root / each) for each in repository.ignored)
            if path.is_file() and name not in copied and not is_shown:
                return f"{name} is hidden from commands, as git ignores it and it may hold keys."
        elif not any(path.is_relative_to(each) for each in _tools(repository)):
            where = (
                "your home folder"
                if path.is_relative_to(home)
                else "what is outside the repository"
            )
            folder = path if path.is_dir() else path.parent
            target = path if folder in (home, *root.parents) else folder
            return (
                f"{path} exists, but commands do not see {where}. "
                f"A link brings it in, read-only: ln -s {target} {root}/"
            )
    return ""


def _tools(repository: Repository) -> set[Path]:
    return toolchain.toolchain_paths(repository.variables, [])
