"""Lists a working tree as git sees it: the files to copy, and the ignored ones to leave."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rsi_engine.util.errors import UsageError
from rsi_engine.util.git import GitFailed, git, start_git
from rsi_sandbox.backends.toolchain import is_environment

MAX_FILES = 100_000
# These count as ignored even without a .gitignore, unless git tracks them.
_ALWAYS_IGNORED = "__pycache__ .*_cache .venv node_modules .hg .svn .jj target/ build/ *.o *.so"
_KEPT_HIDDEN = (".python-version", ".tool-versions", ".data", ".cache")
_SECRET = re.compile(r"(?i)(secret|credential|api.?key)s?(?![a-z])|\.(pem|key|env)$")
_CACHE = re.compile(r"__pycache__|\..*_cache|\.(DS_Store|idea|vscode|coverage|tox|nox|hg|svn|jj)")


class Listing(NamedTuple):
    """Holds paths relative to the root. An empty folder is among `files`, and ends in a slash."""

    files: list[str]
    ignored: list[str]
    withheld: list[str]  # Ignored paths that commands may not see, other than caches.


def list_tree(root: Path) -> Listing:
    """Sorts the paths under a folder, those of nested repositories included, into a `Listing`."""
    files, ignored = _list_with_git(root)
    withheld: list[str] = []
    nested = [name for name in files if _is_nested_repository(root, name)]
    for name in nested:
        files.discard(name)
        inner = list_tree(root / name)
        prefix = name.rstrip("/") + "/"
        files |= {prefix + each for each in inner.files}
        ignored |= {prefix + each for each in inner.ignored}
        withheld += [prefix + each for each in inner.withheld]

    environments = _folders_with(files, "pyvenv.cfg")
    runs = _folders_with(files, "engine.lock")
    left_out = tuple(f"{name}/" for name in environments | runs)
    kept = sorted(name for name in files if not name.startswith(left_out))
    if len(kept) > MAX_FILES:
        raise _too_many(root)

    ignored = {name.rstrip("/") for name in ignored if not name.startswith(left_out)}
    useful = [name for name in _outermost(ignored | environments) if not _is_cache(root / name)]
    withheld += [name for name in useful if _may_hold_keys(root / name)]
    shown = [name for name in useful if name not in withheld]
    return Listing(kept, shown, withheld)


def _outermost(paths: set[str]) -> list[str]:
    """Returns, in order, the paths that do not lie inside another of them."""
    return sorted(path for path in paths if paths.isdisjoint(map(str, PurePosixPath(path).parents)))


def _list_with_git(root: Path) -> tuple[set[str], set[str]]:
    """Returns the files and empty folders that git does not ignore, and the paths that it does."""
    with tempfile.TemporaryDirectory() as empty:
        place: list[str] = []
        if not _is_in_repository(root):  # An empty repository lets git read the .gitignore files.
            git(root, "init", "--quiet", "--bare", "--template=", empty)
            place = [f"--git-dir={empty}", "--work-tree=."]
        rules = ["--exclude-standard", *(f"--exclude={each}" for each in _ALWAYS_IGNORED.split())]
        listing = [*place, "ls-files", "-z", "--others", *rules]
        files = _names(root, *listing, "--cached")
        folders = _names(root, *listing, "--directory")
        ignored = _names(root, *listing, "--directory", "--ignored")
    files |= {name for name in folders if name.endswith("/") and not any((root / name).iterdir())}
    return files - {"./"}, ignored - {"./"}


def _is_in_repository(root: Path) -> bool:
    """Says whether the folder is part of a git repository, and not merely ignored inside one."""
    try:
        return (root / ".git").exists() or bool(git(root, "ls-files", "-z"))
    except GitFailed:
        return False


def _names(root: Path, *arguments: str) -> set[str]:
    """Runs a git command that lists paths, and stops it once they are too many."""
    with start_git(root, *arguments) as process:
        assert process.stdout and process.stderr
        output = bytearray()
        while chunk := process.stdout.read(1 << 20):
            output += chunk
            if output.count(0) > MAX_FILES:
                process.kill()
                raise _too_many(root)
        errors = process.stderr.read().decode(errors="replace").strip()
    if process.returncode:
        first_line = errors.partition("\n")[0]
        raise UsageError(f"git cannot list {root}: {first_line}")
    return set(os.fsdecode(bytes(output)).split("\0")[:-1])


def _too_many(root: Path) -> UsageError:
    advice = "Add its data and build folders to .gitignore, so that they are not copied."
    return UsageError(f"{root} is too large: it has over {MAX_FILES:,} files. {advice}")


def _is_nested_repository(root: Path, name: str) -> bool:
    path = f"{root}/{name.rstrip('/')}"
    return os.path.lexists(f"{path}/.git") and not os.path.islink(path)  # noqa: PTH114 (speed)


def _folders_with(files: Iterable[str], name: str) -> set[str]:
    return {path.removesuffix(f"/{name}") for path in files if path.endswith(f"/{name}")}


def _is_cache(path: Path) -> bool:
    is_tagged = os.path.lexists(path / "CACHEDIR.TAG") and not is_environment(path)
    return is_tagged or _CACHE.fullmatch(path.name) is not None


def _may_hold_keys(path: Path) -> bool:
    if is_environment(path) or path.name in _KEPT_HIDDEN:
        return False
    return path.name.startswith(".") or _SECRET.search(path.name) is not None
