"""Calls the methods of an object in another process, so that training can use every core."""

import contextlib
import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

from rsi_engine.runs import events
from rsi_engine.util.errors import RunError

_parent_ends: list[Connection] = []


class Local:
    """Holds the object `make(*args)`. `send` asks for a call, and `receive` gives its result."""

    def __init__(self, make: Callable[..., Any], *args: Any) -> None:
        self._object = make(*args)

    def send(self, method: str, *args: Any) -> None:
        """Notes a call, which `receive` will make."""
        self._method = method
        self._args = args

    def receive(self) -> Any:
        """Makes the call that was last sent, and returns its result."""
        return getattr(self._object, self._method)(*self._args)


class Remote:
    """Acts as a `Local`, but the call runs in a child process, which ends when its parent does."""

    def __init__(self, make: Callable[..., Any], *args: Any) -> None:
        # A fork saves importing torch again. The child never uses CUDA, which would not survive.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.connection, theirs = context.Pipe()
        _parent_ends.append(self.connection)
        context.Process(target=_serve, args=(theirs, make, args)).start()
        theirs.close()

    def send(self, method: str, *args: Any) -> None:
        """Starts a call in the child process, without waiting for it."""
        try:
            self.connection.send((method, args))
        except OSError:
            self.receive()  # The child has gone, and this raises the error that says why.

    def receive(self) -> Any:
        """Waits for the result of the last call, and raises any `RunError` that it raised."""
        try:
            reply = self.connection.recv()
        except (EOFError, OSError):
            raise RunError("A training process died. The run's run.log may say why.") from None
        if isinstance(reply, events.Stopped):
            raise reply.as_error()
        return reply

    def close(self) -> None:
        """Closes the connection, which ends the child process."""
        _parent_ends.remove(self.connection)
        self.connection.close()


def finished(workers: Sequence[Local | Remote]) -> list[Local | Remote]:
    """Waits until some of the workers can give a result without a wait, and returns those."""
    remote = [each for each in workers if isinstance(each, Remote)]
    if len(remote) < len(workers):
        return [each for each in workers if isinstance(each, Local)]
    ready = wait([each.connection for each in remote])
    return [each for each in remote if each.connection in ready]


def _serve(connection: Connection, make: Callable[..., Any], args: tuple[Any, ...]) -> None:
    """Makes the object in the child process, and answers calls until the parent has gone."""
    while _parent_ends:  # Copies that stayed open would hide the parent's death.
        _parent_ends.pop().close()
    with contextlib.suppress(EOFError, ConnectionError):  # The parent has closed its end.
        try:
            target = make(*args)
            while True:
                method, arguments = connection.recv()
                connection.send(getattr(target, method)(*arguments))
        except RunError as error:
            connection.send(events.Stopped.by(error))
            connection.recv()  # It stays until the parent has had a chance to read that.
    os._exit(0)
