"""Exchanges messages with a candidate's process over pipes, and enforces its time limits."""

import contextlib
import json
import os
import select
from dataclasses import dataclass
from time import monotonic

from rsi_sandbox.worker.common import errors
from rsi_sandbox.worker.common.channel import LENGTH, MAX_MESSAGE_BYTES, OK

_POLL_MS = 25


class GuestDied(BaseException):
    """Reports that the guest's pipe closed. An evaluator's `except Exception` cannot catch this."""


@dataclass
class PipeChannel:
    """Implements `Channel` over a guest's pipes, without trusting anything that it sends."""

    to_guest: int
    from_guest: int
    progress: "memoryview[float]"  # The guest writes its current call's start and episode here.
    episodes: int
    timeout: float
    call_timeout: float

    def __post_init__(self) -> None:
        # The guest times each seed's calls. It could lie, so their sum is bounded here.
        self.time_left = self.timeout * self.episodes
        self._readable = select.poll()
        self._readable.register(self.from_guest, select.POLLIN)

    def exchange(self, request: bytes) -> bytes:
        began = monotonic()
        self._send(LENGTH.pack(len(request)) + request, began)
        if not self._readable.poll(_POLL_MS):
            self._wait(self._readable, began)
        data = os.read(self.from_guest, 1 << 16)
        if len(data) < 5 or LENGTH.unpack_from(data)[0] != len(data) - 4:
            data = self._read_rest(data, began)
        self.time_left -= monotonic() - began
        if self.time_left < 0:
            raise errors.seed_timeout(self.timeout, self.episode())
        if data[4:5] != OK:
            raise self._reported_failure(data[5:])
        return data[5:]

    def episode(self) -> int:
        """Return the episode that the guest says it is running, or 0 if that is out of range."""
        claimed = self.progress[1]
        return int(claimed) if 0 <= claimed < self.episodes else 0

    def _send(self, data: bytes, began: float) -> None:
        unsent: bytes | memoryview = data
        while True:
            try:
                sent = os.write(self.to_guest, unsent)
            except BlockingIOError:
                sent = 0
            except BrokenPipeError:
                raise GuestDied from None
            if sent == len(unsent):
                return
            unsent = memoryview(unsent)[sent:]
            writable = select.poll()
            writable.register(self.to_guest, select.POLLOUT)
            self._wait(writable, began)

    def _read_rest(self, start: bytes, began: float) -> bytes:
        data = bytearray(start)
        chunk = start
        while chunk:
            if len(data) >= 4:
                size = LENGTH.unpack_from(data)[0]
                if size > MAX_MESSAGE_BYTES or len(data) - 4 > size:
                    raise errors.malformed_reply(self.episode())
                if len(data) - 4 == size:
                    return bytes(data)
            self._wait(self._readable, began)
            chunk = os.read(self.from_guest, 1 << 16)
            data += chunk
        raise GuestDied

    def _wait(self, pipe: select.poll, began: float) -> None:
        call = self.progress[:1].tobytes()
        call_began = monotonic()
        while True:
            now = monotonic()
            if now - began > self.time_left:
                raise errors.seed_timeout(self.timeout, self.episode())
            latest = self.progress[:1].tobytes()
            if latest != call:
                call = latest
                call_began = now
            elif now - call_began > self.call_timeout:
                message = f"one call took over {self.call_timeout:g} s"
                raise errors.ProgramFailure("timeout", message, episode=self.episode())
            if pipe.poll(_POLL_MS):
                return

    def _reported_failure(self, report: bytes) -> errors.ProgramFailure:
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            kind, message, detail = map(errors.clean_text, json.loads(report))
            if kind in errors.FAILURE_KINDS:
                return errors.ProgramFailure(kind, message, detail, self.episode())
        return errors.malformed_reply(self.episode())
