"""Defines the interface of a sandbox backend, and what every backend needs to start a worker."""

import site
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from rsi_sandbox.protocol import Notify, Resources, SandboxError

MAX_LINE_BYTES = 1 << 28
WORKER_ROOT = "/sandbox"  # The worker's folders are here if it has a file system of its own.
WORKER_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUTF8": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "SDL_VIDEODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}


class BackendSettings(Struct, frozen=True):
    """Holds the user's choice of backend ("auto" or a key of `BACKENDS`) and of image."""

    sandbox: str = "auto"
    image: str | None = None
    base_image: str | None = None


class BackendUnavailable(SandboxError):
    """Reports that this machine cannot use a backend. The message says how to fix that."""


class Connection(ABC):
    """Carries the standard input and output of a started worker.

    `settings` gives the worker's `root` (None for a temporary folder), `site_packages` and maybe
    `max_processes`. `protections` names the keys of `client.GAPS` that the backend enforces.
    """

    def __init__(self, settings: dict[str, Any], protections: set[str]) -> None:
        self.settings, self.protections = settings, protections
        self._stderr = b""

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    async def readline(self) -> bytes:
        """Return the next line of output, or no bytes once the worker has gone."""

    @abstractmethod
    async def close(self) -> None:
        """End the worker, and release whatever was created for it."""

    def record_stderr(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[-2000:]

    def last_stderr_line(self) -> str:
        return self._stderr.decode(errors="replace").strip().rpartition("\n")[2]


class Backend(ABC):
    """Starts isolated workers. A subclass needs only `name` and `connect`."""

    name: str

    @classmethod
    def create(cls, config: BackendSettings, requirements: str, owner: str, notify: Notify) -> Self:
        """Set the backend up, or raise `BackendUnavailable`. This may block.

        `requirements` is the task's `requirements.txt`, and `owner` is the run's folder, if any.
        """
        return cls()

    def remove_orphans(self, has_ended: Callable[[str], bool]) -> None:  # noqa: B027 (optional)
        """Remove whatever was left behind by owners that have ended. This may block."""

    @abstractmethod
    async def connect(self, resources: Resources) -> Connection:
        """Start `python -c boot_script()` with `WORKER_ENVIRONMENT`, or raise `SandboxError`."""


def boot_script() -> str:
    return (Path(__file__).parent.parent / "worker" / "boot.py").read_text("utf-8")


def host_site_packages() -> list[str]:
    """List the host's package folders, in import order."""
    known = {*site.getsitepackages(), site.getusersitepackages()}
    folders = [path for path in sys.path if path in known or path.endswith("-packages")]
    return [folder for folder in dict.fromkeys(folders) if Path(folder).is_dir()]


def scratch_folders(resources: Resources) -> list[str]:
    """List each slot's folder. Mount them separately, so that filling one harms no other slot."""
    return [f"{WORKER_ROOT}/slot{slot}" for slot in range(resources.slots)]
