"""The host's side of a worker: hands out its slots, and restarts it when it is lost."""

import asyncio
import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from rsi_sandbox.backends import Backend, Connection
from rsi_sandbox.protocol import (
    BadTask,
    Environment,
    Failure,
    Notify,
    Outcome,
    Recording,
    Report,
    Resources,
    SandboxError,
    Scoring,
)

GAPS = {
    "files": "read and change your files",
    "secrets": "read the task's own files and other candidates' scratch folders",
    "network": "use the network",
    "signals": "signal other processes",
    "children": "leave processes behind",
    "memory": "use any amount of memory",
    "disk": "fill the disk with many files",
    "processes": "start any number of processes",
    "score": "tamper with its own score",
}
"""Each protection's name, and what a candidate can do without it."""

_START_SECONDS = 120
_RESTART_DELAYS = (0.0, 1.0, 2.0, 4.0, 8.0)
_LOSSES_ALONE_TO_BLAME = 3
_decode_outcomes = msgspec.json.Decoder(list[Outcome]).decode


class _Greeting(msgspec.Struct):
    error: str = ""
    task: Environment = Environment()
    stopped: dict[str, bool] = {}
    python: str = ""
    libraries: tuple[str, ...] = ()


class _Lost(Exception):
    pass


class WorkerSandbox:
    """A `Sandbox` made of one worker. `report` and `environment` are set by `start`."""

    report: Report
    environment: Environment

    def __init__(self, backend: Backend, scoring: Scoring, resources: Resources, notify: Notify):
        self._backend, self._scoring, self._resources = backend, scoring, resources
        self._notify, self.slots = notify, resources.slots
        self._worker: _Worker | None = None
        self._restarting = asyncio.Lock()
        self._clearing = asyncio.Lock()
        self._free = asyncio.Queue[int]()
        for slot in range(resources.slots):
            self._free.put_nowait(slot)

    async def start(self) -> None:
        connection = await self._backend.connect(self._resources)
        worker = _Worker(connection)
        try:
            async with asyncio.timeout(_START_SECONDS):
                greeting = await worker.greet(self._scoring, self._resources)
        except BaseException as error:
            await worker.close()
            if isinstance(error, _Lost | TimeoutError):
                cause = connection.last_words() or "it gave no reason"
                message = f"The {self._backend.name} sandbox did not start: {cause}"
                raise SandboxError(message) from error
            raise
        self._worker = worker
        self.environment = greeting.task
        self.report = self._report(greeting, connection)

    async def close(self) -> None:
        if worker := self._worker:
            self._worker = None
            await worker.close()

    async def evaluate(
        self,
        programs: Sequence[str],
        seeds: Sequence[int],
        max_steps: int | None = None,
        *,
        record: Recording | None = None,
    ) -> list[Outcome]:
        request = msgspec.json.encode(
            {"programs": programs, "seeds": list(seeds), "max_steps": max_steps, "record": record}
        )
        # Scorers enforce the real limits. This only notices a worker that has frozen.
        patience = 60 + 5 * self._scoring.timeout * len(programs) * len(seeds)
        with contextlib.suppress(_Lost):
            return await self._ask(await self._free.get(), request, patience)
        # Try again with the worker to itself, so that a further loss has one suspect only.
        async with self._clearing:
            others: list[int] = []
            try:
                while len(others) < self._resources.slots - 1:
                    others.append(await self._free.get())
                for _ in range(_LOSSES_ALONE_TO_BLAME):
                    with contextlib.suppress(_Lost):
                        return await self._ask(await self._free.get(), request, patience)
            finally:
                for slot in others:
                    self._free.put_nowait(slot)
        message = f"the scorer died each of the {_LOSSES_ALONE_TO_BLAME} times it ran this alone"
        return [Outcome(failure=Failure("crash", message)) for _ in programs]

    async def _ask(self, slot: int, request: bytes, patience: float) -> list[Outcome]:
        try:
            worker = await self._living_worker()
        except BaseException:
            self._free.put_nowait(slot)
            raise
        answer = worker.ask(slot, request)
        # Not in a `finally`: if the caller is cancelled, the slot is busy until it answers.
        answer.add_done_callback(lambda _: self._free.put_nowait(slot))
        watchdog = asyncio.get_running_loop().call_later(patience, worker.give_up)
        try:
            line = await asyncio.shield(answer)
        finally:
            watchdog.cancel()
        if line is None:
            raise _Lost
        return _decode_outcomes(line)

    async def _living_worker(self) -> "_Worker":
        if self._worker and self._worker.alive:
            return self._worker
        async with self._restarting:
            delays = iter(_RESTART_DELAYS)
            while not (self._worker and self._worker.alive):
                if self._worker:
                    self._notify(f"The {self._backend.name} sandbox was lost. Starting another.")
                    await self.close()
                try:
                    await self.start()
                except SandboxError:
                    if (delay := next(delays, None)) is None:
                        raise
                    await asyncio.sleep(delay)
            return self._worker

    def _report(self, greeting: _Greeting, connection: Connection) -> Report:
        held = connection.protections | {name for name, ok in greeting.stopped.items() if ok}
        if greeting.stopped["files"]:
            held |= {"secrets"}
        held = held - {"secrets"} if self._resources.shares_task else held | {"score"}
        gaps = {name: risk for name, risk in GAPS.items() if name not in held}
        return Report(self._backend.name, greeting.python, greeting.libraries, gaps, self.slots)


