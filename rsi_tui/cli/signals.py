"""Runs async commands, and ends them on a signal, a closed pipe or a closed terminal."""

import asyncio
import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from rsi_tui.cli import terminal

_TERMINAL_CHECK_SECONDS = 0.25


class OutputClosed(Exception):
    """Says that the reader of standard output has gone. A live run continues without it."""


def on_stop_signals(handle: Callable[[], object]) -> Callable[[], int]:
    """Calls `handle` on SIGINT or SIGTERM. Returns a getter of the exit code, 0 until one comes."""
    exit_codes: list[int] = []

    def receive(number: int) -> None:
        exit_codes.append(128 + number)
        handle()

    if threading.current_thread() is threading.main_thread():  # No other thread gets signals.
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, receive, number)
    return lambda: next(iter(exit_codes), 0)


@contextlib.contextmanager
def exiting_on_hangup() -> Iterator[None]:
    """Ends the process when its terminal closes, even if SIGHUP is ignored or is never sent.

    Textual would read the closed terminal in an endless loop. It cannot be asked to exit, since its
    writer dies too and the event loop then blocks on a full queue. So a thread does the watching.
    """
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_TERMINAL_CHECK_SECONDS):
            if not terminal.is_interactive():
                os._exit(128 + signal.SIGHUP)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def run_async(command: Callable[..., Coroutine[Any, Any, int | None]]) -> Callable[..., int | None]:
    """Lets click call an async function. A stop signal cancels it, so that it can clean up."""

    async def until_signalled(*args: Any, **kwargs: Any) -> int | None:
        task = asyncio.create_task(command(*args, **kwargs))
        exit_code = on_stop_signals(task.cancel)
        try:
            return await task
        except asyncio.CancelledError:
            return exit_code()
        except BrokenPipeError:
            raise OutputClosed from None

    return functools.wraps(command)(lambda *a, **kw: asyncio.run(until_signalled(*a, **kw)))
