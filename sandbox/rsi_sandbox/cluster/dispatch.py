"""Sends evaluations from the engine to a Dask cluster's workers. No other module uses Dask.

Each call is pinned to a worker whose sandbox is open and has a free slot, so Dask never starts it
where the task is unknown. If that worker dies, this module sends the call to another.
"""

import asyncio
import concurrent.futures
import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

import distributed
import msgspec
from msgspec.structs import replace

from rsi_sandbox import protocol
from rsi_sandbox.backends.base import BackendSettings
from rsi_sandbox.cluster import remote
from rsi_sandbox.jobs import Job
from rsi_sandbox.outcomes import Outcome
from rsi_sandbox.protocol import Notify, SandboxError
from rsi_sandbox.sources import sources_digest

_CONNECT_SECONDS = 5
_SILENCE_SECONDS = 10
_POLL_SECONDS = 0.5
_MAX_LOSSES = 8


@dataclass(eq=False)
class _DaskWorker:
    address: str
    threads: int
    state: str = "opening"  # It becomes "ready", or "refused" permanently.
    busy: int = 0
    calls: set[asyncio.Task[bytes]] = field(default_factory=set)
    open_reply: remote.Reply = field(default_factory=remote.Reply)


class ClusterSandbox:
    """Implements `Sandbox`, one slot per Dask thread. `start` sets `report` and `environment`."""

    def __init__(
        self,
        address: str,
        backend: BackendSettings,
        scoring: protocol.Scoring,
        resources: protocol.Resources,
        notify: Notify,
        max_slots: int | None = None,
    ) -> None:
        self._address = address
        self._notify = notify
        self._max_slots = max_slots
        self._open_request = remote.OpenRequest(sources_digest(), backend, scoring, resources)
        self._run = secrets.token_hex(8)
        self._client: Any = None
        self._workers: dict[str, _DaskWorker] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._changed = asyncio.Event()
        self._has_started = False
        self._error: SandboxError | None = None
        self._demand: Any = None

    @property
    def slots(self) -> int:
        threads = sum(worker.threads for worker in self._ready())
        return max(1, min(threads, self._max_slots or threads))

    async def start(self) -> None:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # We report problems ourselves.
        try:
            self._client = await distributed.Client(
                self._address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise SandboxError(
                f"No Dask scheduler answers at {self._address} ({_first_line(error)}). "
                "Start one with `dask scheduler`, and give the address that it prints"
            ) from error
        await self._refresh_workers()
        if not self._workers:
            self._notify(f"The cluster at {self._address} has no workers yet. Waiting for one.")
        self._spawn(self._watch_workers())
        workers = self._workers.values()
        await self._wait_until(lambda: bool(workers) and all(w.state != "opening" for w in workers))
        ready = self._ready()
        if not ready:
            reply = next(iter(workers)).open_reply
            if reply.is_task_error:
                raise protocol.BadTask(reply.error)
            raise SandboxError(f"No worker of the cluster can run a sandbox: {reply.error}")
        reports = [worker.open_reply.report for worker in ready if worker.open_reply.report]
        shared = [lib for lib in reports[0].libraries if all(lib in r.libraries for r in reports)]
        gaps = {name: risk for report in reports for name, risk in report.gaps.items()}
        if len({report.uses_own_image for report in reports}) > 1:
            raise SandboxError("Only some of the cluster's workers can build the task's image")
        self.report = replace(
            reports[0], backend="cluster", libraries=tuple(shared), gaps=gaps, slots=self.slots
        )
        image = self._open_request.scoring.image
        if image is not None:  # Later workers must match.
            image = replace(image, is_required=True) if self.report.uses_own_image else None
            scoring = replace(self._open_request.scoring, image=image)
            self._open_request = replace(self._open_request, scoring=scoring)
        self.environment = ready[0].open_reply.environment
        self._has_started = True
        for worker in workers:
            self._announce(worker, is_new=False)

    async def close(self) -> None:
        # Dask uses `wait_for`, which on Python 3.11 drops a cancellation that comes as it ends.
        while running := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(running, timeout=0.1)
        await asyncio.gather(*self._tasks, return_exceptions=True)
        client = self._client
        if client:
            self._client = None
            for step in (lambda: client.run(remote.close_sandbox, self._run), client.close):
                # What is not closed now expires by itself.
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(step(), 1 if self._error else _CONNECT_SECONDS)

    async def evaluate(self, job: Job) -> list[Outcome]:
        """Does a job on the least busy worker, and on another if that one is lost."""
        message = msgspec.json.encode(job)
        for _ in range(_MAX_LOSSES):
            await self._wait_until(self._has_free_slot)
            worker = min(self._ready(), key=lambda each: each.busy / each.threads)
            worker.busy += 1
            # Dask cannot stop a running task, so its slot stays busy if the caller is cancelled.
            call = self._spawn(self._evaluate_on(worker, message))
            reply: remote.Reply = await asyncio.shield(call)
            if reply.outcomes is not None:
                return reply.outcomes
        cause = f"{_MAX_LOSSES} workers in a row were lost during one evaluation"
        raise SandboxError(f"{cause}. The last one said: {reply.error}" if reply.error else cause)

    async def _evaluate_on(self, worker: _DaskWorker, message: bytes) -> remote.Reply:
        reply = await self._call(worker, remote.evaluate, message)
        worker.busy -= 1
        if reply.outcomes is None and worker.state == "ready":
            worker.state = "opening"
            self._spawn(self._open(worker, is_new=False))
        self._changed.set()
        return reply

    async def _open(self, worker: _DaskWorker, *, is_new: bool) -> None:
        resources = replace(self._open_request.resources, slots=worker.threads)
        message = msgspec.json.encode(replace(self._open_request, resources=resources))
        reply = worker.open_reply = await self._call(worker, remote.open_sandbox, message)
        if self._workers.get(worker.address) is not worker:
            return
        if self._has_started and reply.report and set(reply.report.gaps) - set(self.report.gaps):
            reply.error = "its sandbox protects less than those that the run began with"
        worker.state = "refused" if reply.error else "ready"
        if self._has_started:
            self._announce(worker, is_new=is_new)
        self._changed.set()

    async def _call(self, worker: _DaskWorker, function: object, message: bytes) -> remote.Reply:
        """Run a function of `remote` on a worker. Any failure comes back as the reply's error."""

        async def submit() -> bytes:
            # Unless they are impure, Dask merges identical calls.
            pinned = {"workers": [worker.address], "pure": False}
            return bytes(await self._client.submit(function, self._run, message, **pinned))

        if self._workers.get(worker.address) is not worker:
            return remote.Reply(error="it left")
        call = self._spawn(submit())
        worker.calls.add(call)
        await asyncio.wait([call])
        worker.calls.discard(call)
        try:
            return msgspec.json.decode(call.result(), type=remote.Reply)
        except (asyncio.CancelledError, concurrent.futures.CancelledError):
            return remote.Reply(error="it left")
        except Exception as error:  # Dask re-raises whatever the remote call raised.
            advice = "Is this version of rsi-tui installed on the scheduler and the workers?"
            return remote.Reply(error=f"{_first_line(error)}. {advice}")

    async def _watch_workers(self) -> None:
        last_reply = time.monotonic()
        while time.monotonic() - last_reply < _SILENCE_SECONDS and self._client.status != "closed":
            await asyncio.sleep(_POLL_SECONDS)
            with contextlib.suppress(Exception):  # A lost connection fails in many ways.
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await self._refresh_workers()
                last_reply = time.monotonic()
        self._error = SandboxError(f"The Dask scheduler at {self._address} was lost")
        for worker in list(self._workers.values()):
            self._remove(worker)
        self._changed.set()

    async def _refresh_workers(self) -> None:
        present = await self._client.nthreads()
        # An adaptive cluster starts a worker only when a task is waiting for one.
        self._demand = None if present else self._demand or self._client.submit(int, pure=False)
        for worker in [each for each in self._workers.values() if each.address not in present]:
            self._remove(worker)
            rest = "Its work goes to the others." if self._ready() else "Waiting for another."
            self._notify(f"The worker {worker.address} left. {rest}")
        for address in present.keys() - self._workers.keys():
            self._workers[address] = worker = _DaskWorker(address, present[address])
            self._spawn(self._open(worker, is_new=True))
        self._changed.set()

    def _remove(self, worker: _DaskWorker) -> None:
        del self._workers[worker.address]
        worker.state = "refused"
        for call in worker.calls:
            call.cancel()

    def _announce(self, worker: _DaskWorker, *, is_new: bool) -> None:
        if worker.state == "refused":
            self._notify(f"The worker {worker.address} is not used: {worker.open_reply.error}")
        elif is_new:
            self._notify(f"The worker {worker.address} joined. Slots: {self.slots}.")

    def _ready(self) -> list[_DaskWorker]:
        return [worker for worker in self._workers.values() if worker.state == "ready"]

    def _has_free_slot(self) -> bool:
        ready = self._ready()
        return bool(ready) and sum(worker.busy for worker in ready) < self.slots

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not (self._error or condition()):
            self._changed.clear()
            await self._changed.wait()
        if self._error:
            raise self._error

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).partition("\n")[0][:200].rstrip(".")
