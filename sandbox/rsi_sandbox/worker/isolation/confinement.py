"""Limits a candidate's process (memory, files, system calls) before the candidate is loaded."""

import contextlib
import os
import resource
import sys
from pathlib import Path

from rsi_sandbox.worker.common.settings import FIXED_FOLDERS, PRIVATE_ROOT, WorkerSettings
from rsi_sandbox.worker.isolation import landlock, linux, seccomp

_MB = 1 << 20
_SYSTEM_READABLE = (
    *("/usr", "/lib", "/lib32", "/lib64", "/bin", "/opt/python", "/nix/store"),
    *("/etc/ld.so.cache", "/etc/localtime", "/etc/alternatives"),
    *("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"),
    *("/dev/urandom", "/dev/random", "/dev/zero"),
)


class Confinement:
    """Prepares the limits once in a fork server, so that each guest only has to call `enter`."""

    def __init__(self, settings: WorkerSettings, scratch: Path) -> None:
        self._settings = settings
        self._rules = _landlock_rules(settings, scratch)
        self._filter = seccomp.compile_filter(
            block_signals=not landlock.SCOPES_SIGNALS, has_own_machine=settings.has_own_machine
        )
        self.descriptors = [] if self._rules is None else [self._rules]
        self.measure_baseline()
        # These limits do not hinder the fork server, and its guests inherit them.
        _limit(resource.RLIMIT_FSIZE, settings.scratch_mb * _MB)
        _limit(resource.RLIMIT_CORE, 0)
        linux.drop_privileges()

    def measure_baseline(self) -> None:
        """Record the memory in use, so that preloaded libraries do not count against a guest."""
        self._baseline = 0
        if linux.IS_LINUX:
            data_pages = int(Path("/proc/self/statm").read_text().split()[5])
            self._baseline = data_pages * resource.getpagesize()

    def enter(self) -> None:
        """Confine the calling process. This cannot be undone."""
        os.setpgid(0, 0)
        linux.die_with_parent()
        linux.raise_oom_score()
        _limit(resource.RLIMIT_DATA, self._baseline + self._settings.memory_mb * _MB)
        if self._settings.max_processes:
            _limit(resource.RLIMIT_NPROC, self._settings.max_processes)
        if self._rules is not None:
            landlock.enforce(self._rules)
        if self._filter is not None:
            seccomp.enforce(self._filter)


def _landlock_rules(settings: WorkerSettings, scratch: Path) -> int | None:
    readable = [*map(Path, _SYSTEM_READABLE), *python_folders(settings.site_packages)]
    readable += map(Path, settings.tools)
    writable = [scratch, Path(os.devnull)]
    if settings.shares_task:
        readable += [settings.task_folder, *map(Path, settings.mounted.values())]
        if settings.root == PRIVATE_ROOT:  # Then /dev/shm is not the host's.
            writable.append(Path("/dev/shm"))  # Evaluators that use multiprocessing need it.
    if settings.has_own_machine:
        readable += [path for path in Path("/").iterdir() if path != settings.root]
        writable += [*FIXED_FOLDERS, Path("/dev"), Path("/proc")]  # CUDA writes to the last two.
    listable = map(Path, settings.site_packages)
    return landlock.create_ruleset(
        readable, writable, listable, allows_tcp=settings.has_own_machine
    )


def python_folders(site_packages: list[str]) -> list[Path]:
    """List the interpreter's folders and packages, but not users' projects on `sys.path`."""
    folders = [Path(sys.base_prefix, name) for name in ("bin", "lib", "lib64")]
    folders.append(Path(sys.executable))
    for folder in map(Path, site_packages):
        # The engine is left out, because it holds the data and evaluators of the built-in tasks.
        if (folder / "rsi_engine").exists():
            folders += [each for each in folder.iterdir() if each.name != "rsi_engine"]
        else:
            folders.append(folder)
    return folders


def _limit(kind: int, value: int) -> None:
    with contextlib.suppress(ValueError, OSError):  # A lower limit is in force, or macOS refuses.
        resource.setrlimit(kind, (value, value))
