"""Shares jobs among the workers on this machine, and tries a job again if its worker is lost."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence

import msgspec

from rsi_sandbox.jobs import Job, outcome_count
from rsi_sandbox.outcomes import Failure, Outcome, failed
from rsi_sandbox.protocol import Environment, Notify, Report, SandboxError

START_SECONDS = 120
_RESTART_DELAYS = (0.0, 1.0, 2.0, 4.0, 8.0)
_TRIES_ALONE = 3


class WorkerLost(SandboxError):
    """Reports that a worker died or froze before it replied."""


class Worker(ABC):
    """Runs jobs in isolation, up to `slots` of them at once."""

    slots = 1
    environment = Environment()  # What it found of a Gymnasium task, once it has started.

    @property
    @abstractmethod
    def is_alive(self) -> bool:
        """Says whether it has started, and has been neither lost nor closed since."""

    @abstractmethod
    async def start(self) -> Report:
        """Starts it, and returns what it is like. Raises `SandboxError` or `BadTask` on failure."""

    @abstractmethod
    async def run(self, job: Job, slot: int) -> list[Outcome]:
        """Does a job in one of its slots. Raises `WorkerLost` if it ends before it replies."""

    @abstractmethod
    async def close(self) -> None:
        """Ends it. It may be started again."""

    async def blames_job(self, job: Job) -> bool:
        """Says whether a job that has lost this worker again and again must be the cause."""
        return True


class WorkerPool:
    """Implements `Sandbox`. `start` sets `report` and `environment`, from the first worker.

    The other workers start when they are first needed.
    """

    def __init__(self, workers: Sequence[Worker], backend_name: str, notify: Notify) -> None:
        self._workers = workers
        self._backend_name = backend_name
        self._notify = notify
        self.slots = sum(worker.slots for worker in workers)
        self._starting = {worker: asyncio.Lock() for worker in workers}
        self._has_run: set[Worker] = set()
        self._running_alone = asyncio.Lock()
        # The slot that was used last goes next, so a worker starts only when the others are busy.
        self._idle = asyncio.LifoQueue[tuple[Worker, int]]()
        for worker in reversed(workers):
            for slot in reversed(range(worker.slots)):
                self._idle.put_nowait((worker, slot))

    async def start(self) -> None:
        """Starts the first worker."""
        first = self._workers[0]
        self.report = msgspec.structs.replace(await first.start(), slots=self.slots)
        self.environment = first.environment

    async def close(self) -> None:
        """Ends every worker."""
        await asyncio.gather(*(worker.close() for worker in self._workers))

    async def evaluate(self, job: Job) -> list[Outcome]:
        """Does a job, and returns an outcome for each of its programs."""
        worker, slot = await self._idle.get()
        try:
            return await self._run(job, worker, slot)
        except WorkerLost:
            pass
        finally:
            self._idle.put_nowait((worker, slot))
        async with self._all_slots():
            return await self._run_alone(job, worker, slot)

    async def _run_alone(self, job: Job, worker: Worker, slot: int) -> list[Outcome]:
        """Tries again with nothing else running, so that no other job can cause a further loss."""
        for _ in range(_TRIES_ALONE):
            try:
                return await self._run(job, worker, slot)
            except WorkerLost as loss:
                cause = str(loss)
        await self._revive(worker)
        if not await worker.blames_job(job):
            raise SandboxError(cause)
        message = f"it ended the sandbox each of the {_TRIES_ALONE} times that it ran alone"
        failure = Failure("crash", message, cause, job.seeds[0])
        return [Outcome(observations=failed(failure))] * outcome_count(job)

    async def _run(self, job: Job, worker: Worker, slot: int) -> list[Outcome]:
        if not worker.is_alive:
            await self._revive(worker)
        self._has_run.add(worker)
        return await worker.run(job, slot)

    async def _revive(self, worker: Worker) -> None:
        """Starts a worker that is not running, and waits for a backend that is briefly away."""
        async with self._starting[worker]:
            if worker.is_alive:
                return
            if worker in self._has_run:
                self._notify(f"The {self._backend_name} sandbox was lost. Starting another.")
            for delay in _RESTART_DELAYS:
                await worker.close()
                with contextlib.suppress(SandboxError):
                    await worker.start()
                    return
                await asyncio.sleep(delay)
            await worker.close()
            await worker.start()

    @contextlib.asynccontextmanager
    async def _all_slots(self) -> AsyncIterator[None]:
        async with self._running_alone, contextlib.AsyncExitStack() as reserved:
            for _ in range(self.slots):
                reserved.callback(self._idle.put_nowait, await self._idle.get())
            yield
