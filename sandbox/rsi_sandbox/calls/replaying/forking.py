"""Does work in a forked process, so that a call that hangs or dies takes nothing else with it."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

from .clock import Stopwatch


class Child:
    """Answers each request with `work(request)`. The process is kept until `end` is called."""

    def __init__(self, work: Callable[[Any], dict[str, Any]]) -> None:
        self._work = work
        self._process = 0
        self._connection: Connection | None = None

    def ask(self, request: Any, seconds: float) -> dict[str, Any]:
        """Returns the answer and its `cost`, or says in `ended` that the process hung or died."""
        connection = self._connection or self._fork()
        stopwatch = Stopwatch()
        try:
            connection.send(request)
            if connection.poll(seconds):
                return dict(connection.recv())
            ending = "hung"
        except (EOFError, OSError):
            ending = "died"
        self.end()
        return {"ended": ending, "seconds": seconds, "cost": stopwatch.seconds()}

    def end(self) -> None:
        """Ends the process, so that the next request gets a new one."""
        if self._connection:
            self._connection.close()
            self._connection = None
            with contextlib.suppress(OSError):
                os.kill(self._process, signal.SIGKILL)
                os.waitpid(self._process, 0)

    def _fork(self) -> Connection:
        ours, theirs = Pipe()
        self._process = os.fork()
        if self._process == 0:
            ours.close()
            try:
                self._serve(theirs)
            finally:
                os._exit(0)
        theirs.close()
        self._connection = ours
        return ours

    def _serve(self, connection: Connection) -> None:
        while True:
            request = connection.recv()
            stopwatch = Stopwatch()
            try:
                answer = self._work(request)
            except Exception:  # The program's own exceptions are part of the answer.
                answer = {"skip": "unreplayable"}
            connection.send({**answer, "cost": stopwatch.seconds()})
