"""Defines the interface of a sandbox backend, and what every backend needs to start a worker."""

import os
import site
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from msgspec import Struct

from rsi_sandbox.protocol import Notify, Resources, SandboxError
from rsi_sandbox.worker.common.settings import FIXED_FOLDERS, PRIVATE_ROOT

MAX_LINE_BYTES = 1 << 28
WORKER_ROOT = str(PRIVATE_ROOT)
_SYSTEM_PATHS = ("/usr", "/lib", "/lib32", "/lib64", "/bin", "/nix/store", "/etc/ld.so.cache")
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
    needs_box2d: bool = False  # The task decides these two.
    needs_mujoco: bool = False


class Mount(NamedTuple):
    """Shows the host's file or folder `source` at `target` in a sandbox."""

    source: Path
    target: Path
    is_writable: bool = False


class WorkspaceMounts(NamedTuple):
    """Lists all that the worker of a repository sees. A mount comes after those that hold it."""

    mounts: list[Mount]
    devices: list[Path]  # The GPUs.


class Job(NamedTuple):
    """Describes one command, to be run in a new container of a task's own image."""

    image: str
    command: list[str]
    archive: bytes  # This tar file is unpacked at the root first.
    mounts: list[Mount]
    memory_mb: int


class BackendUnavailable(SandboxError):
    """Reports that this machine cannot use a backend. The message says how to fix that."""


class Connection(ABC):
    """Carries the standard input and output of a started worker.

    `settings` gives the worker's `root` (None for a temporary folder), `site_packages` and maybe
    `max_processes`. `protections` names the keys of `client.GAPS` that the backend enforces.
    """

    def __init__(self, settings: dict[str, Any], protections: set[str]) -> None:
        self.settings = settings
        self.protections = protections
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
        self._stderr = (self._stderr + data)[-4000:]

    def stderr_tail(self) -> str:
        return self._stderr.decode(errors="replace")

    def last_stderr_line(self) -> str:
        return self.stderr_tail().strip().rpartition("\n")[2]


class Backend(ABC):
    """Starts isolated workers. A subclass needs only `name` and `connect`."""

    name: str
    uses_host_tools = True  # Whether a repository's commands run on this machine's toolchain.

    @property
    def can_mount(self) -> bool:
        """Says whether `connect_workspace` can show a folder at another path. This may block."""
        return True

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
        """Start `python -c boot_script()` with `worker_environment()`, or raise `SandboxError`."""

    async def connect_workspace(self, workspace: WorkspaceMounts) -> Connection:
        """Start `python -c boot_script()` with these mounts, for a repository's commands."""
        raise SandboxError(f"The {self.name} sandbox cannot run a repository's commands")

    def ready_image(self, named_by_task: str | None) -> str | None:
        """Returns an image that saves building a task's own, if there is one. This blocks."""
        raise SandboxError(f"it needs Docker, and this is the {self.name} sandbox")

    def build_image(self, context: IO[bytes]) -> str:
        """Builds a tar file that holds a Dockerfile, and returns the image's name. This blocks."""
        raise SandboxError(f"The {self.name} sandbox cannot build an image")

    async def connect_job(self, job: Job) -> Connection:
        """Starts a job's command, with no network."""
        raise SandboxError(f"The {self.name} sandbox cannot run an image")


def boot_script() -> str:
    return (Path(__file__).parent.parent / "worker" / "boot.py").read_text("utf-8")


def host_site_packages() -> list[str]:
    """List the host's package folders, in import order."""
    known = {*site.getsitepackages(), site.getusersitepackages()}
    folders = [path for path in sys.path if path in known or path.endswith("-packages")]
    return [folder for folder in dict.fromkeys(folders) if Path(folder).is_dir()]


def data_mounts(resources: Resources) -> dict[str, Mount]:
    """Says where a worker with a file system of its own sees each piece of a task's large data."""
    items = enumerate(resources.mounted.items())
    return {
        name: Mount(Path(path), Path(f"/task-data/{n}/{Path(name).name}"))
        for n, (name, path) in items
    }


def scratch_folders(resources: Resources) -> list[str]:
    """List each slot's folder. Mount them separately, so that filling one harms no other slot."""
    slots = [f"{WORKER_ROOT}/slot{slot}" for slot in range(resources.slots)]
    return [*slots, *map(str, FIXED_FOLDERS if resources.is_external else ())]


def host_python_paths() -> list[str]:
    """Lists what a worker must read to run this machine's Python, with the system's libraries."""
    python = [str(Path(sys.base_prefix, name)) for name in ("bin", "lib", "lib64")]
    return [*_SYSTEM_PATHS, *python, os.path.realpath(sys.executable), *host_site_packages()]


def worker_environment() -> dict[str, str]:
    """Returns a worker's variables, with the user's choice of a library for MuJoCo to draw by."""
    environment = dict(WORKER_ENVIRONMENT)
    if os.environ.get("MUJOCO_GL") in ("egl", "osmesa"):  # MuJoCo's other backends need a display.
        environment["MUJOCO_GL"] = os.environ["MUJOCO_GL"]
    return environment
