"""The engine's ear: reads the inbox, and stops the work when asked or when the disk fails."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from rsi_engine.core import commands, events
from rsi_engine.core.state import State
from rsi_engine.storage import inbox
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.storage.writer import EventWriter
from rsi_engine.util.errors import RunError

_POLL_SECONDS = 0.1


def refusal(state: State, command: commands.Command) -> str | None:
    if not isinstance(command, commands.Request):
        return None
    parent = state.candidates.get(command.parent)
    if state.study or parent is None or parent.code is None:
        return "there is no such program to start from"
    if isinstance(command, commands.Breed):
        return None if parent.status == "scored" else "only a scored program can be bred"
    if not (state.spec.evaluation.unconfined or (state.sandbox and state.sandbox.confined)):
        return "nothing here can confine a program, and this run did not accept that"
    return None


class CommandHandler:
    def __init__(self, folder: RunFolder, journal: EventWriter) -> None:
        self._folder, self._journal = folder, journal
        self._stops_asked = 0
        self._reading = asyncio.Lock()

    def request_stop(self) -> None:
        """The first lets replies that are on their way arrive. A second abandons them."""
        self._stops_asked += 1

    async def supervise(self, work: Coroutine[Any, Any, str]) -> str | None:
        """The work's result, or None if it was stopped."""
        task = asyncio.create_task(work)
        while not task.done():
            if not self._journal.fault:
                await self.read_inbox()
            if task.cancelling() < min(2, self._stops_asked + bool(self._journal.fault)):
                task.cancel()
            await asyncio.wait([task], timeout=_POLL_SECONDS)
        result = None if task.cancelled() else task.result()
        if self._journal.fault:
            raise self._journal.fault
        return result

    async def read_inbox(self) -> None:
        async with self._reading:
            for name, command in list(inbox.waiting(self._folder)):
                if isinstance(command, str):
                    self._journal.notice(f"Ignored the command file {name}: {command}.")
                elif objection := refusal(self._journal.state, command):
                    self._journal.notice(f"Ignored the command file {name}: {objection}.")
                # An engine may have died after logging a command and before discarding it.
                elif name not in self._journal.state.steered:
                    self._journal.log(events.Steered(id=name, command=command))
                    if isinstance(command, commands.Stop):
                        self.request_stop()
                    with contextlib.suppress(RunError):  # The journal keeps it as its `fault`.
                        await self._journal.commit()
                if not self._journal.fault:
                    inbox.discard(self._folder, name)
