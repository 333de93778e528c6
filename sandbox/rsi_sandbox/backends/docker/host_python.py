"""Packs this machine's interpreter as a root file system, so that no registry is needed."""

import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

from rsi_sandbox.protocol import Notify, SandboxError

EXECUTABLE = "/opt/python/bin/python3"
LIBRARIES = "/opt/python/syslib"
_LAYOUT_VERSION = "1"
_EXCLUDED = re.compile(
    r"(site|dist)-packages|test|idlelib|tkinter|turtledemo|ensurepip|config-3.*|_tkinter.*"
    r"|sitecustomize.*|.*\.opt-\d\.pyc"
)
# Wheels may count on these without shipping them (the manylinux policy).
_EXPECTED_BY_WHEELS = re.compile(
    r"lib(stdc\+\+|gcc_s|gomp|atomic|z|m|mvec|dl|rt|pthread|util|resolv|expat)\.so\.\d+"
)
_PYTHON = Path(sys.executable).resolve()


def identity() -> str:
    """Return a string that changes whenever the packed image would."""
    libc = os.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in os.confstr_names else ""
    return f"{_LAYOUT_VERSION} {_PYTHON} {sys.version} {_PYTHON.stat().st_mtime_ns} {libc}"


def pack(destination: Path, notify: Notify) -> None:
    stdlib = Path(sysconfig.get_path("stdlib"))
    extensions = [p for p in stdlib.glob("lib-dynload/*.so") if not _EXCLUDED.fullmatch(p.name)]
    inside = f"/opt/python/{sys.platlibdir}/{stdlib.name}"
    with tarfile.open(destination, "w", dereference=True) as archive:
        archive.add(_PYTHON, EXECUTABLE, filter=_normalise_member)
        notify("Packing the standard library.")
        archive.add(stdlib, inside, filter=_normalise_member)
        notify("Packing system libraries.")
        for name, path in _libraries([_PYTHON, *extensions]).items():
            archive.add(path, name, filter=_normalise_member)


def _normalise_member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Drop an excluded file from the archive, and make any other readable by every user."""
    if _EXCLUDED.fullmatch(member.name.rpartition("/")[2]):
        return None
    # Cached bytecode records whole seconds, so a rounded-up time would make it stale.
    return member.replace(mode=0o755, uid=0, gid=0, mtime=int(member.mtime), deep=False)


def _libraries(binaries: list[Path]) -> dict[str, str]:
    """Map each shared library's path in the image to its file on the host."""
    found = _run_ldd(binaries)
    folders = sorted({Path(path).parent for path in found.values()})
    files = [path for folder in folders for path in folder.iterdir()]
    extras = {f.name: f for f in files if _EXPECTED_BY_WHEELS.fullmatch(f.name) and f.exists()}
    expected = {f"{LIBRARIES}/{name}": str(path) for name, path in extras.items()}
    return _run_ldd(list(extras.values())) | expected | found


def _run_ldd(binaries: list[Path]) -> dict[str, str]:
    try:
        listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    except FileNotFoundError as error:
        raise SandboxError("ldd is missing. Install it, or pass --base-image.") from error
    libraries = {}
    for name, path in re.findall(r"^\t(?:(\S+) => )?(/.+) \(0x", listing, re.MULTILINE):
        name = name or path
        # The loader is named by its full path, and must stay there.
        libraries[name if name.startswith("/") else f"{LIBRARIES}/{Path(name).name}"] = path
    return libraries


def compile_packages() -> None:
    """Cache NumPy's and Gymnasium's bytecode, which a read-only worker cannot do itself."""
    spec = importlib.util.find_spec("gymnasium")
    if spec and spec.cached and not Path(spec.cached).exists():
        warm = "import numpy.random, gymnasium.envs.classic_control"
        subprocess.run([sys.executable, "-I", "-c", warm], capture_output=True)
