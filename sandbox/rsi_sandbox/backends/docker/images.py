"""Finds or builds the Docker image that a worker runs in, caching builds by a content hash."""

import hashlib
import io
import os
import sys
import tarfile
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from docker import DockerClient
from docker.errors import ImageNotFound

from rsi_sandbox.backends.base import host_site_packages
from rsi_sandbox.backends.docker import host_python
from rsi_sandbox.protocol import Notify, SandboxError

REPOSITORY = "rsi-tui-sandbox"
DEFAULT_BASE = "python:3.12-slim"


@dataclass(frozen=True)
class ImageSpec:
    """Says which image the user wants. By default it is packed from the host's Python."""

    name: str | None = None  # Use this image as it is.
    base: str | None = None  # Build from the Dockerfile, on this image.
    requirements: str = ""  # Install this `requirements.txt` when building from the Dockerfile.
    has_box2d: bool = False  # Install Box2D too.
    has_mujoco: bool = False  # Install MuJoCo too, and a library for it to draw by.


@dataclass(frozen=True)
class Image:
    """Names an image that exists, and says how to start Python in it."""

    tag: str
    python: str = "python3"
    flags: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    mounts: dict[str, str] = field(default_factory=dict)  # Host folder -> path in the container.


def find_or_build(client: DockerClient, spec: ImageSpec, notify: Notify) -> Image:
    if spec.name:
        if not exists(client, spec.name):
            raise SandboxError(f"Docker has no image {spec.name}. Build or pull it first.")
        return Image(spec.name)
    if spec.base is None and shares_host_files(client):
        return _from_host(client, notify)
    return _from_dockerfile(client, spec, notify)


def find_for_workspace(client: DockerClient, spec: ImageSpec, notify: Notify) -> Image:
    """Returns the user's image, or else an empty one, over which the host's tools are mounted."""
    if spec.name or spec.base:
        return find_or_build(client, spec, notify)
    if not shares_host_files(client):
        cause = "This Docker runs on another kernel, so it cannot use this machine's toolchain"
        raise SandboxError(f"{cause}. Give --image, or use --sandbox local")
    if not exists(client, f"{REPOSITORY}:empty"):
        client.api.import_image_from_data(bytes(2 * tarfile.BLOCKSIZE), REPOSITORY, "empty")
    return Image(f"{REPOSITORY}:empty", python=os.path.realpath(sys.executable), flags=("-S",))


def shares_host_files(client: DockerClient) -> bool:
    """Say whether the daemon runs on this kernel. A local socket may lead to Docker Desktop."""
    is_local = client.api.base_url == "http+docker://localhost" and sys.platform == "linux"
    return is_local and client.version().get("KernelVersion") == os.uname().release


def exists(client: DockerClient, tag: str | None) -> bool:
    try:
        return bool(tag and client.images.get(tag))
    except ImageNotFound:
        return False


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]


def _from_host(client: DockerClient, notify: Notify) -> Image:
    tag = f"host-{_digest(host_python.identity())}"
    if not exists(client, f"{REPOSITORY}:{tag}"):
        notify("Building the sandbox image from this machine's Python. This happens once.")
        with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
            host_python.pack(Path(archive.name), notify)
            notify(f"Importing {Path(archive.name).stat().st_size >> 20} MB into Docker.")
            answer = client.api.import_image_from_file(archive.name, REPOSITORY, tag)
        if not exists(client, f"{REPOSITORY}:{tag}"):
            raise SandboxError(f"Docker did not import the sandbox's image: {answer}")
    host_python.compile_packages()
    return Image(
        f"{REPOSITORY}:{tag}",
        python=host_python.EXECUTABLE,
        flags=("-S",),
        environment={"LD_LIBRARY_PATH": host_python.LIBRARIES, "PATH": "/opt/python/bin"},
        # Packages go under /opt, since a path under a private home could not be entered.
        mounts={folder: f"/opt/site{n}" for n, folder in enumerate(host_site_packages())},
    )


def _from_dockerfile(client: DockerClient, spec: ImageSpec, notify: Notify) -> Image:
    dockerfile = Path(__file__).with_name("Dockerfile").read_text("utf-8")
    base = spec.base or DEFAULT_BASE
    arguments = {"BASE": base}
    if spec.has_box2d:
        arguments["BOX2D"] = "yes"
    if spec.has_mujoco:
        arguments["MUJOCO"] = "yes"
    tag = f"{REPOSITORY}:built-{_digest(dockerfile, base, spec.requirements, *arguments)}"
    if exists(client, tag):
        return Image(tag)
    notify(f"Building the sandbox image on {base}. This happens once, and takes minutes.")
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for name, text in {"Dockerfile": dockerfile, "task.txt": spec.requirements}.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    # The host's network lets the build reach a package mirror on this machine's loopback.
    _build(client, context, tag, notify, buildargs=arguments, network_mode="host")
    return Image(tag)


def build_for_task(client: DockerClient, context: IO[bytes], notify: Notify) -> str:
    """Builds a task's own Dockerfile from a tar file, unless that was done before."""
    context.seek(0)
    digest = hashlib.sha256()
    while chunk := context.read(1 << 20):
        digest.update(chunk)
    tag = f"{REPOSITORY}:task-{digest.hexdigest()[:12]}"
    if not exists(client, tag):
        notify("Building the task's own image. This happens once, and may take minutes.")
        _build(client, context, tag, notify)
    return tag


def _build(
    client: DockerClient, context: IO[bytes], tag: str, notify: Notify, **options: Any
) -> None:
    context.seek(0)
    last_line = ""
    options |= {"custom_context": True, "forcerm": True, "rm": True, "decode": True}
    for update in client.api.build(fileobj=context, tag=tag, **options):
        if "error" in update:
            raise SandboxError(f"the image did not build ({last_line}): {update['error']}")
        line = update.get("stream", "").strip()
        if line:
            last_line = line.rpartition("\n")[2]
            if line.startswith(("Step ", "Successfully installed")):
                notify(line[:200])
