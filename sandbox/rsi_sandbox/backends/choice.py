"""Chooses the backend that the user's settings ask for. "auto" means Docker, or else local."""

import pkgutil
from collections.abc import Callable

from rsi_sandbox.backends.base import Backend, BackendSettings, BackendUnavailable
from rsi_sandbox.backends.local import LocalBackend
from rsi_sandbox.backends.registry import BACKENDS
from rsi_sandbox.protocol import Notify, SandboxError, Scoring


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
    try:
        backend = backend_class.create(settings, requirements, owner, notify)
    except BackendUnavailable as error:
        if settings.sandbox != "auto" or settings.image or settings.base_image:
            raise SandboxError(f"{error}, or use --sandbox local") from error
        notify("Docker is not available, so candidates run in the local sandbox.")
        return LocalBackend()
    backend.remove_orphans(has_ended)
    return backend
