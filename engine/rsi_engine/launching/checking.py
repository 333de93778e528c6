"""Runs a repository's commands on the files that `apply` is about to leave."""

import asyncio
import os
import stat

from msgspec.structs import replace

from rsi_engine.files.patches import Files
from rsi_engine.files.repository.snapshot import Capture, File, Snapshot, Tree, archive_of
from rsi_engine.runs.state.base import RunState
from rsi_engine.scoring.sandbox import open_sandbox
from rsi_engine.util import keys
from rsi_engine.util.errors import RunError
from rsi_sandbox.jobs import ChangeJob
from rsi_sandbox.protocol import SNAPSHOT

_ADVICE = "Nothing was changed. To apply it all the same, add --force."


def moved_files(then: Snapshot, now: Tree) -> list[str]:
    """Lists the files that are not as the run found them."""
    before = {path: file.content for path, file in then.tree().items() if not file.is_folder}
    after = {path: file.content for path, file in now.items() if not file.is_folder}
    return sorted(path for path in {*before, *after} if before.get(path) != after.get(path))


def check_result(state: RunState, tree: Tree, files: Files, now: Capture) -> None:
    """Raises `RunError` unless the setup, the check and the command pass once `files` are in.

    `now` says what else the user's folder has for the commands.
    """
    result = {path: file for path, file in tree.items() if path not in files}
    for path, text in files.items():
        if text is not None:
            mode = tree[path].mode if path in tree else stat.S_IFREG | 0o644
            result[path] = File(mode, keys.masked_file(os.fsencode(text)))
    try:
        cause = asyncio.run(_failure(state, archive_of(result), now))
    except RunError as error:
        cause = f"it could not be tried ({str(error).rstrip('.')})"
    if cause:
        moved = "Your files have changed since the run began, and with the patch"
        raise RunError(f"{moved} {keys.masked(cause)}. {_ADVICE}")


async def _failure(state: RunState, archive: bytes, now: Capture) -> str | None:
    assert state.task.repository
    repository = replace(state.task.repository, ignored=now.ignored)
    with_keys = {name: f"{repository.root}/{name}" for name in now.with_keys}
    task = replace(state.task, repository=repository, with_keys=with_keys)
    spec = replace(state.spec, concurrency=1)
    files = {SNAPSHOT: archive}
    async with open_sandbox(spec, task, files, lambda _: None) as sandbox:
        [outcome] = await sandbox.evaluate(ChangeJob(seeds=(0,)))
    return outcome.failure.message.rstrip(".") if outcome.failure else None
