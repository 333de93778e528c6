"""Which walls a machine puts around its worker."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from rsi_sandbox.backends import Backend
from rsi_sandbox.backends.local import LocalBackend
from rsi_sandbox.protocol import Notify, SandboxError, Scoring


class Walls(Struct, frozen=True):
    sandbox: Literal["auto", "docker", "local"] = "auto"
    image: str | None = None
    base_image: str | None = None


def choose_backend(
    walls: Walls,
    scoring: Scoring,
    notify: Notify,
    owner: str = "",
    has_ended: Callable[[str], bool] = lambda _: False,
) -> Backend:
    """It blocks. Containers are labelled with `owner`; those of owners that have ended go."""
    if walls.sandbox == "local":
        return LocalBackend()
    from rsi_sandbox.backends.docker import DockerBackend, NoDocker, images

    requirements = scoring.files.get("requirements.txt", b"").decode("utf-8-sig", errors="replace")
    try:
        backend = DockerBackend(
            owner, notify, images.Recipe(walls.image, walls.base_image, requirements)
        )
    except NoDocker as error:
        if walls.sandbox == "docker" or walls.image or walls.base_image:
            raise SandboxError(f"{error}, or use --sandbox local") from error
        notify("Docker is not available, so candidates run in the local sandbox.")
        return LocalBackend()
    backend.sweep(has_ended)
    return backend
