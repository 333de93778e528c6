"""Starts a worker in a container with no network, no privileges and limited resources."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, Self

import docker
from docker.errors import APIError, DockerException
from docker.types import LogConfig, Mount

from rsi_sandbox.backends import base
from rsi_sandbox.backends.base import BackendSettings, BackendUnavailable
from rsi_sandbox.backends.docker import images
from rsi_sandbox.backends.docker.connection import ContainerConnection
from rsi_sandbox.protocol import Notify, Resources, SandboxError

RUN_LABEL = "rsi-tui.run"
_NOBODY = "65534:65534"
_WORKER_MB = 512
_TASK_MB = 256
_PROCESSES_PER_SLOT = 128


@contextlib.contextmanager
def _as_sandbox_error(action: str) -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:  # Errors of `requests` are OSErrors.
        cause = error.explanation if isinstance(error, APIError) else error
        raise SandboxError(f"Docker could not {action}: {cause}") from error


class DockerBackend(base.Backend):
    """Runs each worker in a container. All but `connect` block, so call them from a thread."""

    name = "docker"

    def __init__(self, owner: str, notify: Notify, spec: images.ImageSpec | None = None) -> None:
        """Connect to the daemon. Containers are labelled with `owner`, a run's folder or empty."""
        self._owner, self._notify = owner, notify
        self._spec = spec or images.ImageSpec()
        try:
            self._client = docker.from_env()
        except (DockerException, OSError) as error:
            if "Permission" in str(error):
                message = "You may not use Docker's socket; join the docker group"
                raise BackendUnavailable(message) from error
            raise BackendUnavailable("No Docker daemon answers; start Docker") from error

    @classmethod
    def create(cls, config: BackendSettings, requirements: str, owner: str, notify: Notify) -> Self:
        return cls(owner, notify, images.ImageSpec(config.image, config.base_image, requirements))

    @functools.cached_property
    def _image(self) -> images.Image:
        with _as_sandbox_error("prepare the sandbox's image"):
            return images.find_or_build(self._client, self._spec, self._notify)

    def remove_orphans(self, has_ended: Callable[[str], bool]) -> None:
        """Remove containers left by engines that died between creating and starting them."""
        with _as_sandbox_error("list containers"):
            for found in self._client.api.containers(all=True, filters={"label": RUN_LABEL}):
                if (owner := found["Labels"][RUN_LABEL]) and has_ended(owner):
                    self._remove(found["Id"])

    async def connect(self, resources: Resources) -> ContainerConnection:
        starting = asyncio.ensure_future(asyncio.to_thread(self._start, resources))
        try:
            return await (await asyncio.shield(starting)).open()
        except asyncio.CancelledError:
            # The thread cannot be stopped, so wait for its container and remove it.
            with contextlib.suppress(SandboxError):
                await (await starting).close()
            raise

    def _start(self, resources: Resources) -> ContainerConnection:
        image, api = self._image, self._client.api
        with _as_sandbox_error("start the sandbox"):
            container: str = api.create_container(
                image.tag,
                entrypoint=[image.python, *image.flags, "-P", "-c", base.boot_script()],
                command=[],
                # Without `detach`, stdin closes with our socket, and the worker ends with it.
                stdin_open=True,
                environment=base.WORKER_ENVIRONMENT | image.environment,
                user=f"{os.getuid()}:{os.getgid()}" if os.getuid() and image.mounts else _NOBODY,
                working_dir="/",
                labels={RUN_LABEL: self._owner},
                use_config_proxy=False,
                host_config=api.create_host_config(**_host_config(resources, image)),
            )["Id"]
            try:
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                stream = api.attach_socket(container, streams)
                # A rootless engine may drop limits that it cannot enforce.
                granted = api.inspect_container(container)["HostConfig"]
                api.start(container)
            except BaseException:
                self._remove(container)
                raise
        settings = {"root": base.WORKER_ROOT, "site_packages": list(image.mounts.values())}
        protections = {"files", "network", "disk"}
        if granted.get("PidsLimit"):
            protections.add("processes")
        return ContainerConnection(stream, lambda: self._remove(container), settings, protections)

    def _remove(self, container: str) -> None:
        # It may be gone or going; if the daemon is down, a later run removes it.
        with contextlib.suppress(DockerException, OSError):
            try:
                self._client.api.remove_container(container, force=True)
            except APIError:
                self._client.api.wait(container, timeout=10, condition="removed")


def _host_config(resources: Resources, image: images.Image) -> dict[str, Any]:
    per_slot = resources.memory_mb + resources.scratch_mb + _WORKER_MB
    memory = f"{resources.slots * per_slot + _TASK_MB}m"
    writable = [*base.scratch_folders(resources), "/tmp", "/dev/shm"]
    sizes = dict.fromkeys(writable, resources.scratch_mb) | {base.WORKER_ROOT: _TASK_MB}
    mounts = [Mount(dst, src, type="bind", read_only=True) for src, dst in image.mounts.items()]
    return {
        "network_mode": "none",
        "ipc_mode": "none",
        "read_only": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "init": True,
        "auto_remove": True,
        "mem_limit": memory,
        "memswap_limit": memory,
        "pids_limit": (resources.slots + 1) * _PROCESSES_PER_SLOT,
        "tmpfs": {folder: f"rw,exec,mode=1777,size={mb}m" for folder, mb in sizes.items()},
        "log_config": LogConfig(type="none"),
        "mounts": mounts,
    }
