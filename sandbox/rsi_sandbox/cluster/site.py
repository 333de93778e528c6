"""A Dask worker's side: a warm sandbox for each run that uses it. All that crosses is JSON.

These coroutines run as Dask tasks, on the worker's own event loop.
"""

import asyncio
import time

import msgspec
from msgspec import Struct

from rsi_sandbox.backends.choice import Walls, choose_backend
from rsi_sandbox.client import WorkerSandbox, sources_digest
from rsi_sandbox.protocol import (
    BadTask,
    Environment,
    Outcome,
    Recording,
    Report,
    Resources,
    SandboxError,
    Scoring,
)

IDLE_SECONDS = 300.0
"""Then a sandbox is closed, since its engine may be dead. A live one opens it again."""


class Opening(Struct):
    digest: str
    walls: Walls
    scoring: Scoring
    resources: Resources


class Request(Struct):
    programs: list[str]
    seeds: list[int]
    max_steps: int | None
    record: Recording | None


class Answer(Struct):
    """With nothing in it: this worker has no sandbox for that run."""

    report: Report | None = None
    environment: Environment = Environment()
    outcomes: list[Outcome] | None = None
    error: str = ""
    is_tasks_fault: bool = False


class _Site:
    def __init__(self, run: str, sandbox: WorkerSandbox) -> None:
        self.sandbox, self.busy, self.last_used = sandbox, 0, time.monotonic()
        self._expiry = asyncio.create_task(self._expire(run))

    async def _expire(self, run: str) -> None:
        while _sites.get(run) is self:
            await asyncio.sleep(IDLE_SECONDS / 10)
            is_idle = not self.busy and time.monotonic() - self.last_used > IDLE_SECONDS
            if is_idle and _sites.get(run) is self:
                await close(run)


_sites: dict[str, _Site] = {}


async def open_(run: str, message: bytes) -> bytes:
    await close(run)
    try:
        opening = msgspec.json.decode(message, type=Opening)
        if opening.digest != sources_digest():
            raise SandboxError("it has another version of rsi-tui")
        backend = await asyncio.to_thread(choose_backend, opening.walls, opening.scoring, print)
        sandbox = WorkerSandbox(backend, opening.scoring, opening.resources, print)
        await sandbox.start()
    except (SandboxError, BadTask, msgspec.ValidationError) as error:
        answer = Answer(error=str(error), is_tasks_fault=isinstance(error, BadTask))
    else:
        _sites[run] = _Site(run, sandbox)
        answer = Answer(sandbox.report, sandbox.environment)
    return msgspec.json.encode(answer)


async def evaluate(run: str, message: bytes) -> bytes:
    answer, asked = Answer(), msgspec.json.decode(message, type=Request)
    if site := _sites.get(run):
        site.busy += 1
        try:
            answer.outcomes = await site.sandbox.evaluate(
                asked.programs, asked.seeds, asked.max_steps, record=asked.record
            )
        except SandboxError as error:
            answer.error = str(error)
        finally:
            site.busy, site.last_used = site.busy - 1, time.monotonic()
    return msgspec.json.encode(answer)


async def close(run: str) -> None:
    if site := _sites.pop(run, None):
        await site.sandbox.close()
