"""Reads the versions of a repository that `rsi-tui verify` compares: at a commit, or patched.

All of the work is done in temporary folders, so the user's tree and index are never touched.
"""

import os
import tempfile
from pathlib import Path

from rsi_engine.files.repository.snapshot import Tree, read_tree, write_tree
from rsi_engine.util.errors import UsageError, explaining_os_errors
from rsi_engine.util.files import decode
from rsi_engine.util.git import GitFailed, git

_MAX_PATCH_BYTES = 50_000_000
_MAX_SUBJECTS = 30
_SUBMODULE_MODE = "160000"


def commit_named(root: Path, ref: str, flag: str) -> str:
    """Returns the hash of the commit that a branch, a tag or any other name stands for."""
    try:
        git(root, "rev-parse", "--git-dir")
    except GitFailed as error:
        advice = "To judge a change to a plain folder, give it as --patch FILE."
        raise UsageError(f"Cannot read the history of {root} ({error}). {advice}") from None
    try:
        found = git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except GitFailed:
        if ref == "HEAD":
            raise UsageError(f"{root} has no commit yet to compare with.") from None
        cause = f"{flag} {ref} is not a branch, a tag or a commit of {root}."
        raise UsageError(f"{cause} If it is on a remote, fetch it first.") from None
    return found.decode().strip()


def merge_base(root: Path, base: str, head: str) -> str | None:
    """Returns the latest commit that two commits both descend from, if there is one."""
    try:
        return git(root, "merge-base", base, head).decode().strip()
    except GitFailed:
        return None


def subjects_between(root: Path, base: str, head: str) -> tuple[str, ...]:
    """Returns the subjects of the latest commits that `head` adds, the oldest first."""
    flags = "-z", "--format=%s", "--no-merges", "--no-show-signature", "--reverse"
    output = git(root, "log", *flags, f"--max-count={_MAX_SUBJECTS}", f"{base}..{head}", "--", ".")
    return tuple(each[:200] for each in output.decode(errors="replace").split("\0") if each)


def tree_at(root: Path, commit: str) -> Tree:
    """Returns the folder's files as a checkout of the commit has them, submodules included."""
    prefix = _prefix(root)
    with tempfile.TemporaryDirectory() as scratch:
        variables = {"GIT_INDEX_FILE": f"{scratch}/index"}
        # A split index would leave its shared part in the user's .git folder.
        git(root, "-c", "core.splitIndex=false", "read-tree", commit, variables=variables)
        git(root, "checkout-index", "--all", f"--prefix={scratch}/tree/", variables=variables)
        entries = _fields(git(root, "ls-files", "--stage", "-z", variables=variables))
        by_path = {path: details for details, path in (each.split("\t", 1) for each in entries)}
        tree = read_tree(Path(scratch, "tree", prefix).resolve(), list(by_path)).files
    for path, details in by_path.items():
        mode, hash_, _ = details.split()
        if mode == _SUBMODULE_MODE and (root / path / ".git").exists():
            tree |= _submodule_at(root, path, hash_)
    return tree


def unchanged_since(root: Path, commit: str) -> set[str]:
    """Returns the files that git knows to be as at the commit, whatever their bytes on disk.

    Those bytes can differ through a conversion of line endings, or in a sparse checkout.
    """
    tracked = _fields(git(root, "ls-files", "-z"))
    changed = _fields(git(root, "diff-index", "--name-only", "--relative", "-z", commit, "--"))
    return set(tracked) - set(changed)


def patched(root: Path, tree: Tree, patch: Path) -> Tree:
    """Returns the files as `git apply` leaves them, or raises `UsageError` with its reason."""
    with explaining_os_errors(f"Cannot read {patch}", UsageError), patch.open("rb") as file:
        content = file.read(_MAX_PATCH_BYTES + 1)
    if len(content) > _MAX_PATCH_BYTES:
        raise UsageError(f"{patch} is over the limit of {_MAX_PATCH_BYTES:,} bytes.")
    if not content.strip():
        raise UsageError(f"{patch} is empty, so there is nothing to judge.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        write_tree(folder, tree)
        git(folder, "init", "--quiet", "--template=")
        try:
            _apply(folder, content, _prefix(root))
        except GitFailed as error:
            try:  # An editor or PowerShell may have saved it with CRLF, or as UTF-16.
                _apply(folder, decode(content).encode(), _prefix(root))
            except (GitFailed, UsageError):
                raise UsageError(f"{patch} does not apply to {root}: {error}.") from None
        return read_tree(folder, _fields(git(folder, "ls-files", "--others", "-z"))).files


def _apply(folder: Path, patch: bytes, prefix: str) -> None:
    """Applies a patch whose paths start at the folder, or at the top of the repository above it."""
    counts = _fields(git(folder, "apply", "--numstat", "-z", stdin=patch))
    paths = [entry.split("\t", 2)[-1] for entry in counts]
    is_from_top = all(path.startswith(prefix) for path in paths)
    depth = prefix.count("/") if is_from_top else 0
    strip = [f"-p{1 + depth}"] if depth else []
    git(folder, "apply", "--whitespace=nowarn", *strip, stdin=patch)


def _submodule_at(root: Path, path: str, commit: str) -> Tree:
    try:
        inner = tree_at(root / path, commit)
    except GitFailed:
        cause = f"The submodule {path} lacks the commit {commit[:10]}."
        raise UsageError(f"{cause} Fetch it there first.") from None
    return {f"{path}/{name}": file for name, file in inner.items()}


def _prefix(root: Path) -> str:
    """Returns the folder's path from the top of its repository, with a slash at its end."""
    try:
        return os.fsdecode(git(root, "rev-parse", "--show-prefix")).removesuffix("\n")
    except GitFailed:
        return ""


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
