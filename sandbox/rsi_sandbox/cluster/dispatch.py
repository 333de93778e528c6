"""A `Sandbox` made of a Dask cluster's workers. This module is the only user of Dask.

Each call is pinned to a worker whose sandbox is warm and has a slot free. So a call whose worker
dies is ours to send again, and Dask never starts it where the task is unknown.
"""

import asyncio
import concurrent.futures
import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any

import distributed
import msgspec

from rsi_sandbox.backends.choice import Walls
from rsi_sandbox.client import sources_digest
from rsi_sandbox.cluster import site
from rsi_sandbox.protocol import (
    BadTask,
    Environment,
    Notify,
    Outcome,
    Recording,
    Report,
    Resources,
    SandboxError,
    Scoring,
)

_CONNECT_SECONDS = 5
_SILENCE_SECONDS = 10
_POLL_SECONDS = 0.5
_MOST_LOSSES = 8
_Dask: Any = distributed.Client


@dataclass(eq=False)
class _Member:
    address: str
    threads: int
    state: str = "opening"
    """Then `ready`; or `refused`, for good."""
    busy: int = 0
    calls: set[asyncio.Task[bytes]] = field(default_factory=set)
    opened: site.Answer = field(default_factory=site.Answer)


class ClusterSandbox:
    """`report` and `environment` are set by `start`. A worker has a slot for each thread."""

    report: Report
    environment: Environment

    def __init__(
        self,
        address: str,
        walls: Walls,
        scoring: Scoring,
        resources: Resources,
        notify: Notify,
        most_slots: int | None = None,
    ) -> None:
        self._address, self._notify, self._most_slots = address, notify, most_slots
        self._opening = site.Opening(sources_digest(), walls, scoring, resources)
        self._run = secrets.token_hex(8)
        self._client: Any = None
        self._members: dict[str, _Member] = {}
        self._chores: set[asyncio.Task[Any]] = set()
        self._changed = asyncio.Condition()
        self._has_started = False
        self._fault: SandboxError | None = None

    @property
    def slots(self) -> int:
        threads = sum(member.threads for member in self._ready())
        return max(1, min(threads, self._most_slots or threads))

    async def start(self) -> None:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # We say what matters.
        try:
            self._client = await _Dask(
                self._address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise SandboxError(
                f"No Dask scheduler answers at {self._address} ({_first_line(error)}). "
                "Start one with `dask scheduler`, and give the address that it prints"
            ) from error
        await self._take_roll()
        if not self._members:
            self._notify(f"The cluster at {self._address} has no workers yet. Waiting for one.")
        self._begin(self._keep_roll())
        everyone = self._members.values()
        await self._until(lambda: bool(everyone) and all(m.state != "opening" for m in everyone))
        if not (ready := self._ready()):
            answer = next(iter(everyone)).opened
            if answer.is_tasks_fault:
                raise BadTask(answer.error)
            raise SandboxError(f"No worker of the cluster can run a sandbox: {answer.error}")
        reports = [member.opened.report for member in ready if member.opened.report]
        shared = [
            name for name in reports[0].libraries if all(name in r.libraries for r in reports)
        ]
        gaps = {name: risk for report in reports for name, risk in report.gaps.items()}
        self.report = Report("cluster", reports[0].python, tuple(shared), gaps, self.slots)
        self.environment, self._has_started = ready[0].opened.environment, True
        for member in everyone:
            self._announce(member, is_new=False)

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        if client := self._client:
            self._client = None
            for ending in (lambda: client.run(site.close, self._run), client.close):
                # What is not closed now expires by itself.
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(ending(), 1 if self._fault else _CONNECT_SECONDS)

    async def evaluate(
        self,
        programs: Sequence[str],
        seeds: Sequence[int],
        max_steps: int | None = None,
        *,
        record: Recording | None = None,
    ) -> list[Outcome]:
        request = msgspec.json.encode(site.Request(list(programs), list(seeds), max_steps, record))
        for _ in range(_MOST_LOSSES):
            await self._until(self._has_room)
            member = min(self._ready(), key=lambda each: each.busy / each.threads)
            member.busy += 1
            # Dask cannot stop a running task, so its slot stays busy if the caller is cancelled.
            outcomes: list[Outcome] | None = await asyncio.shield(
                self._begin(self._use(member, request))
            )
            if outcomes is not None:
                return outcomes
        raise SandboxError(f"{_MOST_LOSSES} workers in a row were lost during one evaluation")

    async def _use(self, member: _Member, request: bytes) -> list[Outcome] | None:
        answer = await self._call(member, site.evaluate, request)
        member.busy -= 1
        if answer.outcomes is None and member.state == "ready":
            member.state = "opening"
            self._begin(self._open(member, is_new=False))
        await self._wake()
        return answer.outcomes

    async def _open(self, member: _Member, *, is_new: bool) -> None:
        resources = msgspec.structs.replace(self._opening.resources, slots=member.threads)
        opening = msgspec.structs.replace(self._opening, resources=resources)
        answer = member.opened = await self._call(member, site.open_, msgspec.json.encode(opening))
        if self._members.get(member.address) is not member:
            return
        if self._has_started and answer.report and set(answer.report.gaps) - set(self.report.gaps):
            answer.error = "its sandbox protects less than those that the run began with"
        member.state = "refused" if answer.error else "ready"
        if self._has_started:
            self._announce(member, is_new=is_new)
        await self._wake()

    async def _call(
        self, member: _Member, function: Callable[..., Any], message: bytes
    ) -> site.Answer:
        async def submitted() -> bytes:
            # Unless they are impure, Dask merges identical calls.
            pinned = {"workers": [member.address], "pure": False}
            return bytes(await self._client.submit(function, self._run, message, **pinned))

        if self._members.get(member.address) is not member:
            return site.Answer(error="it left")
        member.calls.add(call := self._begin(submitted()))
        await asyncio.wait([call])
        member.calls.discard(call)
        try:
            return msgspec.json.decode(call.result(), type=site.Answer)
        except (asyncio.CancelledError, concurrent.futures.CancelledError):
            return site.Answer(error="it left")
        except Exception as error:  # Whatever went wrong over there is raised here.
            advice = "Is this version of rsi-tui installed on the scheduler and the workers?"
            return site.Answer(error=f"{_first_line(error)}. {advice}")

    async def _keep_roll(self) -> None:
        heard = time.monotonic()
        while time.monotonic() - heard < _SILENCE_SECONDS and self._client.status != "closed":
            await asyncio.sleep(_POLL_SECONDS)
            with contextlib.suppress(Exception):  # A lost link fails in many ways.
                await asyncio.wait_for(self._take_roll(), _CONNECT_SECONDS)
                heard = time.monotonic()
        self._fault = SandboxError(f"The Dask scheduler at {self._address} was lost")
        for member in list(self._members.values()):
            self._dismiss(member)
        await self._wake()

    async def _take_roll(self) -> None:
        present = await self._client.nthreads()
        for member in [each for each in self._members.values() if each.address not in present]:
            self._dismiss(member)
            rest = "Its work goes to the others." if self._ready() else "Waiting for another."
            self._notify(f"The worker {member.address} left. {rest}")
        for address in present.keys() - self._members.keys():
            self._members[address] = member = _Member(address, present[address])
            self._begin(self._open(member, is_new=True))
        await self._wake()

    def _dismiss(self, member: _Member) -> None:
        del self._members[member.address]
        member.state = "refused"
        for call in member.calls:
            call.cancel()

    def _announce(self, member: _Member, *, is_new: bool) -> None:
        if member.state == "refused":
            self._notify(f"The worker {member.address} is not used: {member.opened.error}")
        elif is_new:
            self._notify(f"The worker {member.address} joined. Slots: {self.slots}.")

    def _ready(self) -> list[_Member]:
        return [member for member in self._members.values() if member.state == "ready"]

    def _has_room(self) -> bool:
        ready = self._ready()
        return bool(ready) and sum(member.busy for member in ready) < self.slots

    async def _until(self, condition: Callable[[], bool]) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: bool(self._fault) or condition())
        if self._fault:
            raise self._fault

    async def _wake(self) -> None:
        async with self._changed:
            self._changed.notify_all()

    def _begin(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self._chores.add(chore := asyncio.create_task(work))
        chore.add_done_callback(self._chores.discard)
        return chore


def _first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).partition("\n")[0][:200].rstrip(".")
