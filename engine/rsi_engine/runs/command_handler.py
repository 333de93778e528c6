"""Carries out the user's commands in a running engine, and stops it if its disk fails."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from rsi_engine.runs import commands, events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.util.errors import RunError

_POLL_SECONDS = 0.1


class CommandHandler:
    """Reads the run's inbox, logs each valid command as an event, and cancels work on a stop."""

    def __init__(self, writer: EventWriter[Any]) -> None:
        self.folder = writer.folder
        self._writer = writer
        self._stops_asked = 0
        self._reading = asyncio.Lock()

    def request_stop(self) -> None:
        """Stops the run. One call waits for replies that are on their way; a second does not."""
        self._stops_asked += 1

    async def supervise(self, work: Coroutine[Any, Any, str]) -> str | None:
        """Runs `work` while watching the inbox. Returns its result, or None if it was stopped."""
        await self.read_inbox(is_starting=True)
        task = asyncio.create_task(work)
        while not task.done():
            if not self._writer.disk_error:
                await self.read_inbox()
            if task.cancelling() < self._cancellations_due():
                task.cancel()
            await asyncio.wait([task], timeout=_POLL_SECONDS)
        result = None if task.cancelled() else task.result()
        if self._writer.disk_error:
            raise self._writer.disk_error
        return result

    async def read_inbox(self, *, is_starting: bool = False) -> None:
        """Handles the waiting commands. A change of settings waits until an engine is starting."""
        async with self._reading:
            for name, command in list(inbox.waiting(self.folder)):
                if isinstance(command, commands.Change) and not is_starting:
                    continue
                await self._handle(name, command)
                if not self._writer.disk_error:
                    inbox.discard(self.folder, name)

    def _cancellations_due(self) -> int:
        """Counts the stops asked for, and a failed disk as one more. Two are all that matter."""
        count = self._stops_asked
        if self._writer.disk_error:
            count += 1
        return min(count, 2)

    async def _handle(self, name: str, command: commands.Command | str) -> None:
        """Logs the command in one file, or why it is ignored. A `str` is such a reason."""
        state: RunState = self._writer.state
        if isinstance(command, commands.Request):
            command = state.refusal(command) or command
        if isinstance(command, str):
            self._writer.notice(f"Ignored the command file {name}: {command}.")
            return
        if name in state.engine.handled_commands:
            return  # An engine died after logging it, and before deleting its file.
        self._writer.log(events.Steered(id=name, command=command))
        if isinstance(command, commands.Stop):
            self.request_stop()
        with contextlib.suppress(RunError):  # The writer keeps it as `disk_error`.
            await self._writer.commit()
