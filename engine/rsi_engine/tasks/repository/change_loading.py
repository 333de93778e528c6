"""Turns a repository and the options that name a change to it into a task for `rsi-tui verify`."""

import stat
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from rsi_engine.config.change import Change, ChangeOptions
from rsi_engine.files.repository import protection as rules
from rsi_engine.files.repository import versions
from rsi_engine.files.repository.protection import Protection
from rsi_engine.files.repository.snapshot import File, Snapshot, Tree, archive_of
from rsi_engine.tasks.base import LoadedTask
from rsi_engine.tasks.repository.change import CHANGED_FILES
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import user_path
from rsi_sandbox.protocol import SNAPSHOT

_SHORT_HASH = 10


class _Sides(NamedTuple):
    base: Tree
    head: Tree
    title: str
    flags: tuple[str, ...]
    commits: tuple[str, ...] = ()


def load_change(folder: LoadedTask, options: ChangeOptions) -> LoadedTask:
    """Returns the task whose snapshot is the base. `folder` is the repository as it is on disk."""
    repository = folder.task.repository
    assert repository
    working = Snapshot(folder.files[SNAPSHOT]).tree()
    base, head, title, flags, commits = _sides(Path(repository.root), working, options)
    touched = sorted(path for path in {*base, *head} if _differs(base.get(path), head.get(path)))
    if not touched:
        raise UsageError(f"There is nothing to judge: {title} changes no file.{_advice(options)}")
    # A file that a commit has comes from that commit, even if git now ignores it.
    ignored = tuple(path for path in repository.ignored if path not in base and path not in head)
    repository = replace(repository, ignored=ignored)
    everything = Protection(
        repository, Snapshot(archive_of(_without_clashes(working | base | head)))
    )
    shared = _shared_files(base, head, working, everything)
    own = [path for path in touched if path not in shared]
    snapshot = archive_of(base | shared)
    held_back = _held_back(own, head, everything, Protection(repository, Snapshot(snapshot)))
    change = Change(
        title=title,
        flags=flags,
        commits=commits,
        measured=tuple(path for path in own if path not in held_back),
        held_back=held_back,
        shared=tuple(path for path, file in shared.items() if not file.is_folder),
    )
    task = replace(folder.task, kind="change", repository=repository, change=change)
    new_versions = archive_of({path: head[path] for path in own if path in head})
    return folder._replace(task=task, files={SNAPSHOT: snapshot, CHANGED_FILES: new_versions})


def _sides(root: Path, working: Tree, options: ChangeOptions) -> _Sides:
    if options.patch is not None:
        if options.base or options.head:
            raise UsageError(
                "--patch applies to the folder as it is, so it takes no --base or --head."
            )
        patch = user_path(options.patch)
        head = versions.patched(root, working, patch)
        return _Sides(working, head, f"the patch {patch.name}", ("--patch", options.patch))
    commit, tip = base_and_head(root, options)
    commits = versions.subjects_between(root, commit, tip)
    base = versions.tree_at(root, commit)
    against = f"against {options.base or 'HEAD'} ({commit[:_SHORT_HASH]})"
    flags = ("--base", commit[:_SHORT_HASH])
    if options.head is None:
        unchanged = {p: base[p] for p in versions.unchanged_since(root, commit) if p in base}
        return _Sides(base, working | unchanged, f"the working tree {against}", flags, commits)
    title = f"{options.head} ({tip[:_SHORT_HASH]}) {against}"
    both_flags = (*flags, "--head", tip[:_SHORT_HASH])
    return _Sides(base, versions.tree_at(root, tip), title, both_flags, commits)


def base_and_head(root: Path, options: ChangeOptions) -> tuple[str, str]:
    """Returns the merge base and the head's commit, for a change that is not a patch."""
    if options.head is not None and options.base is None:
        raise UsageError("--head needs --base, the branch that it is to be merged into.")
    base_name = "HEAD" if options.base is None else options.base
    head_name = "HEAD" if options.head is None else options.head
    tip = versions.commit_named(root, head_name, "--head")
    commit = versions.merge_base(root, versions.commit_named(root, base_name, "--base"), tip)
    if commit is None:
        cause = f"{base_name} and {head_name} have no commit in common."
        raise UsageError(f"{cause} In a shallow clone, run `git fetch --unshallow` first.")
    return commit, tip


def _advice(options: ChangeOptions) -> str:
    is_bare = options == ChangeOptions()
    return " To judge commits, name what came before them with --base." if is_bare else ""


def _differs(old: File | None, new: File | None) -> bool:
    """Compares two versions of a path. Neither permissions nor empty folders are a change."""
    contents = [
        (file.content, stat.S_ISLNK(file.mode)) if file and not file.is_folder else None
        for file in (old, new)
    ]
    return contents[0] != contents[1]


def _without_clashes(tree: Tree) -> Tree:
    """Drops a file whose path is a folder in another version."""
    folders = {str(parent) for path in tree for parent in PurePosixPath(path).parents}
    return {path: file for path, file in tree.items() if path not in folders}


def _shared_files(base: Tree, head: Tree, working: Tree, protection: Protection) -> Tree:
    """Returns what the base lacks and needs in order to be measured: new benchmarks and data."""
    named = {path for paths in protection.named.values() for path in paths}
    shared = {}
    for path, file in (working | head).items():
        if path in base:
            continue
        rule = protection.rule(path)
        is_data = rule in (rules.NOT_SOURCE, rules.NOT_INCLUDED) and not rules.is_source(path)
        is_for_measuring = is_data or (rule == rules.TEST and rules.is_benchmark(path))
        is_needed = path in named and (rule is not None or path not in head)
        if is_needed or file.is_folder or (path in head and is_for_measuring):
            shared[path] = file
    return shared


def _held_back(
    paths: list[str], head: Tree, everything: Protection, of_base: Protection
) -> dict[str, str]:
    """Returns the files that could change the measurement itself, each with the reason."""
    held_back = {}
    for path in paths:
        reason = everything.rule(path)
        if path in head and stat.S_ISLNK(head[path].mode):
            reason = "it is a link"
        elif reason is None and of_base.shadows(path):
            reason = rules.SHADOWS
        if reason:
            held_back[path] = reason
    return held_back
