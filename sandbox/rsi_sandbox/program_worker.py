"""Starts the worker that scores one-file programs, and passes it jobs from the host."""

import asyncio

import msgspec

from rsi_sandbox.backends.base import Backend, Connection
from rsi_sandbox.jobs import Job, outcome_count
from rsi_sandbox.outcomes import Outcome
from rsi_sandbox.pool import START_SECONDS, Worker, WorkerLost
from rsi_sandbox.protocol import (
    GAPS,
    BadTask,
    Environment,
    Report,
    Resources,
    SandboxError,
    Scoring,
)
from rsi_sandbox.sources import shim_files, worker_sources

_decode_outcomes = msgspec.json.Decoder(list[Outcome]).decode


class _Handshake(msgspec.Struct):
    """Holds a scorer's first message: what it found in the sandbox, or why the task failed."""

    error: str = ""
    task: Environment = Environment()
    note: str = ""
    stopped: dict[str, bool] = {}
    python: str = ""
    libraries: tuple[str, ...] = ()
    can_solve: bool = False


class ProgramWorker(Worker):
    """Runs a scorer for each slot, in one container or one tree of confined processes."""

    def __init__(self, backend: Backend, scoring: Scoring, resources: Resources) -> None:
        self._backend = backend
        self._scoring = scoring
        self._resources = resources
        self.slots = resources.slots
        self._link: _Link | None = None

    @property
    def is_alive(self) -> bool:
        return self._link is not None and self._link.is_alive

    async def start(self) -> Report:
        connection = await self._backend.connect(self._resources)
        link = _Link(connection)
        try:
            async with asyncio.timeout(START_SECONDS):
                handshake = await link.initialise(self._scoring, self._resources)
        except BaseException as error:
            await link.close()
            if isinstance(error, WorkerLost | TimeoutError):
                cause = connection.last_stderr_line() or "it gave no reason"
                message = f"The {self._backend.name} sandbox did not start: {cause}"
                raise SandboxError(message) from error
            raise
        self._link = link
        self.environment = handshake.task
        return self._report(handshake, connection)

    async def run(self, job: Job, slot: int) -> list[Outcome]:
        link = self._link
        assert link
        # Scorers enforce the real limits. This only notices a worker that has frozen.
        timeout = 60 + 5 * self._scoring.timeout * outcome_count(job) * len(job.seeds)
        await link.wait_until_free(slot)
        watchdog = asyncio.get_running_loop().call_later(timeout, link.mark_lost)
        try:
            line = await asyncio.shield(link.send_request(slot, msgspec.json.encode(job)))
        finally:
            watchdog.cancel()
        if line is None:
            raise WorkerLost(f"The {self._backend.name} sandbox ended or froze")
        return _decode_outcomes(line)

    async def close(self) -> None:
        link = self._link
        self._link = None
        if link:
            await link.close()

    def _report(self, handshake: _Handshake, connection: Connection) -> Report:
        stopped = {name for name, is_stopped in handshake.stopped.items() if is_stopped}
        enforced = {*connection.protections, *stopped}
        if "files" in stopped:
            enforced.add("secrets")
        if self._resources.shares_task:
            enforced.discard("secrets")
        else:
            enforced.add("score")
        return Report(
            backend=self._backend.name,
            python=handshake.python,
            libraries=handshake.libraries,
            gaps={name: risk for name, risk in GAPS.items() if name not in enforced},
            note=handshake.note,
            can_solve=handshake.can_solve,
        )


class _Link:
    """Matches one connection's replies to its slots. A reply is None if the worker was lost."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._waiting: dict[int, asyncio.Future[bytes | None]] = {}
        self._listener: asyncio.Task[None] | None = None
        self.is_alive = True

    async def initialise(self, scoring: Scoring, resources: Resources) -> _Handshake:
        settings = {"sources": worker_sources(), **msgspec.structs.asdict(resources)}
        if resources.is_external:
            scoring = msgspec.structs.replace(scoring, files=scoring.files | shim_files())
        self._connection.send(msgspec.json.encode(settings | self._connection.settings) + b"\n")
        # An image's own start-up may print first.
        while (line := await self._connection.readline()) != b"ready\n":
            if not line:
                raise WorkerLost
        handshakes = [self._expect_reply(slot) for slot in range(resources.slots)]
        self._listener = asyncio.create_task(self._listen())
        self._connection.send(msgspec.json.encode(scoring) + b"\n")
        for reply in await asyncio.gather(*handshakes):
            if reply is None:
                raise WorkerLost
            handshake = msgspec.json.decode(reply, type=_Handshake)
            if handshake.error:
                raise BadTask(handshake.error)
        return handshake

    async def wait_until_free(self, slot: int) -> None:
        """Waits for the reply to a job whose caller was cancelled, since its slot is still busy."""
        if slot in self._waiting:
            await asyncio.shield(self._waiting[slot])

    def send_request(self, slot: int, request: bytes) -> asyncio.Future[bytes | None]:
        reply = self._expect_reply(slot)
        if self.is_alive:
            self._connection.send(b"%d %b\n" % (slot, request))
        else:
            self.mark_lost()
        return reply

    def _expect_reply(self, slot: int) -> asyncio.Future[bytes | None]:
        self._waiting[slot] = asyncio.get_running_loop().create_future()
        return self._waiting[slot]

    async def _listen(self) -> None:
        try:
            while (line := await self._connection.readline()).endswith(b"\n"):
                slot, _, reply = line.partition(b" ")
                waiting = self._waiting.pop(int(slot), None)
                if waiting and not waiting.done():
                    waiting.set_result(reply)
        finally:
            self.mark_lost()

    def mark_lost(self) -> None:
        self.is_alive = False
        while self._waiting:
            _, waiting = self._waiting.popitem()
            if not waiting.done():
                waiting.set_result(None)

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        self.mark_lost()
        await self._connection.close()
