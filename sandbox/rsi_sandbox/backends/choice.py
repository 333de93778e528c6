"""Chooses the backend that the user's settings ask for. "auto" means Docker, or else local."""

import os
import pkgutil
import re
from collections.abc import Callable

from msgspec.structs import replace

from rsi_sandbox.backends.base import Backend, BackendSettings, BackendUnavailable
from rsi_sandbox.backends.local import LocalBackend
from rsi_sandbox.backends.registry import BACKENDS
from rsi_sandbox.protocol import Notify, SandboxError, Scoring
from rsi_sandbox.worker.common.env_ids import mentions_mujoco

_BOX2D = re.compile(r"(?i)box2d|LunarLander|BipedalWalker|CarRacing")


def choose_backend(
    settings: BackendSettings,
    scoring: Scoring,
    notify: Notify,
    owner: str = "",
    has_ended: Callable[[str], bool] = lambda _: False,
) -> Backend:
    """Create a backend for `owner`, and clean up after owners that have ended. This blocks."""
    name = "docker" if settings.sandbox == "auto" else settings.sandbox
    if name not in BACKENDS:
        raise SandboxError(f"There is no sandbox named {name!r}, only auto, {', '.join(BACKENDS)}")
    backend_class: type[Backend] = pkgutil.resolve_name(BACKENDS[name])
    requirements = scoring.files.get("requirements.txt", b"").decode("utf-8-sig", errors="replace")
    texts = _id_and_sources(scoring)
    settings = replace(
        settings,
        needs_box2d=any(map(_BOX2D.search, texts)),
        needs_mujoco=any(map(mentions_mujoco, texts)),
    )
    try:
        backend = backend_class.create(settings, requirements, owner, notify)
    except BackendUnavailable as error:
        if settings.sandbox != "auto" or settings.image or settings.base_image:
            raise SandboxError(f"{error}, or use --sandbox local") from error
        cause = f" ({error})" if os.environ.get("DOCKER_HOST") else ""
        notify(f"Docker is not available{cause}, so candidates run in the local sandbox.")
        return LocalBackend()
    backend.remove_orphans(has_ended)
    return backend


def _id_and_sources(scoring: Scoring) -> list[str]:
    sources = (text for name, text in scoring.files.items() if name.endswith(".py"))
    return [scoring.env_id, *(text.decode(errors="replace") for text in sources)]
