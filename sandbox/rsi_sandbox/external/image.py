"""Finds or builds the Docker image that a SkyDiscover or Harbor task brings."""

import tarfile
import tempfile
from typing import NamedTuple

from rsi_sandbox.backends.base import Backend
from rsi_sandbox.external import containers
from rsi_sandbox.protocol import Resources, SandboxError, Scoring


class FoundImage(NamedTuple):
    """Names an image, and says whether it was built from the task's own files."""

    name: str
    is_own: bool


def find_image(backend: Backend, scoring: Scoring, resources: Resources) -> FoundImage:
    """Returns the task's image, or raises `SandboxError` if it cannot be had. This blocks."""
    assert scoring.image
    named = scoring.image.name
    ready = backend.ready_image(named)
    if ready:
        return FoundImage(ready, is_own=False)
    folder = scoring.image.context
    if f"{folder}Dockerfile" not in scoring.files:
        if named:
            raise SandboxError(f"Docker has no image {named}. Pull it first")
        raise SandboxError(f"there is no {folder}Dockerfile")
    with tempfile.TemporaryFile() as context:
        with tarfile.open(fileobj=context, mode="w") as tar:
            files = containers.moved(scoring.files, folder, "")
            containers.add_files(tar, dict(sorted(files.items())))
            for name, path in containers.moved(resources.mounted, folder, "").items():
                tar.add(path, name)
        return FoundImage(backend.build_image(context), is_own=True)
