"""Runs a worker on this machine without Docker, inside bubblewrap where that works."""

import asyncio
import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from asyncio.subprocess import Process
from pathlib import Path
from typing import Any

from rsi_sandbox.backends import base, toolchain
from rsi_sandbox.protocol import Resources

_SPARE_PROCESSES = 512
NOT_INSTALLED = "bubblewrap is not installed."
_APPARMOR_SETTING = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_ADVICE = (
    "AppArmor forbids it, as on Ubuntu 24.04. To allow it: sudo apt install apparmor-profiles && "
    "sudo apparmor_parser -r /usr/share/apparmor/extra-profiles/bwrap-userns-restrict"
)
# The venv's symlink is resolved, because the worker may not read the venv's folder.
_PYTHON = os.path.realpath(sys.executable)


class LocalBackend(base.Backend):
    """Starts a worker as a child process. Even without bubblewrap, the worker confines guests."""

    name = "local"

    def __init__(self, *, bubblewrap: bool = True) -> None:
        self._bubblewrap = bubblewrap

    @property
    def can_mount(self) -> bool:
        return self._bubblewrap and bubblewrap_works()

    async def connect_workspace(self, workspace: base.WorkspaceMounts) -> base.Connection:
        if not workspace.mounts:
            return ProcessConnection(await _start_python([]), {}, set())
        command = [*_namespaces(), "--as-pid-1", "--hostname", "sandbox", "--tmpfs", "/dev/shm"]
        command += ["--ro-bind-try", "/sys", "/sys"]
        for device in workspace.devices:
            command += ["--dev-bind", str(device), str(device)]
        for source, target, is_writable in workspace.mounts:
            command += ["--bind" if is_writable else "--ro-bind", str(source), str(target)]
        command += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
        return ProcessConnection(await _start_python(command), {}, {"files", "network", "signals"})

    async def connect(self, resources: Resources) -> base.Connection:
        in_bubblewrap = await asyncio.to_thread(lambda: self.can_mount)
        packages = base.host_site_packages()
        command = []
        protections = set[str]()
        settings: dict[str, Any] = {"root": None, "site_packages": packages}
        if resources.is_external:
            settings |= await asyncio.to_thread(toolchain.settings_for_scorers, packages)
        if in_bubblewrap:
            command = _bubblewrap_command(resources, settings.get("tools"))
            data = {name: str(each.target) for name, each in base.data_mounts(resources).items()}
            settings |= {"root": base.WORKER_ROOT, "mounted": data}
            protections = {"files", "network", "disk"} if _takes_size() else {"files", "network"}
            protections |= {"children", "signals"} if resources.is_external else set()
        process = await _start_python(command)
        # RLIMIT_NPROC counts all of a user's threads, and does not apply to root.
        if sys.platform == "linux" and os.getuid() != 0:
            settings["max_processes"] = _threads_of_this_user() + _SPARE_PROCESSES
            protections.add("processes")
        return ProcessConnection(process, settings, protections)


async def _start_python(bubblewrap: list[str]) -> Process:
    return await asyncio.create_subprocess_exec(
        *bubblewrap,
        *(_PYTHON, "-S", "-P", "-c", base.boot_script()),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=_environment(in_bubblewrap=bool(bubblewrap)),
        limit=base.MAX_LINE_BYTES,
        start_new_session=True,
    )


def _environment(*, in_bubblewrap: bool) -> dict[str, str]:
    environment = base.worker_environment() | {"PATH": os.defpath}
    if not in_bubblewrap:
        environment["TMPDIR"] = tempfile.gettempdir()
    libraries = os.environ.get("LD_LIBRARY_PATH")
    if libraries:  # Cluster Pythons often need it to start.
        environment["LD_LIBRARY_PATH"] = libraries
    return environment


def _namespaces() -> list[str]:
    command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent"]
    return [*command, "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]


def _bubblewrap_command(resources: Resources, tools: list[str] | None = None) -> list[str]:
    # These come before the binds, or they would hide a Python that is installed under /tmp.
    command = [*_namespaces(), "--tmpfs", "/tmp", "--tmpfs", base.WORKER_ROOT]
    for folder in base.scratch_folders(resources):
        size = ["--size", str(resources.scratch_mb << 20)] if _takes_size() else []
        command += [*size, "--tmpfs", folder]
    readable = base.host_python_paths()
    if tools:
        readable = [*tools, "/sys", "/etc/hosts"]
        for device in toolchain.gpu_devices():
            command += ["--dev-bind", str(device), str(device)]
    for path in readable:
        command += ["--ro-bind-try", path, path]
    for source, target, _ in base.data_mounts(resources).values():
        command += ["--ro-bind", str(source), str(target)]
    return [*command, "--remount-ro", "/", "--chdir", "/"]


@functools.cache
def _takes_size() -> bool:
    """Says whether bubblewrap can limit a tmpfs. Ubuntu 22.04's is too old to."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return (
            b"--size" in subprocess.run(["bwrap", "--help"], capture_output=True, timeout=20).stdout
        )
    return False


def bubblewrap_works() -> bool:
    return bubblewrap_problem() is None


@functools.cache
def bubblewrap_problem() -> str | None:
    """Tries bubblewrap, and says what is wrong. Some systems install it and then forbid its use."""
    if not shutil.which("bwrap"):
        return NOT_INSTALLED
    command = [*_bubblewrap_command(Resources()), _PYTHON, "-S", "-c", ""]
    environment = _environment(in_bubblewrap=True)
    try:
        done = subprocess.run(command, capture_output=True, timeout=20, env=environment)
    except (OSError, subprocess.SubprocessError) as error:
        return f"bubblewrap fails here ({error})."
    if done.returncode == 0:
        return None
    cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    advice = f" {_APPARMOR_ADVICE}" if _is_held_by_apparmor() else ""
    return f"bubblewrap fails here ({cause}).{advice}"


def _is_held_by_apparmor() -> bool:
    with contextlib.suppress(OSError):
        return _APPARMOR_SETTING.read_text().strip() == "1"
    return False


def _threads_of_this_user() -> int:
    count = 0
    for threads in Path("/proc").glob("[0-9]*/task"):
        with contextlib.suppress(OSError):
            status = threads.stat()
            if status.st_uid == os.getuid():
                count += status.st_nlink - 2
    return count


class ProcessConnection(base.Connection):
    """Connects to a worker that is a child process, with all three standard streams piped."""

    def __init__(self, process: Process, settings: dict[str, Any], protections: set[str]) -> None:
        super().__init__(settings, protections)
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._stdin = process.stdin
        self._stdout = process.stdout
        self._error_reader = asyncio.create_task(self._read_stderr(process.stderr))

    async def _read_stderr(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(1 << 16):
            self.record_stderr(chunk)

    def send(self, data: bytes) -> None:
        self._stdin.write(data)

    async def readline(self) -> bytes:
        return await self._stdout.readline()

    async def close(self) -> None:
        self._stdin.close()
        try:
            async with asyncio.timeout(5):
                await self._process.wait()
                await self._error_reader
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            self._error_reader.cancel()