class _Worker:
    """One connection. An answer of None means that the worker was lost first."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._waiting: dict[int, asyncio.Future[bytes | None]] = {}
        self._listener: asyncio.Task[None] | None = None
        self.alive = True

    async def greet(self, scoring: Scoring, resources: Resources) -> _Greeting:
        settings = {"sources": _worker_sources(), **msgspec.structs.asdict(resources)}
        self._connection.send(msgspec.json.encode(settings | self._connection.settings) + b"\n")
        # An image's own start-up may print first.
        while (line := await self._connection.readline()) != b"ready\n":
            if not line:
                raise _Lost
        greetings = [self._expect(slot) for slot in range(resources.slots)]
        self._listener = asyncio.create_task(self._listen())
        self._connection.send(msgspec.json.encode(_with_shims(scoring)) + b"\n")
        for answer in await asyncio.gather(*greetings):
            if answer is None:
                raise _Lost
            greeting = msgspec.json.decode(answer, type=_Greeting)
            if greeting.error:
                raise BadTask(greeting.error)
        return greeting

    def ask(self, slot: int, request: bytes) -> asyncio.Future[bytes | None]:
        self._connection.send(b"%d %b\n" % (slot, request))
        return self._expect(slot)

    def _expect(self, slot: int) -> asyncio.Future[bytes | None]:
        answer = self._waiting[slot] = asyncio.get_running_loop().create_future()
        return answer

    async def _listen(self) -> None:
        try:
            while (line := await self._connection.readline()).endswith(b"\n"):
                slot, _, answer = line.partition(b" ")
                if (waiting := self._waiting.pop(int(slot), None)) and not waiting.done():
                    waiting.set_result(answer)
        finally:
            self.give_up()

    def give_up(self) -> None:
        self.alive = False
        while self._waiting:
            if not (waiting := self._waiting.popitem()[1]).done():
                waiting.set_result(None)

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        self.give_up()
        await self._connection.close()


def _with_shims(scoring: Scoring) -> Scoring:
    folder = Path(__file__).with_name("shims")
    shims = {
        f".shims/{path.relative_to(folder)}": path.read_bytes()
        for path in folder.glob(f"{scoring.kind}/*.py")
    }
    return msgspec.structs.replace(scoring, files=scoring.files | shims)


def sources_digest() -> str:
    """Equal on two machines whose workers would score alike."""
    return hashlib.sha256(msgspec.json.encode(_worker_sources(), order="sorted")).hexdigest()


def _worker_sources() -> dict[str, str]:
    package = Path(__file__).parent
    files = [
        package / "__init__.py",
        package / "policy.py",
        *package.glob("worker/*.py"),
        *package.glob("environments/*.py"),
    ]
    return {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): path.read_text("utf-8")
        for path in files
    }
