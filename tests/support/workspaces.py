"""Starts a repository's worker in a named backend, with no engine around it."""

import contextlib
import os

import pytest

from rsi_engine.files.repository.snapshot import capture
from rsi_sandbox.backends.docker.backend import DockerBackend
from rsi_sandbox.backends.local import LocalBackend, bubblewrap_works
from rsi_sandbox.backends.toolchain import toolchain_variables
from rsi_sandbox.jobs import ChangedFile, ChangeJob
from rsi_sandbox.pool import WorkerPool
from rsi_sandbox.protocol import SNAPSHOT, Commands, Scoring
from rsi_sandbox.repository.worker import RepositoryWorker
from support.repositories import contents


@contextlib.asynccontextmanager
async def opened(backend, root, command=". ./run.sh", **commands):
    """Yields a function that scores a change, given as the new text of `run.sh` or of any files."""
    if backend == "bubblewrap" and not bubblewrap_works():
        pytest.skip("bubblewrap does not work here")
    made = (
        DockerBackend("", print)
        if backend == "docker"
        else LocalBackend(bubblewrap=backend == "bubblewrap")
    )
    archive, ignored, *_ = capture(root)
    variables = toolchain_variables(os.environ)
    commands = Commands(
        root=str(root), command=command, variables=variables, ignored=ignored, **commands
    )
    notices = []
    scoring = Scoring(kind="repository", files={SNAPSHOT: archive}, commands=commands)
    sandbox = WorkerPool([RepositoryWorker(made, scoring)], backend, notices.append)
    before = contents(root)

    async def score(files=None, seeds=(0,), **more):
        files = {"run.sh": files} if isinstance(files, str) else files or {}
        changed = {
            path: None if text is None else ChangedFile(text.encode())
            for path, text in files.items()
        }
        return (await sandbox.evaluate(ChangeJob(files=changed, seeds=tuple(seeds), **more)))[0]

    try:
        await sandbox.start()
        yield score
    finally:
        await sandbox.close()
    assert contents(root) == before, "the user's files changed"
    assert not notices, "a command brought the worker down"
