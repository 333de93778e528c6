"""Builds the mounts, devices and limits of each kind of container, as Docker's SDK takes them."""

import os
import shutil
from collections.abc import Iterable
from typing import Any

from docker.types import DeviceRequest, LogConfig, Mount

from rsi_sandbox.backends import base, toolchain
from rsi_sandbox.protocol import Resources

_WORKER_MB = 512
_TASK_MB = 256
_PROCESSES_PER_SLOT = 128
_PROCESSES_FOR_COMMANDS = 8192
_MEMORY_SHARE_OF_WORKSPACE = 0.9  # The worker enforces the real limit. This protects the host.
_ISOLATION: dict[str, Any] = {
    "network_mode": "none",
    "read_only": True,
    "cap_drop": ["ALL"],
    "auto_remove": True,
    "log_config": LogConfig(type="none"),
}


def has_feature(daemon: dict[str, Any], name: str) -> bool:
    options = daemon.get("SecurityOptions") or ()
    return any(option.partition(",")[0] == f"name={name}" for option in options)


def isolation(daemon: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """Adds what every container gets. SELinux would hide mounts, or else relabel your files."""
    unlabelled = (
        ["label=disable"] if config.get("mounts") and has_feature(daemon, "selinux") else []
    )
    return _ISOLATION | {"security_opt": ["no-new-privileges", *unlabelled]} | config


def for_worker(resources: Resources, mounts: Iterable[base.Mount]) -> dict[str, Any]:
    per_slot = resources.memory_mb + resources.scratch_mb + _WORKER_MB
    writable = [*base.scratch_folders(resources), "/tmp", "/dev/shm"]
    sizes = dict.fromkeys(writable, resources.scratch_mb) | {base.WORKER_ROOT: _TASK_MB}
    processes = (resources.slots + 1) * _PROCESSES_PER_SLOT
    return _memory(resources.slots * per_slot + _TASK_MB) | {
        "ipc_mode": "none",
        "init": not resources.is_external,  # Docker puts its init in /sbin, where tools may be.
        "pids_limit": _PROCESSES_FOR_COMMANDS if resources.is_external else processes,
        "tmpfs": {folder: f"rw,exec,mode=1777,size={mb}m" for folder, mb in sizes.items()},
        "mounts": _binds(mounts),
    }


def for_workspace(workspace: base.WorkspaceMounts, daemon: dict[str, Any]) -> dict[str, Any]:
    megabytes = int(_MEMORY_SHARE_OF_WORKSPACE * daemon["MemTotal"]) >> 20
    return _for_commands(megabytes, workspace.mounts)


def for_job(job: base.Job) -> dict[str, Any]:
    """A task's own scripts expect to be root in a writable system, so they keep a few rights."""
    rights = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"]
    return _for_commands(job.memory_mb, job.mounts) | {"read_only": False, "cap_add": rights}


def for_gpus(daemon: dict[str, Any], *, has_drivers: bool) -> dict[str, Any]:
    """Passes the devices if the host's drivers are mounted, or else asks NVIDIA's runtime."""
    devices = toolchain.gpu_devices()
    config: dict[str, Any] = {"group_add": [str(group) for group in os.getgroups() if group]}
    if has_drivers:
        config["devices"] = [f"{device}:{device}:rw" for device in devices]
    elif devices and can_request_gpus(daemon):
        config["device_requests"] = [DeviceRequest(count=-1, capabilities=[["gpu"]])]
    return config


def can_request_gpus(daemon: dict[str, Any]) -> bool:
    """Says whether `docker run --gpus` would work. NVIDIA's toolkit is enough for that."""
    has_toolkit = any(map(shutil.which, ("nvidia-container-runtime-hook", "nvidia-cdi-hook")))
    return has_toolkit or "nvidia" in daemon.get("Runtimes", {})


def _for_commands(megabytes: int, mounts: Iterable[base.Mount]) -> dict[str, Any]:
    limits = {"shm_size": f"{megabytes // 2}m", "pids_limit": _PROCESSES_FOR_COMMANDS}
    return _memory(megabytes) | limits | {"mounts": _binds(mounts)}


def _memory(megabytes: int) -> dict[str, Any]:
    return dict.fromkeys(("mem_limit", "memswap_limit"), f"{megabytes}m")


def _binds(mounts: Iterable[base.Mount]) -> list[Mount]:
    return [
        Mount(str(target), str(source), type="bind", read_only=not is_writable)
        for source, target, is_writable in mounts
    ]
