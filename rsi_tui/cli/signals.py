"""Runs async commands, and lets them end cleanly on SIGINT, SIGTERM or a closed output pipe."""

import asyncio
import functools
import signal
from collections.abc import Callable, Coroutine
from typing import Any


class OutputClosed(Exception):
    """Says that the reader of standard output has gone. A live run continues without it."""


def on_stop_signals(handle: Callable[[], object]) -> Callable[[], int]:
    """Calls `handle` on SIGINT or SIGTERM. Returns a getter of the exit code, 0 until one comes."""
    exit_codes: list[int] = []

    def receive(number: int) -> None:
        exit_codes.append(128 + number)
        handle()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, receive, number)
    return lambda: next(iter(exit_codes), 0)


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
