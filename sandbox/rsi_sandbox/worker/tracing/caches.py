"""Finds the ignored files that hide the effect of edits, such as saved features or a checkpoint.

Such a file is one that the command uses if it is there, and makes with editable code if it is not.
"""

import posixpath
import stat
from collections.abc import Iterable

from rsi_sandbox.worker.commands.workspace import TREE, Manifest, without_paths
from rsi_sandbox.worker.tracing.traces import Trace, Tracer

_MAX_TRIES = 6


def find_caches(tracer: Tracer, build: Manifest, usual: Trace, written: set[str]) -> list[str]:
    """Runs the start without some ignored paths. `written` is what its usual run has changed."""
    caches: list[str] = []
    for paths in _suspects(tracer, build, usual, written)[:_MAX_TRIES]:
        if any(_is_within(path, caches) or _holds_any(path, caches) for path in paths):
            continue
        hidden = tracer.run(without_paths(build, [*caches, *paths]), follows_calls=True)
        root = tracer.builds.workspace.root / TREE
        remade = [path for path in paths if (root / path).exists()]
        if not hidden.has_finished or remade != paths:
            continue
        if _runs_editable_code(tracer, build, usual, hidden, paths):
            caches += paths
    return caches


def _suspects(tracer: Tracer, build: Manifest, usual: Trace, written: set[str]) -> list[list[str]]:
    """Returns the sets of paths to try: what was read, by folder, and then each ignored path."""
    workspace = tracer.builds.workspace
    ignored = tracer.builds.commands["ignored"]
    # What the setup has made anew is no cache of an earlier run's.
    present = {
        path.removeprefix(TREE)
        for path, entry in workspace.base.items()
        if build.get(path) is entry and path not in workspace.snapshot
        if not stat.S_ISDIR(entry.mode) and _is_within(path.removeprefix(TREE), ignored)
    }
    by_folder: dict[str, list[str]] = {}
    for path in sorted(present & usual.opened.keys()):
        by_folder.setdefault(posixpath.dirname(path), []).append(path)
    suspects = []
    for folder, paths in by_folder.items():
        suspects.append(paths)
        if len(paths) > 1:
            suspects += [[path] for path in paths[:2]]
        if _is_within(folder, ignored):  # The script may only look for the folder.
            suspects.append([folder])
    # Compiled code opens files unseen. What the usual run writes is just its output.
    if tracer.builds.commands["metric"]:
        unwritten = [path for path in ignored if not _holds_any(path, written)]
        suspects += [[path] for path in unwritten if _holds_any(path, present)]
    return [each for number, each in enumerate(suspects) if each not in suspects[:number]]


def _runs_editable_code(
    tracer: Tracer, build: Manifest, usual: Trace, hidden: Trace, paths: list[str]
) -> bool:
    """Says whether making the paths needs editable code. If it cannot be seen, it may well."""
    if not usual.loaded:
        return True
    if any(_is_within(path, paths) and by in tracer.editable for path, by in usual.opened.items()):
        return True
    if not usual.functions:
        usual = tracer.run(build, follows_calls=True)
    files = {path for path, _ in hidden.functions - usual.functions}
    files |= hidden.loaded.keys() - usual.loaded.keys()
    return not files.isdisjoint(tracer.editable)


def _is_within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def _holds_any(folder: str, paths: Iterable[str]) -> bool:
    return any(_is_within(path, [folder]) for path in paths)
