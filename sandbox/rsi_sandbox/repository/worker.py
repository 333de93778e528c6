"""Starts the worker that runs a repository's commands, and passes it jobs from the host."""

import asyncio
import contextlib

import msgspec

from rsi_sandbox.backends.base import Backend, Connection
from rsi_sandbox.jobs import ChangeJob, Job
from rsi_sandbox.outcomes import Outcome
from rsi_sandbox.pool import START_SECONDS, Worker, WorkerLost
from rsi_sandbox.protocol import GAPS, SNAPSHOT, Report, SandboxError, Scoring
from rsi_sandbox.repository import layout
from rsi_sandbox.repository.scratch import ScratchFolder
from rsi_sandbox.sources import call_sources, script_sources, worker_sources

_PREFIX = b"reply "
_LANDLOCK_WITH_SIGNALS = 6


class _Reply(msgspec.Struct):
    """Holds a worker's first message, or its answer to a job."""

    python: str = ""
    landlock: int = 0
    outcome: Outcome | None = None
    error: str = ""


class RepositoryWorker(Worker):
    """Holds one workspace, and the process that runs commands in it."""

    def __init__(self, backend: Backend, scoring: Scoring) -> None:
        assert scoring.commands
        self._backend = backend
        self._commands = scoring.commands
        self._snapshot = scoring.files[SNAPSHOT]
        self._scratch: ScratchFolder | None = None
        self._connection: Connection | None = None

    @property
    def is_alive(self) -> bool:
        return self._connection is not None

    async def start(self) -> Report:
        try:
            self._scratch = await asyncio.to_thread(ScratchFolder)
            arguments = self._scratch.path, self._commands, self._snapshot, self._backend
            mounts, paths = await asyncio.to_thread(layout.prepare, *arguments)
        except OSError as error:
            raise SandboxError(f"Cannot make a workspace: {error}") from error
        connection = await self._backend.connect_workspace(mounts)
        self._connection = connection
        settings = {
            # The package's own `__init__` needs NumPy, which the user's image need not have.
            "sources": worker_sources() | {"rsi_sandbox.__init__": ""},
            "call_sources": call_sources(),
            "script_sources": script_sources(),
            "site_packages": [],
            "main": "rsi_sandbox.worker.repository_main",
            "commands": self._commands,
            **paths._asdict(),
        }
        try:
            async with asyncio.timeout(START_SECONDS):
                greeting = await self._ask(settings)
        except (WorkerLost, TimeoutError) as error:
            cause = connection.last_stderr_line() or "it gave no reason"
            raise SandboxError(
                f"The {self._backend.name} sandbox did not start: {cause}"
            ) from error
        return self._report(greeting, connection)

    async def run(self, job: Job, slot: int) -> list[Outcome]:
        reply = await self._ask(job)
        if reply.outcome is None:
            raise SandboxError(reply.error)
        return [reply.outcome]

    async def blames_job(self, job: Job) -> bool:
        """Blames a change only if the unchanged repository can still be scored."""
        [outcome] = await self.run(ChangeJob(seeds=job.seeds[:1]), 0)
        return outcome.failure is None

    async def close(self) -> None:
        connection = self._connection
        scratch = self._scratch
        self._connection = self._scratch = None
        if connection:
            await connection.close()
        if scratch:
            await asyncio.to_thread(scratch.remove)

    async def _ask(self, message: object) -> _Reply:
        connection = self._connection
        assert connection
        try:
            connection.send(msgspec.json.encode(message) + b"\n")
            while (line := await connection.readline()).endswith(b"\n"):
                if line.startswith(_PREFIX):  # An image's own start-up may print first.
                    return msgspec.json.decode(line.removeprefix(_PREFIX), type=_Reply)
        except BaseException:  # After a cancellation, the worker would still be busy.
            await self.close()
            raise
        with contextlib.suppress(OSError):
            await self.close()
        cause = connection.last_stderr_line() or "it gave no reason"
        raise WorkerLost(f"The {self._backend.name} sandbox ended: {cause}")

    def _report(self, greeting: _Reply, connection: Connection) -> Report:
        enforced = {*connection.protections, "children", "memory", "secrets"}
        if greeting.landlock:
            enforced |= {"files", "score"}
        if greeting.landlock >= _LANDLOCK_WITH_SIGNALS:
            enforced.add("signals")
        gaps = {name: risk for name, risk in GAPS.items() if name not in enforced}
        return Report(self._backend.name, greeting.python, (), gaps)
