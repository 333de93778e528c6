"""Prepares a workspace's folder, and works out what a backend must mount, and where."""

import contextlib
import importlib.metadata
import io
import os
import re
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rsi_sandbox.backends import caches, toolchain
from rsi_sandbox.backends.base import WORKER_ROOT, Backend, Mount, WorkspaceMounts
from rsi_sandbox.protocol import SNAPSHOT, Commands
from rsi_sandbox.repository import ignored

_ORIGINALS = Path("/ignored")  # Large ignored files are mounted here, and linked to.
_ORIGINAL_HOME = Path("/downloaded")
_ENVIRONMENT = re.compile(r"""([^\s"'=;&|(]+)/bin/""")
_HOSTS = "127.0.0.1 localhost sandbox\n::1 localhost\n"


class WorkerPaths(NamedTuple):
    """Tells a worker where things are, as it sees them."""

    folder: str
    tree: str  # Commands run here.
    variables: dict[str, str]
    is_mounted: bool
    mount_points: list[str]  # The paths in the workspace that the worker must leave alone.
    readable: list[str] | None  # It is None if nothing else is there to be read.
    inherits_variables: bool  # Whether commands also get the variables of the user's image.
    py_spy: str | None


def prepare(
    folder: Path, commands: Commands, snapshot: bytes, backend: Backend
) -> tuple[WorkspaceMounts, WorkerPaths]:
    """Fills an empty folder. This blocks."""
    root = Path(commands.root)
    work = folder / "work"
    tree = work / "tree"
    home = work / "home"
    temporary = work / "tmp"
    for path in (tree, home, temporary):
        path.mkdir(parents=True)
    (folder / SNAPSHOT).write_bytes(snapshot)
    environments = [name for name in commands.ignored if toolchain.is_environment(root / name)]
    others = sorted(set(commands.ignored) - set(environments))
    linked = ignored.mirror(root, others, tree, _ORIGINALS if backend.can_mount else root)
    users_home = toolchain.home_folder(commands.variables)
    downloads = caches.data_caches(commands.variables)
    tools = {*_links_out(root, commands, snapshot), *downloads}
    py_spy = _py_spy()
    if py_spy:
        tools.add(Path(py_spy))
    originals = _ORIGINAL_HOME if backend.can_mount else users_home
    datasets = [name for name in [caches.NEEDING_LOCKS] if (users_home / name).is_dir()]
    datasets = list(ignored.mirror(users_home, datasets, home, originals))
    variables = dict(toolchain.OFFLINE)
    if commands.metric:  # Unbuffered, stdout and stderr keep their order.
        variables["PYTHONUNBUFFERED"] = "1"
    if backend.uses_host_tools:
        used = [*(root / name for name in environments), *_named_environments(commands)]
        tools |= toolchain.toolchain_paths(commands.variables, used)
        variables |= commands.variables
    tools = {path for path in tools if not path.is_relative_to(root)}
    tools = {path for path in tools if tools.isdisjoint(path.parents)}
    if not backend.can_mount:
        for name in environments:
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).symlink_to(root / name)
        readable = [*tools, *(root / n for n in (*linked, *environments)), "/sys", "/etc/hosts"]
        readable += [users_home / name for name in datasets]
        for path in (path for path in downloads if path.is_relative_to(users_home)):
            link = home / path.relative_to(users_home)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
        variables |= toolchain.with_new_home(commands.variables)
        variables |= {"HOME": str(home), "TMPDIR": str(temporary)}
        fixed = ["tree", "home", "tmp"]
        paths = WorkerPaths(
            str(folder), str(tree), variables, False, fixed, [*map(str, readable)], False, py_spy
        )
        return WorkspaceMounts([], []), paths

    writable = {Path("/tmp"): temporary, users_home: home, root: tree}
    (folder / "hosts").write_text(_HOSTS)
    mounts = [Mount(folder, Path(WORKER_ROOT), True), Mount(folder / "hosts", Path("/etc/hosts"))]
    mounts += [Mount(source, target, True) for target, source in writable.items()]
    mounts += [Mount(path, path) for path in (*tools, *(root / name for name in environments))]
    mounts += [Mount(root / name, _ORIGINALS / name) for name in linked]
    mounts += [Mount(users_home / name, _ORIGINAL_HOME / name) for name in datasets]
    mounts.sort(key=lambda mount: mount.target)
    fixed = sorted({"tree", "home", "tmp", *_make_mount_points(mounts, work)})
    variables["HOME"] = str(users_home)
    inherits = not backend.uses_host_tools
    paths = WorkerPaths(WORKER_ROOT, str(root), variables, True, fixed, None, inherits, py_spy)
    return WorkspaceMounts(mounts, toolchain.gpu_devices()), paths


def _py_spy() -> str | None:
    """Returns the path of the profiler that was installed with us."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("py-spy") or ():
            if file.name == "py-spy":
                return os.path.realpath(file.locate())
    return None


def _named_environments(commands: Commands) -> list[Path]:
    """Lists the environments whose programs a command names by path, as `~/venv/bin/python`."""
    text = f"{commands.setup} {commands.check} {commands.command} {commands.holdout}"
    home = str(toolchain.home_folder(commands.variables))
    named = (re.sub(r"^(~|\$HOME)", home, each, count=1) for each in _ENVIRONMENT.findall(text))
    paths = (Path(os.path.normpath(Path(commands.root, each))) for each in named)
    return [path for path in paths if toolchain.is_environment(path)]


def _links_out(root: Path, commands: Commands, snapshot: bytes) -> Iterator[Path]:
    """Yields what the repository's links lead to, such as a data set on another disk."""
    archive = zipfile.ZipFile(io.BytesIO(snapshot))
    members = [each for each in archive.infolist() if stat.S_ISLNK(each.external_attr >> 16)]
    links = {root / each.filename: os.fsdecode(archive.read(each)) for each in members}
    ignored = [root / name for name in commands.ignored]
    links |= {path: str(path.readlink()) for path in ignored if path.is_symlink()}
    home = toolchain.home_folder(commands.variables)
    for link, text in links.items():
        target = Path(os.path.normpath(link.parent / text))
        # Hidden files, such as ~/.ssh or a shared .env, are where keys are kept.
        is_hidden = any(part.startswith(".") and part != ".cache" for part in target.parts)
        is_system = target.parts[1:2] in (("dev",), ("proc",), ("sys",), ("run",), ("etc",))
        is_wide = any(path.is_relative_to(target.resolve()) for path in (home, root))
        if (target.is_dir() or target.is_file()) and not (is_hidden or is_system or is_wide):
            yield target


def _make_mount_points(mounts: list[Mount], work: Path) -> Iterator[str]:
    """Makes the places in the workspace that are mounted over, which Docker would make as root."""
    for number, mount in enumerate(mounts):
        below = [each for each in mounts[:number] if mount.target.is_relative_to(each.target)]
        if not below or below[-1].source.parent != work:
            continue
        place = below[-1].source / mount.target.relative_to(below[-1].target)
        place.parent.mkdir(parents=True, exist_ok=True)
        if mount.source.is_dir():
            place.mkdir(exist_ok=True)
        else:
            place.touch()
        relative = place.relative_to(work)
        yield from (str(path) for path in (relative, *relative.parents[:-1]))
