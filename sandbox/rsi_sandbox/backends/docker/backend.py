"""Starts a worker in a container with no network, no privileges and limited resources.

Under rootless Docker it runs as the container's root, which is the user, so that it can read a
private virtual environment. Under SELinux, labelling is turned off for a container that has mounts.
"""

import asyncio
import contextlib
import functools
import importlib.util
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Self

import docker
from docker.errors import APIError, DockerException

from rsi_sandbox.backends import base, toolchain
from rsi_sandbox.backends.base import BackendSettings, BackendUnavailable
from rsi_sandbox.backends.docker import images, limits
from rsi_sandbox.backends.docker.connection import ContainerConnection
from rsi_sandbox.protocol import Notify, Resources, SandboxError

RUN_LABEL = "rsi-tui.run"
_NOBODY = "65534:65534"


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
        self._owner = owner
        self._notify = notify
        self._spec = spec or images.ImageSpec()
        self.uses_host_tools = not (self._spec.name or self._spec.base)
        try:
            self._client = docker.from_env()
        except Exception as error:  # Over SSH, the errors are those of an optional package.
            if "Permission" in str(error):
                message = "You may not use Docker's socket; join the docker group"
                raise BackendUnavailable(message) from error
            host = os.environ.get("DOCKER_HOST", "")
            if host.startswith("ssh://"):
                raise BackendUnavailable(_ssh_problem(host, error)) from error
            where = f" at {host} (DOCKER_HOST)" if host else ""
            raise BackendUnavailable(f"No Docker daemon answers{where}; start Docker") from error

    @classmethod
    def create(cls, config: BackendSettings, requirements: str, owner: str, notify: Notify) -> Self:
        spec = images.ImageSpec(
            config.image, config.base_image, requirements, config.needs_box2d, config.needs_mujoco
        )
        return cls(owner, notify, spec)

    @functools.cached_property
    def _image(self) -> images.Image:
        with _as_sandbox_error("prepare the sandbox's image"):
            return images.find_or_build(self._client, self._spec, self._notify)

    def remove_orphans(self, has_ended: Callable[[str], bool]) -> None:
        """Remove containers left by engines that died between creating and starting them."""
        with _as_sandbox_error("list containers"):
            for found in self._client.api.containers(all=True, filters={"label": RUN_LABEL}):
                owner = found["Labels"][RUN_LABEL]
                if owner and has_ended(owner):
                    self._remove(found["Id"])

    async def connect(self, resources: Resources) -> ContainerConnection:
        return await self._connect(lambda: self._start_worker(resources))

    async def connect_workspace(self, workspace: base.WorkspaceMounts) -> ContainerConnection:
        return await self._connect(lambda: self._start_workspace(workspace))

    def ready_image(self, named_by_task: str | None) -> str | None:
        if self._spec.name:
            return self._spec.name
        with _as_sandbox_error("look for an image"):
            return named_by_task if images.exists(self._client, named_by_task) else None

    def build_image(self, context: IO[bytes]) -> str:
        with _as_sandbox_error("build it"):
            return images.build_for_task(self._client, context, self._notify)

    async def connect_job(self, job: base.Job) -> ContainerConnection:
        def start() -> ContainerConnection:
            config = limits.for_job(job) | self._gpus(has_drivers=False)
            return self._start(job.image, config, job.archive, entrypoint=job.command)

        return await self._connect(start)

    @functools.cached_property
    def _daemon(self) -> dict[str, Any]:
        with _as_sandbox_error("describe itself"):
            return dict(self._client.info())

    async def _connect(self, start: Callable[[], ContainerConnection]) -> ContainerConnection:
        starting = asyncio.ensure_future(asyncio.to_thread(start))
        try:
            return await (await asyncio.shield(starting)).open()
        except asyncio.CancelledError:
            # The thread cannot be stopped, so wait for its container and remove it.
            with contextlib.suppress(SandboxError):
                await (await starting).close()
            raise

    def _start_worker(self, resources: Resources) -> ContainerConnection:
        data = base.data_mounts(resources)
        environment = base.worker_environment()
        with _as_sandbox_error("prepare the sandbox's image"):
            wants_host = resources.is_external or self._spec.has_mujoco
            on_host = wants_host and self.uses_host_tools and images.shares_host_files(self._client)
            has_tools = on_host and resources.is_external
            if has_tools:
                image = images.find_for_workspace(self._client, self._spec, self._notify)
                settings = toolchain.settings_for_scorers(base.host_site_packages())
                folders = {path: path for path in settings["tools"]}
                environment |= _host_libraries()
            elif on_host:  # MuJoCo draws by the system's libraries, which the packed Python lacks.
                image = images.find_for_workspace(self._client, self._spec, self._notify)
                settings = {"site_packages": base.host_site_packages()}
                folders = {path: path for path in _outermost(base.host_python_paths())}
                environment |= _host_libraries()
            else:
                image = self._image
                settings = {"site_packages": [*image.mounts.values()]}
                folders = image.mounts
        mounts = [base.Mount(Path(source), Path(target)) for source, target in folders.items()]
        config = limits.for_worker(resources, [*mounts, *data.values()])
        if resources.is_external:
            config |= self._gpus(has_drivers=has_tools)
        reads_own_files = on_host or data or (os.getuid() and image.mounts)
        user = self._owner_of_files() if reads_own_files else _NOBODY
        connection = self._start_python(image, user, environment | image.environment, config)
        mounted = {name: str(each.target) for name, each in data.items()}
        connection.settings |= settings | {"root": base.WORKER_ROOT, "mounted": mounted}
        connection.protections |= (
            {"disk", "children", "signals"} if resources.is_external else {"disk"}
        )
        return connection

    def _start_workspace(self, workspace: base.WorkspaceMounts) -> ContainerConnection:
        with _as_sandbox_error("prepare the sandbox's image"):
            image = images.find_for_workspace(self._client, self._spec, self._notify)
        config = limits.for_workspace(workspace, self._daemon)
        config |= self._gpus(has_drivers=self.uses_host_tools)
        environment = _host_libraries() if self.uses_host_tools else {}
        connection = self._start_python(image, self._owner_of_files(), environment, config)
        connection.protections.add("signals")
        return connection

    def _gpus(self, *, has_drivers: bool) -> dict[str, Any]:
        is_out_of_reach = not (has_drivers or limits.can_request_gpus(self._daemon))
        if is_out_of_reach and toolchain.has_nvidia_gpu():
            self._notify("An image gets this machine's GPU only with the NVIDIA Container Toolkit.")
        return limits.for_gpus(self._daemon, has_drivers=has_drivers)

    def _owner_of_files(self) -> str:
        """Names the user as a container knows them. To a rootless engine, they are root."""
        return (
            "0:0"
            if limits.has_feature(self._daemon, "rootless")
            else f"{os.getuid()}:{os.getgid()}"
        )

    def _start_python(
        self, image: images.Image, user: str, environment: dict[str, str], config: dict[str, Any]
    ) -> ContainerConnection:
        command = [image.python, *image.flags, "-P", "-c", base.boot_script()]
        process = {"environment": environment, "user": user, "working_dir": "/"}
        return self._start(image.tag, config, b"", entrypoint=command, **process)

    def _start(
        self, image: str, config: dict[str, Any], archive: bytes, **process: Any
    ) -> ContainerConnection:
        api = self._client.api
        with _as_sandbox_error("start the sandbox"):
            container: str = api.create_container(
                image,
                command=[],
                # Without `detach`, stdin closes with our socket, and the worker ends with it.
                stdin_open=True,
                hostname="sandbox",
                labels={RUN_LABEL: self._owner},
                use_config_proxy=False,
                host_config=api.create_host_config(**limits.isolation(self._daemon, config)),
                **process,
            )["Id"]
            try:
                if archive:
                    api.put_archive(container, "/", archive)
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                stream = api.attach_socket(container, streams)
                # A rootless engine may drop limits that it cannot enforce.
                granted = api.inspect_container(container)["HostConfig"]
                api.start(container)
            except BaseException:
                self._remove(container)
                raise
        protections = {"files", "network"}
        if granted.get("PidsLimit"):
            protections.add("processes")
        return ContainerConnection(stream, lambda: self._remove(container), {}, protections)

    def _remove(self, container: str) -> None:
        # It may be gone or going; if the daemon is down, a later run removes it.
        with contextlib.suppress(DockerException, OSError):
            try:
                self._client.api.remove_container(container, force=True)
            except APIError:
                self._client.api.wait(container, timeout=10, condition="removed")


def _ssh_problem(host: str, error: Exception) -> str:
    if importlib.util.find_spec("paramiko") is None:
        return f"DOCKER_HOST is {host}, which needs: pip install 'docker[ssh]'"
    return f"Docker at {host} cannot be reached ({error}); check that `ssh` can log in there"


def _host_libraries() -> dict[str, str]:
    """Returns the variable that a cluster's Python often needs to start, if it is set."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}


def _outermost(paths: list[str]) -> list[str]:
    """Keeps the paths that exist, and that lie inside no other one."""
    existing = {Path(path) for path in paths if Path(path).exists()}
    return sorted(str(path) for path in existing if existing.isdisjoint(path.parents))
