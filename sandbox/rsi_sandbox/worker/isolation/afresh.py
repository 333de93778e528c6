"""Calls a function in a fork, so that nothing which it changes in memory outlasts the call."""

import contextlib
import os
import pickle
import select
import signal
import sys
import traceback
from collections.abc import Callable
from typing import TypeVar

from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.isolation import linux
from rsi_sandbox.worker.isolation.pipes import GuestDied

T = TypeVar("T")


def afresh(function: Callable[[], T], seconds: float) -> T:
    """Returns the function's result, or raises its `ProgramFailure`.

    The fork runs only the task's own code, so its pickle can be trusted.
    """
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.setpgid(0, 0)
            os.close(reader)
            _answer(function, writer)
        finally:
            os._exit(0)
    os.close(writer)
    try:
        is_ready = select.select([reader], [], [], seconds)[0]
        with os.fdopen(reader, "rb") as pipe:
            if not is_ready:
                raise ProgramFailure("timeout", "the evaluator did not finish")
            kind, value = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        raise ProgramFailure("crash", "the evaluator's process ended early") from None
    finally:
        with contextlib.suppress(ProcessLookupError):  # It may have started processes of its own.
            os.killpg(pid, signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    if kind == "died":
        raise GuestDied
    if kind == "failure":
        raise ProgramFailure(*value)
    return value  # type: ignore[no-any-return]


def _answer(function: Callable[[], object], writer: int) -> None:
    linux.die_with_parent()
    answer: tuple[str, object]
    try:
        answer = "result", function()
    except ProgramFailure as failure:
        answer = "failure", (failure.kind, failure.message, failure.detail, failure.episode)
    except GuestDied:
        answer = "died", None
    except BaseException:
        traceback.print_exc()
        raise
    sys.stdout.flush()
    with os.fdopen(writer, "wb") as pipe:
        pickle.dump(answer, pipe)
