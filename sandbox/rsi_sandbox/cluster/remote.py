"""Runs on each Dask worker, where it keeps a sandbox open for each run that uses the worker.

These coroutines run as Dask tasks, on the worker's own event loop. They take and return JSON.
"""

import asyncio
import time

import msgspec
from msgspec import Struct

from rsi_sandbox import protocol
from rsi_sandbox.backends.base import BackendSettings
from rsi_sandbox.backends.choice import choose_backend
from rsi_sandbox.factory import start_sandbox
from rsi_sandbox.jobs import Job
from rsi_sandbox.outcomes import Outcome
from rsi_sandbox.pool import WorkerPool
from rsi_sandbox.sources import sources_digest

# A sandbox idle for this long is closed, as its engine may be dead. A live engine reopens it.
IDLE_SECONDS = 300.0


class OpenRequest(Struct):
    """Asks for a sandbox. `digest` checks that both machines have the same worker code."""

    digest: str
    backend: BackendSettings
    scoring: protocol.Scoring
    resources: protocol.Resources


class Reply(Struct):
    """Answers either request. An empty reply means that no sandbox is open for that run."""

    report: protocol.Report | None = None
    environment: protocol.Environment = protocol.Environment()
    outcomes: list[Outcome] | None = None
    error: str = ""
    is_task_error: bool = False


class _OpenSandbox:
    def __init__(self, run: str, sandbox: WorkerPool) -> None:
        self.sandbox = sandbox
        self.busy = 0
        self.last_used = time.monotonic()
        self._expiry = asyncio.create_task(self._expire(run))

    async def _expire(self, run: str) -> None:
        while _sandboxes.get(run) is self:
            await asyncio.sleep(IDLE_SECONDS / 10)
            is_idle = not self.busy and time.monotonic() - self.last_used > IDLE_SECONDS
            if is_idle and _sandboxes.get(run) is self:
                await close_sandbox(run)


_sandboxes: dict[str, _OpenSandbox] = {}


async def open_sandbox(run: str, message: bytes) -> bytes:
    await close_sandbox(run)
    try:
        request = msgspec.json.decode(message, type=OpenRequest)
        if request.digest != sources_digest():
            raise protocol.SandboxError("it has another version of rsi-tui")
        backend = await asyncio.to_thread(choose_backend, request.backend, request.scoring, print)
        sandbox = await start_sandbox(backend, request.scoring, request.resources, print)
    except (protocol.SandboxError, protocol.BadTask, msgspec.ValidationError) as error:
        reply = Reply(error=str(error), is_task_error=isinstance(error, protocol.BadTask))
    else:
        _sandboxes[run] = _OpenSandbox(run, sandbox)
        reply = Reply(sandbox.report, sandbox.environment)
    return msgspec.json.encode(reply)


async def evaluate(run: str, message: bytes) -> bytes:
    reply = Reply()
    job = msgspec.json.decode(message, type=Job)
    entry = _sandboxes.get(run)
    if entry:
        entry.busy += 1
        try:
            reply.outcomes = await entry.sandbox.evaluate(job)
        except protocol.SandboxError as error:
            reply.error = str(error)
        finally:
            entry.busy = entry.busy - 1
            entry.last_used = time.monotonic()
    return msgspec.json.encode(reply)


async def close_sandbox(run: str) -> None:
    entry = _sandboxes.pop(run, None)
    if entry:
        await entry.sandbox.close()
