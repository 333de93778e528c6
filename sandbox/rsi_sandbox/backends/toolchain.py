"""Finds the user's toolchain: the programs on `PATH`, and the folders that they need to run."""

import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

_VARIABLES = re.compile(
    r"PATH|HOME|USER|LANG|LC_[A-Z]+|TZ|(LD_)?LIBRARY_PATH|CPATH|PKG_CONFIG_PATH|CC|CXX"
    r"|(C|CXX|CPP|LD|RUST|GO|MAKE)FLAGS|PYTHONPATH|VIRTUAL_ENV|CONDA_PREFIX"
    r"|(PY|RB|NOD)ENV_(ROOT|VERSION)"
    r"|(CARGO|RUSTUP|JAVA|CUDA)_HOME|RUSTUP_TOOLCHAIN|GO(ROOT|PATH|MODCACHE)|NODE_PATH"
    r"|HF_HOME|HF_HUB_CACHE|TORCH_HOME|NLTK_DATA"
    r"|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|(OMP|MKL|OPENBLAS|RAYON)_NUM_THREADS"
)
OFFLINE = {"CARGO_NET_OFFLINE": "true", "GOPROXY": "off", "UV_OFFLINE": "1", "UV_NO_SYNC": "1"}
OFFLINE |= {"HF_HUB_OFFLINE": "1"}
"""These keep tools from waiting for a network that is not there."""
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_SETTINGS = "alternatives ld.so.* localtime passwd group nsswitch.conf os-release protocols"
_SETTINGS += " services mime.types ssl/certs ssl/openssl.cnf fonts java-* python3* perl R"
_PREFIX_PARTS = "bin lib lib64 libexec include share conf release pkg nvvm targets"
_LIBRARY_VARIABLES = ["LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PKG_CONFIG_PATH"]
_LIBRARY_VARIABLES += ["PYTHONPATH", "NODE_PATH", "GOROOT", "GOMODCACHE", "JAVA_HOME", "CUDA_HOME"]
_MAX_LINK_HOPS = 10


def toolchain_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Keeps the variables that say where tools are and how they build. None of them is a key."""
    return {name: value for name, value in environment.items() if _VARIABLES.fullmatch(name)}


def is_environment(folder: Path) -> bool:
    """Says whether a folder holds installed packages, which only work at their own path."""
    marks = (folder / "pyvenv.cfg", folder / "conda-meta")
    return folder.name in ("node_modules", ".pixi") or any(map(os.path.exists, marks))


def toolchain_paths(variables: Mapping[str, str], environments: Iterable[Path]) -> set[Path]:
    """Lists what commands may read. `environments` are those inside the repository."""
    home = home_folder(variables)
    paths = {*map(Path, _SYSTEM), *_matching(Path("/etc"), _SETTINGS)}
    folders = [*_listed(variables, "PATH"), *(each / "bin" for each in environments)]
    folders.append(Path(os.path.realpath(sys.executable)).parent)  # The worker runs on this.
    seen = set(folders)
    for folder in folders:  # It grows, as links lead to other installations.
        paths.update(_installation(folder, home))
        for file in _linked_files(folder):
            paths.add(file)
            if file.parent.name in ("bin", "sbin") and file.parent not in seen:
                seen.add(file.parent)
                folders.append(file.parent)
    paths.update(path for name in _LIBRARY_VARIABLES for path in _listed(variables, name))
    paths.update(_package_caches(variables, home))
    paths |= {path.resolve() for path in paths}
    return {path for path in paths if os.path.exists(path) and not home.is_relative_to(path)}  # noqa: PTH110


def with_new_home(variables: Mapping[str, str]) -> dict[str, str]:
    """Drops the home folder, and tells the tools that keep things there where those still are."""
    old = home_folder(variables)
    tools = {"CARGO_HOME": old / ".cargo", "RUSTUP_HOME": old / ".rustup"}
    kept = {name: value for name, value in variables.items() if name != "HOME"}
    return {name: str(path) for name, path in tools.items()} | kept


def settings_for_scorers(site_packages: list[str]) -> dict[str, Any]:
    """Returns the worker's settings by which another tool's scorer finds this machine's tools."""
    variables = toolchain_variables(os.environ)
    variables.pop("PYTHONPATH", None)  # That variable names the user's own projects.
    paths = toolchain_paths(variables, [Path(sys.prefix)]) | set(map(Path, site_packages))
    return {
        "tools": sorted(str(path) for path in paths if paths.isdisjoint(path.parents)),
        "variables": OFFLINE | with_new_home(variables),
        "python": sys.executable,
        "site_packages": site_packages,
    }


def home_folder(variables: Mapping[str, str]) -> Path:
    home = Path(variables.get("HOME", ""))
    return home if home.is_absolute() and home != Path("/") else Path("/home/user")


def has_nvidia_gpu() -> bool:
    return Path("/dev/nvidiactl").exists()


def gpu_devices() -> list[Path]:
    if has_nvidia_gpu() and not Path("/dev/nvidia-uvm").exists():
        # After a boot, CUDA's first use makes this device, which it cannot do from a sandbox.
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            subprocess.run(["nvidia-modprobe", "-u", "-c=0"], capture_output=True, timeout=20)
    found = _matching(Path("/dev"), "nvidia* nvidia-caps/* dri/render* kfd dxg")
    return sorted(path for path in found if path.is_char_device())


def _listed(variables: Mapping[str, str], name: str) -> list[Path]:
    parts = variables.get(name, "").split(os.pathsep)
    return [Path(os.path.normpath(part)) for part in parts if part.startswith("/")]


def _matching(folder: Path, patterns: str) -> list[Path]:
    with contextlib.suppress(OSError):
        return [path for pattern in patterns.split() for path in folder.glob(pattern)]
    return []


def _installation(programs: Path, home: Path) -> list[Path]:
    """Lists the folders that belong with a folder of programs, and as little else as possible."""
    prefix = programs.parent
    if programs.name not in ("bin", "sbin", "shims") or home.is_relative_to(prefix):
        return [programs]
    if prefix == home / ".local":  # Its `share` holds every application's private data.
        return [programs, prefix / "lib"]
    # The shims of a version manager, such as pyenv, lead to the versions beside them.
    if programs.name == "shims" or is_environment(prefix) or prefix.parent == Path("/opt"):
        return [prefix]
    return [programs, *_matching(prefix, _PREFIX_PARTS)]


def _linked_files(programs: Path) -> Iterator[Path]:
    """Yields each place that the links in a folder lead to, including those on the way."""
    with contextlib.suppress(OSError):
        for path in programs.iterdir():
            for _ in range(_MAX_LINK_HOPS):
                if not path.is_symlink():
                    break
                path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
                if path.parent != programs and path.is_file():
                    yield path


def _package_caches(variables: Mapping[str, str], home: Path) -> Iterator[Path]:
    """Yields the downloaded packages that builds need, but not the tokens that lie beside them."""
    cargo = Path(variables.get("CARGO_HOME", home / ".cargo"))
    yield from (cargo / "registry", cargo / "git", home / ".m2" / "repository")
    yield Path(variables.get("RUSTUP_HOME", home / ".rustup"))
    yield next(iter(_listed(variables, "GOPATH")), home / "go") / "pkg" / "mod"
    with contextlib.suppress(OSError):  # It may name a mirror, by which the packages are filed.
        if not re.search(rb"token|password|secret|://\S*@", (cargo / "config.toml").read_bytes()):
            yield cargo / "config.toml"
