"""Runs a guest's message loop, and loads programs for every kind of guest.

Nothing here is trusted: a candidate can rewrite it. It is here to give honest candidates good
errors. The scorer checks again whatever matters to the score.
"""

import contextlib
import io
import json
import linecache
import os
import pickle
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, Protocol

from rsi_sandbox.worker.common.channel import FAILED, LENGTH, MAX_OUTPUT_BYTES, OK, Channel
from rsi_sandbox.worker.common.errors import ProgramFailure, summarise

FILENAME = "program.py"
progress = memoryview(bytearray(16)).cast("d")
"""This holds (start of the current call, its episode). Each scorer swaps in shared memory."""


class Guest(Protocol):
    """Answers an evaluator's requests from inside the candidate's process."""

    def handle(self, request: bytes) -> bytes: ...


def start_guest(channel: Channel, guest: type[Guest], *arguments: Any) -> None:
    """Construct `guest` at the other end of the channel. Pickle is safe in this direction only."""
    channel.exchange(pickle.dumps((guest, arguments)))


def main(requests: int, replies: int) -> None:
    """Answer the messages on the `requests` pipe until the scorer closes it."""
    sys.stdout = sys.stderr = _CappedOutput()
    channel = DirectChannel()
    while request := _receive(requests):
        try:
            reply = OK + channel.exchange(request)
        except ProgramFailure as failure:
            reply = FAILED + json.dumps([failure.kind, failure.message, failure.detail]).encode()
        os.write(replies, LENGTH.pack(len(reply)) + reply)


def _receive(fd: int) -> bytes:
    data = os.read(fd, 1 << 16)
    if data and len(data) - 4 < (size := LENGTH.unpack_from(data)[0]):
        whole = bytearray(data)
        while len(whole) - 4 < size and (chunk := os.read(fd, 1 << 16)):
            whole += chunk
        data = bytes(whole)
    return data[4:]


class DirectChannel:
    """Implements `Channel` in this process. The first message constructs the `Guest`."""

    _guest: Guest | None = None

    def exchange(self, request: bytes) -> bytes:
        try:
            if self._guest is not None:
                return self._guest.handle(request)
            guest, arguments = pickle.loads(request)
            self._guest = guest(*arguments)
        except ProgramFailure as failure:
            failure.episode = int(progress[1])
            raise
        except BaseException as error:
            raise _to_failure(error) from None
        return b""


def compile_program(source: str) -> types.CodeType:
    linecache.cache[FILENAME] = (len(source), None, source.splitlines(keepends=True), FILENAME)
    return compile(source, FILENAME, "exec", dont_inherit=True)


def run_module(code: types.CodeType) -> dict[str, Any]:
    """Run the code as a module, listed in `sys.modules` for dataclasses and pickle to find."""
    module = sys.modules["program"] = types.ModuleType("program")
    module.__file__ = FILENAME
    exec(code, vars(module))
    return vars(module)


def make_awaiter(source: str) -> Callable[[Any], Any]:
    """Return a function that passes a call's result through, awaiting it if it is a coroutine."""
    run: Callable[[Any], Any] = _run_without_loop
    if "asyncio" in source:
        import asyncio

        run = asyncio.new_event_loop().run_until_complete
    return lambda result: run(result) if isinstance(result, types.CoroutineType) else result


def _run_without_loop(coroutine: "types.CoroutineType[Any, Any, Any]") -> Any:
    try:
        while True:
            coroutine.send(None)
    except StopIteration as finished:
        return finished.value


def _to_failure(error: BaseException) -> ProgramFailure:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == FILENAME]
    detail = "".join(traceback.format_list(frames[-6:]) + traceback.format_exception_only(error))
    kind = "error"
    message = summarise(error)
    if isinstance(error, SyntaxError):
        kind = "syntax"
    elif isinstance(error, MemoryError):
        kind = "memory"
        message = "the program used too much memory (see --memory)"
    elif isinstance(error, SystemExit):
        kind = "crash"
        message = f"the program called sys.exit({error.code!r})"
    if frames:
        message = f"{message[:450]} (line {frames[-1].lineno})"
    return ProgramFailure(kind, message, detail, int(progress[1]))


class _CappedOutput(io.TextIOBase):
    """Keeps the start of what a program prints. It is unbuffered, so prints survive a crash."""

    encoding = "utf-8"
    _bytes_left = MAX_OUTPUT_BYTES

    def write(self, text: str) -> int:
        if self._bytes_left > 0:
            kept = text[: self._bytes_left].encode(errors="replace")
            self._bytes_left -= len(kept)
            with contextlib.suppress(OSError):
                os.write(1, kept)
        return len(text)

    def fileno(self) -> int:
        return 1
