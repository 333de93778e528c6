"""Reads the code that a worker is sent when it starts, so that an upgrade needs no new image."""

import hashlib
from pathlib import Path

import msgspec


def shim_files() -> dict[str, bytes]:
    """Returns the stand-ins for the packages that other tools' evaluators import."""
    folder = Path(__file__).with_name("shims")
    paths = folder.glob("*/**/*.py")
    return {f".shims/{path.relative_to(folder)}": path.read_bytes() for path in paths}


def call_sources() -> dict[str, str]:
    """Returns the files of `rsi_sandbox.calls`, which a worker copies into its workspace."""
    return _files_of("calls")


def script_sources() -> dict[str, str]:
    """Returns the files of `rsi_sandbox.scripts`, which a worker copies there too."""
    return _files_of("scripts")


def _files_of(package: str) -> dict[str, str]:
    folder = Path(__file__).with_name(package)
    paths = folder.rglob("*.py")
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in paths}


def sources_digest() -> str:
    """Hashes the worker's source, so that two machines can check that they would score alike."""
    sources = [worker_sources(), shim_files(), call_sources(), script_sources()]
    return hashlib.sha256(msgspec.json.encode(sources, order="sorted")).hexdigest()


def worker_sources() -> dict[str, str]:
    """Returns the source of each module that a worker may import, by module name."""
    package = Path(__file__).parent
    patterns = ("__init__.py", "policy.py", "worker/**/*.py", "environments/*.py")
    paths = [path for pattern in patterns for path in package.glob(pattern)]
    modules = {path: path.relative_to(package.parent).with_suffix("") for path in paths}
    return {".".join(module.parts): path.read_text("utf-8") for path, module in modules.items()}
