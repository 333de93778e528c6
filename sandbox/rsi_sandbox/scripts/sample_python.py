"""Samples a Python's main thread on a timer. It is a `sitecustomize`, for where py-spy fails.

Each process adds lines in py-spy's raw format to the file `stacks`, beside this one.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import importlib
import os
import signal
import sys
import time
from pathlib import Path
from types import FrameType

_INTERVAL_SECONDS = 0.001


class Sampler:
    """Charges the processor time since the last signal to the stack that a signal finds."""

    def __init__(self) -> None:
        self._microseconds: collections.Counter[str] = collections.Counter()
        self._last = time.process_time()

    def start(self) -> None:
        """Samples until the process exits."""
        signal.signal(signal.SIGPROF, self._sample)
        signal.siginterrupt(signal.SIGPROF, False)
        signal.setitimer(signal.ITIMER_PROF, _INTERVAL_SECONDS, _INTERVAL_SECONDS)
        atexit.register(self._write)

    def _sample(self, _: int, frame: FrameType | None) -> None:
        # Python holds a signal back during a long call into C, so samples differ in weight.
        now = time.process_time()
        frames = []
        while frame is not None:
            code = frame.f_code
            frames.append(f"{code.co_name} ({code.co_filename}:{frame.f_lineno or 0})")
            frame = frame.f_back
        self._microseconds[";".join(reversed(frames))] += round(1e6 * max(now - self._last, 0))
        self._last = time.process_time()

    def _write(self) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)
        process = f"process {os.getpid()}"
        lines = [f"{process};{stack} {count}\n" for stack, count in self._microseconds.items()]
        with Path(__file__).with_name("stacks").open("ab", buffering=0) as file:
            file.write("".join(lines).encode(errors="replace"))


def _run_other_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != str(Path(__file__).parent)]
    ours = sys.modules.pop("sitecustomize")
    with contextlib.suppress(Exception):
        importlib.import_module("sitecustomize")
    sys.modules["sitecustomize"] = ours


if __name__ == "sitecustomize":
    _run_other_sitecustomize()
    Sampler().start()
