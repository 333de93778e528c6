"""Defines how a trusted scorer exchanges messages with the process that runs a candidate.

On a pipe, each message follows its `LENGTH`, and each reply starts with `OK` or `FAILED`.
"""

import struct
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

LENGTH = struct.Struct("<I")
OK = b"+"
FAILED = b"!"
MAX_OUTPUT_BYTES = 8000
MAX_MESSAGE_BYTES = 64 << 20


class Channel(Protocol):
    """Carries a scorer's requests to one guest. The replies are untrusted bytes."""

    def exchange(self, request: bytes) -> bytes:
        """Send one message and return the reply, or raise `ProgramFailure`."""


Connect = Callable[[Sequence[str], int], AbstractContextManager[Channel]]
"""Opens a channel to a new guest, given the programs and how many episodes they will play."""
