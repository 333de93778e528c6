"""Finds out which of the sandbox's protections are in force, by testing them from a guest."""

import json
import mmap
import os
import socket
from collections.abc import Callable

from rsi_sandbox.worker.common.settings import WorkerSettings


class ProbeGuest:
    """Tries what a guest should not be able to do, and replies with what was stopped."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._root = settings.root
        self._too_many_bytes = (settings.memory_mb + 64) << 20

    def handle(self, request: bytes) -> bytes:
        stopped = {
            "files": _refused(lambda: list(self._root.iterdir())),
            "network": _refused(lambda: socket.socket(type=socket.SOCK_DGRAM).close()),
            "signals": _refused(lambda: os.kill(os.getppid(), 0)),
            "children": _children_stay_in_group(),
            "memory": _refused(lambda: mmap.mmap(-1, self._too_many_bytes, mmap.MAP_PRIVATE)),
        }
        return json.dumps(stopped).encode()


def _refused(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return True
    return False


def _children_stay_in_group() -> bool:
    group = os.getpgrp()
    pid = os.fork()
    if pid == 0:
        os.setsid()
        os._exit(os.getpgrp() != group)
    return os.waitpid(pid, 0)[1] == 0
