"""Stops a made-up input from acting on the world: a varied path must never be deleted."""

from __future__ import annotations

import os
import sys
from typing import Any

_EVENTS = {
    *("os.remove", "os.rmdir", "os.rename", "os.truncate", "os.chmod", "os.chown", "os.link"),
    *("os.symlink", "shutil.rmtree", "os.kill", "os.killpg", "os.system", "os.exec"),
    *("os.posix_spawn", "subprocess.Popen", "socket.connect", "socket.sendto"),
    *("socket.getaddrinfo", "socket.gethostbyname", "sqlite3.connect", "os.mkdir", "open"),
}
_WRITING = os.O_WRONLY | os.O_RDWR


class EffectGuard:
    """Refuses writes, processes and connections while `is_on`, and notes that it `has_refused`."""

    def __init__(self) -> None:
        self.is_on = False
        self.has_refused = False
        self._is_installed = False

    def turn_on(self) -> None:
        """Starts refusing. The hook slows `id` and the like, so it is only added when needed."""
        if not self._is_installed:
            sys.addaudithook(self._audit)
            self._is_installed = True
        self.is_on = True

    def _audit(self, event: str, details: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not self.is_on:
            return
        if event == "open" and (isinstance(details[0], int) or not details[2] & _WRITING):
            return
        if "__pycache__" in str(details[0]) or details[0] == os.devnull or _is_importing():
            return
        self.has_refused = True
        raise PermissionError(f"{event} is not allowed for a made-up input")


def _is_importing() -> bool:
    frame: Any = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
