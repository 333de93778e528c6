"""Applies a run's best patch to the user's files, or commits it on a new branch.

The files may have changed since the run began, so each is merged three ways. All of the merges are
made before anything is written, so a conflict changes nothing.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rsi_engine.files.line_endings import plain, restyled
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.files.patches import Files
from rsi_engine.files.repository import versions
from rsi_engine.files.repository.private_files import remember_secrets
from rsi_engine.files.repository.protection import is_benchmark
from rsi_engine.files.repository.snapshot import Snapshot, Tree, capture
from rsi_engine.launching import project_file
from rsi_engine.launching.checking import check_result, moved_files
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.best_patch import commit_message
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.tasks.registry import task_of
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util import keys
from rsi_engine.util.errors import RunError, UsageError, explaining_os_errors
from rsi_engine.util.git import GitFailed, git
from rsi_sandbox.protocol import Notify


class Applied(NamedTuple):
    """Says what was done."""

    candidate: Candidate
    root: Path
    files: list[str]
    merged: list[str]  # The files that had changed since the run began.
    commit: str | None = None
    is_checked: bool = False  # Whether the files had moved on, and the result was tried.
    uncommitted: Sequence[str] = ()  # Files that the run had, and that differ on the new branch.


class _Change(NamedTuple):
    root: Path
    before: Files
    after: Files
    snapshot: Snapshot | None = None


def apply_best(
    folder: RunFolder,
    state: RunState,
    branch: str | None,
    *,
    force: bool,
    id: str | None = None,
    notify: Notify = lambda _: None,
) -> Applied:
    """Applies the winner, or the candidate `id`. All but an improved winner need `force`."""
    candidate = _chosen(state, id)
    change = _change_of(folder, state, candidate)
    if not force:
        _require_improved(state, candidate)
    if change.before == change.after:
        raise RunError("That is the starting program, so there is nothing to apply.")
    if not change.root.is_dir():
        raise RunError(f"{change.root} is gone. Apply {folder.best_program('.patch')} yourself.")
    remember_secrets(state.task.with_keys)

    def check(files: Files, commit: str | None) -> bool:
        return not force and _check_if_moved(state, change, files, commit, notify)

    if branch is not None:
        return _commit(candidate, change, branch, commit_message(state, candidate), check)
    files, merged = _merge_all(change, lambda path: _read(change.root, path), "")
    is_checked = check(files, None)
    _write(change.root, files)
    return Applied(candidate, change.root, list(files), merged, is_checked=is_checked)


def _check_if_moved(
    state: RunState, change: _Change, files: Files, commit: str | None, notify: Notify
) -> bool:
    """Runs the commands on the result, unless that is what the run tested. Says whether it did."""
    if change.snapshot is None:
        return False
    now = capture(change.root)
    tree = versions.tree_at(change.root, commit) if commit else Snapshot(now.archive).tree()
    if commit:  # The measurement's own files need not be committed.
        tree = _measuring_files(change.snapshot) | tree
    if not moved_files(change.snapshot, tree):
        return False
    notify("Your files have changed since the run began, so its commands are run on the result.")
    check_result(state, tree, files, now)
    return True


def _measuring_files(snapshot: Snapshot) -> Tree:
    return {path: file for path, file in snapshot.tree().items() if _is_for_measuring(path)}


def _is_for_measuring(path: str) -> bool:
    return path == project_file.NAME or is_benchmark(path)


def _chosen(state: RunState, id: str | None) -> Candidate:
    if not isinstance(state, SearchState):
        raise UsageError("A training run or a lab has no patch to apply.")
    if state.task.change:
        raise UsageError("This run judged a change of your own, so it has no patch to apply.")
    if state.best is None:
        raise RunError("This run has scored no program yet.")
    if id is None:
        return state.best
    candidate = state.candidates.get(id.strip().lower())
    if candidate is None:
        last = f"c{len(state.candidates) - 1}"
        raise UsageError(f"This run has no candidate {id!r}. Its ids go from c0 to {last}.")
    if candidate.code is None:
        raise UsageError(f"{candidate.id} has no code to apply: {candidate.error or 'not yet'}.")
    return candidate


def _require_improved(state: RunState, candidate: Candidate) -> None:
    verdict = state.verdict
    start = state.leaders.heldout.get(START)
    heldout = state.best_heldout
    if candidate.error:
        why = f"{candidate.id} is not fit to apply: {candidate.error.rstrip('.')}."
    elif candidate is not state.best:
        why = f"{candidate.id} is not the winner, so it has not been tested."
    elif verdict is None:
        why = "The best program has not been tested."
    elif candidate.id == START and isinstance(state, SearchState) and verdict.outcome == "refused":
        refused, _ = state.behaviour.refused()[0]
        flags = f"--candidate {refused.id} --force"
        raise RunError(f"{verdict.text} To apply {refused.id} all the same, add {flags}.")
    elif not verdict.improved:
        why = verdict.text
    elif heldout and heldout.error and start and not start.error:
        why = f"The winner fails on held-out data, where the start does not: {heldout.error}."
    else:
        return
    raise RunError(f"{why} Nothing was applied. To apply it all the same, add --force.")


def _change_of(folder: RunFolder, state: RunState, candidate: Candidate) -> _Change:
    task = task_of(state.task, folder.read_task_file)
    code = str(candidate.code)
    if isinstance(task, RepositoryTask):
        try:
            after = dict(task.file_set(code).changed)
        except InvalidProgram as error:
            raise RunError(f"{candidate.id} is no valid patch: {error.message}.") from None
        before = {path: task.snapshot.read(path) for path in after}
        return _Change(Path(task.repository.root), before, after, task.snapshot)
    if state.task.program_path is None:
        best = folder.best_program(state.task.suffix)
        raise UsageError(f"This run does not know of a file of yours to change. Copy {best}.")
    path = Path(state.task.program_path)
    return _Change(path.parent, {path.name: state.candidates[START].code}, {path.name: code})


def _merge_all(
    change: _Change, read: Callable[[str], bytes | None], where: str
) -> tuple[Files, list[str]]:
    """Returns the new text of each file that needs one, and the files that had moved on."""
    files: Files = {}
    merged = []
    conflicts = []
    for path, after in change.after.items():
        data = read(path)
        before = change.before[path]
        try:
            real = None if data is None else data.decode()
            now = real and keys.masked(real) if before and keys.has_mask(before) else real
            text = after if now == before else _merge(before, now, after)
        except (UnicodeDecodeError, GitFailed):
            conflicts.append(path)
            continue
        if text != now:
            files[path] = text and keys.unmasked(text, real or "")
            merged += [path] if (now and plain(now)) != (before and plain(before)) else []
    if conflicts:
        names = ", ".join(conflicts[:10])
        raise RunError(f"The patch conflicts with {names}{where}. Nothing was changed.")
    if not files:
        raise RunError(f"The patch is already applied{where}. Nothing was changed.")
    return files, merged


def _merge(before: str | None, now: str | None, after: str | None) -> str | None:
    if now == after:
        return now
    if before is None or now is None or after is None:
        raise GitFailed("one side adds or deletes a file that the other has changed")
    with tempfile.TemporaryDirectory() as name:
        for side, text in {"now": now, "before": before, "after": after}.items():
            Path(name, side).write_bytes(plain(text).encode())
        merged = git(Path(name), "merge-file", "--stdout", "now", "before", "after")
    return restyled(merged.decode(), now)


def _read(root: Path, name: str) -> bytes | None:
    path = root / name
    if path.resolve() != root.resolve() / name:
        raise RunError(f"{path} is now reached through a link. Nothing was changed.")
    with explaining_os_errors(f"Cannot read {path}"):
        return path.read_bytes() if path.exists() else None


def _write(root: Path, files: Files) -> None:
    """Writes every file's draft first, so that a full disk or a read-only folder changes none."""
    drafts = {}
    with explaining_os_errors(f"Cannot write to {root}"), contextlib.ExitStack() as cleanup:
        for name, text in files.items():
            if text is not None:
                path = root / name
                path.parent.mkdir(parents=True, exist_ok=True)
                drafts[path] = draft = path.with_name(f".{path.name}.new")
                cleanup.callback(draft.unlink, missing_ok=True)
                draft.write_bytes(text.encode())
                if path.exists():
                    shutil.copymode(path, draft)
        for path, draft in drafts.items():
            if path.exists() and _is_shared(path, draft):
                shutil.copyfile(draft, path)
            else:
                draft.replace(path)
        for name in (name for name, text in files.items() if text is None):
            (root / name).unlink()


def _is_shared(path: Path, draft: Path) -> bool:
    """Says whether replacing a file would lose its other hard links, its owner or its group."""
    old = path.stat()
    new = draft.stat()
    return old.st_nlink > 1 or (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid)


def _commit(
    candidate: Candidate,
    change: _Change,
    branch: str,
    message: str,
    check: Callable[[Files, str], bool],
) -> Applied:
    """Commits on top of HEAD through an index of its own, so the working tree stays as it is."""
    root = change.root
    try:
        head = git(root, "rev-parse", "--verify", "HEAD").decode().strip()
    except GitFailed as error:
        if "dubious ownership" in str(error):
            advice = f"To trust it: git config --global --add safe.directory {root}"
            raise RunError(f"git will not use {root}, which is another user's. {advice}") from None
        raise RunError(
            f"--branch needs a git repository with a commit, and {root} has none."
        ) from None
    try:
        git(root, "check-ref-format", "--branch", branch)
    except GitFailed:
        raise UsageError(f"{branch!r} is not a valid name for a branch.") from None
    if git(root, "for-each-ref", f"refs/heads/{branch}"):
        raise RunError(f"The branch {branch} exists already. Choose another name.")
    prefix = git(root, "rev-parse", "--show-prefix").decode().removesuffix("\n")
    modes = {}
    for path in change.after:
        for folder in Path(path).parents[:-1]:
            if (root / folder / ".git").exists():
                cause = f"{path} is in the submodule {folder}, which one commit cannot change"
                raise RunError(f"{cause}. Apply the patch without --branch.")
        entry = git(root, "--literal-pathspecs", "ls-tree", "-z", head, "--", path)
        modes[path] = entry.decode().partition(" ")[0]

    def read(path: str) -> bytes | None:
        return git(root, "cat-file", "--filters", f"{head}:{prefix}{path}") if modes[path] else None

    where = " in HEAD. If the run began with uncommitted work there, commit that first"
    files, merged = _merge_all(change, read, where)
    is_checked = check(files, head)
    entries = ""
    for path, text in files.items():
        blob = git(
            root, "hash-object", "-w", "--stdin", f"--path={path}", stdin=(text or "").encode()
        )
        mode = "0" if text is None else modes[path] or "100644"
        entries += f"{mode} {blob.decode().strip()}\t{prefix}{path}\0"
    with tempfile.TemporaryDirectory() as name:
        index = {"GIT_INDEX_FILE": f"{name}/index"}
        git(root, "read-tree", head, variables=index)
        git(root, "update-index", "-z", "--index-info", stdin=entries.encode(), variables=index)
        tree = git(root, "write-tree", variables=index).decode().strip()
    setting = git(root, "config", "--type=bool", "--default=false", "commit.gpgsign")
    signing = ["-S"] if setting.strip() == b"true" else []
    commit = (
        git(root, "commit-tree", *signing, tree, "-p", head, stdin=message.encode())
        .decode()
        .strip()
    )
    git(root, "branch", "--", branch, commit)
    return Applied(
        candidate, root, list(files), merged, commit, is_checked, _uncommitted(change, prefix)
    )


def _uncommitted(change: _Change, prefix: str) -> list[str]:
    flags = "--porcelain", "-z", "--no-renames", "--untracked-files=all"
    entries = git(change.root, "--no-optional-locks", "status", *flags, ".").split(b"\0")
    paths = (os.fsdecode(entry[3:]).removeprefix(prefix) for entry in entries)
    copied = change.snapshot.sizes if change.snapshot else {}
    lacking = {path for path in paths if path in copied and path not in change.after}
    return sorted(path for path in lacking if not _is_for_measuring(path))
