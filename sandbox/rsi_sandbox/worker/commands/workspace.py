"""Keeps the folders that commands write to, and puts them back into any state that was saved."""

import contextlib
import os
import re
import shutil
import stat
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from rsi_sandbox.worker.common.observations import read_bounded

TREE = "tree/"  # The repository is in this folder of the workspace, beside `home/` and `tmp/`.
_SECOND = 10**9
_IN_CACHE = re.compile(r"/(__pycache__|\.[^/]*)/")
_BUILT_SUFFIXES = (".o", ".a", ".so", ".class", ".jar", ".wasm")


class Entry(NamedTuple):
    """Says how to make one file, link or folder again."""

    mode: int
    source: str = ""  # A link's target or a file's saved copy. Without one, the snapshot has it.
    modified: int = 0


Manifest = dict[str, Entry]
"""Describes a whole workspace, by the path of everything in it."""
_Signature = tuple[int, ...]
_ANY_FOLDER: _Signature = (stat.S_IFDIR,)
_FOLDER = Entry(stat.S_IFDIR | 0o755)
_LINK = stat.S_IFLNK | 0o777


class Workspace:
    """Tracks `folder/work`. Only files that differ are touched, so a large tree resets quickly."""

    def __init__(self, folder: Path, snapshot: Path, mount_points: Iterable[str]) -> None:
        self.root = folder / "work"
        self._store = folder / "store"
        self._store.mkdir()
        self._archive = zipfile.ZipFile(snapshot)
        self._mount_points = set(mount_points)
        self._contents: Manifest = {}  # What is on disk, less what commands have changed.
        self._found = self._scan()
        self.snapshot = dict(self._snapshot_entries())
        self.base = self.with_folders(self.save() | self.snapshot)
        """The snapshot, and the ignored files that the host put here."""

    def look(self) -> set[str]:
        """Looks at the disk after a command, and returns the files that it changed or deleted."""
        before = self._found
        found = self._scan()
        changed = {path for path in self._contents if found.get(path) != before[path]}
        for path in changed:
            del self._contents[path]
        self._found = found
        return changed

    def written_files(self) -> list[str]:
        """Lists the repository's files that commands have made or changed since the last restore.

        Bytecode and hidden folders are left out, since tools keep their caches there.
        """
        written = self._found.keys() - self._contents.keys()
        return sorted(
            path.removeprefix(TREE)
            for path in written
            if path.startswith(TREE) and stat.S_ISREG(self._found[path][0])
            if path.isprintable() and not _IN_CACHE.search(path)
        )

    def written_anywhere(self) -> list[str]:
        """Lists all that commands have made or changed since the last restore, by its path here."""
        return sorted(self._found.keys() - self._contents.keys())

    def read_written(self, path: str, limit: int) -> bytes:
        """Returns one of the `written_files`, with a digest in place of what is past `limit`."""
        try:
            with (self.root / TREE / path).open("rb") as file:
                return read_bounded(file, limit)
        except PermissionError:
            return b""

    def read_if_file(self, path: str, limit: int) -> bytes:
        """Returns the start of what the last command left at a path, if that is a plain file."""
        if path not in self._found or not stat.S_ISREG(self._found[path][0]):
            return b""
        with contextlib.suppress(PermissionError), (self.root / path).open("rb") as file:
            return file.read(limit)
        return b""

    def save(self, wanted: Callable[[str], object] | None = None) -> Manifest:
        """Returns a manifest of the wanted paths, or of all, as last seen. It copies new files."""
        for path in filter(wanted, self._found.keys() - self._contents.keys()):
            entry = self._copy_out(path, self._found[path][0])
            if entry:
                self._contents[path] = entry
                self._found[path] = self._signature(path)
        if wanted is None:
            return dict(self._contents)
        return self.with_folders(
            {path: self._contents[path] for path in filter(wanted, self._contents)}
        )

    def restore(self, wanted: Manifest) -> None:
        """Makes the workspace hold what the manifest lists, and nothing else."""
        found = self._found
        contents = self._contents
        stale = [path for path, entry in contents.items() if wanted.get(path) is not entry]
        for path in sorted([*stale, *(found.keys() - contents.keys())], reverse=True):
            is_folder = stat.S_ISDIR(found[path][0])
            if not (is_folder and path in wanted and stat.S_ISDIR(wanted[path].mode)):
                (os.rmdir if is_folder else os.unlink)(self.root / path)
                del found[path]
        for path in sorted(wanted.keys() - found.keys()):
            self._create(path, wanted[path])
            found[path] = self._signature(path)
        self._contents = dict(wanted)

    def new_file(self, content: bytes, mode: int) -> Entry:
        """Stores a candidate's file, dated after every build, so that `make` and Python see it."""
        if stat.S_ISLNK(mode):
            return Entry(mode, os.fsdecode(content))
        descriptor, name = tempfile.mkstemp(dir=self._store)
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        return Entry(mode, name, time.time_ns())

    def make_writable(self, path: str) -> None:
        """Swaps a link in `base` for a copy of its file, or for a folder of links to its files."""
        target = Path(self.base[path].source)
        if target.is_dir():
            links = {f"{path}/{each.name}": Entry(_LINK, str(each)) for each in target.iterdir()}
            self.base |= {path: _FOLDER} | links
        else:
            self.base[path] = Entry(target.stat().st_mode | stat.S_IWUSR, str(target))

    def forget_all_but(self, manifests: Iterable[Manifest]) -> None:
        """Deletes the saved copies that none of these manifests needs."""
        copies = {entry.path for entry in os.scandir(self._store)}
        for manifest in manifests:
            copies.difference_update([entry.source for entry in manifest.values()])
        for copy in copies:
            Path(copy).unlink()

    def _snapshot_entries(self) -> Iterable[tuple[str, Entry]]:
        # Python's bytecode records whole seconds, so a candidate's file must be a second younger.
        modified = time.time_ns() - 2 * _SECOND
        links = tuple(f"{path}/" for path, found in self._found.items() if stat.S_ISLNK(found[0]))
        for member in self._archive.infolist():
            if (TREE + member.filename).startswith(links):  # It is in a large ignored folder.
                continue
            mode = member.external_attr >> 16
            target = os.fsdecode(self._archive.read(member)) if stat.S_ISLNK(mode) else ""
            # A build that git does not ignore may be out of date, so `make` must find it older.
            entry = Entry(mode, target, modified - 2 * _SECOND * self._is_built(member))
            yield TREE + member.filename.rstrip("/"), entry

    def _is_built(self, member: zipfile.ZipInfo) -> bool:
        mode = member.external_attr >> 16
        if not (stat.S_ISREG(mode) and mode & stat.S_IXUSR):
            return member.filename.endswith(_BUILT_SUFFIXES)
        with self._archive.open(member) as file:
            return b"\0" in file.read(100)

    def _copy_out(self, path: str, mode: int) -> Entry | None:
        place = self.root / path
        if stat.S_ISDIR(mode):
            return _FOLDER
        if stat.S_ISLNK(mode):
            return Entry(mode, str(place.readlink()))
        if not stat.S_ISREG(mode):  # A socket or a pipe means nothing once its process has gone.
            return None
        if not mode & stat.S_IRUSR:
            place.chmod(mode | stat.S_IRUSR)
        descriptor, name = tempfile.mkstemp(dir=self._store)
        os.close(descriptor)
        shutil.copyfile(place, name)
        return Entry(mode, name, place.stat().st_mtime_ns)

    def _create(self, path: str, entry: Entry) -> None:
        place = self.root / path
        if stat.S_ISDIR(entry.mode):
            place.mkdir()
        elif stat.S_ISLNK(entry.mode):
            place.symlink_to(entry.source)
        else:
            if entry.source:
                shutil.copyfile(entry.source, place)
            else:
                place.write_bytes(self._archive.read(path.removeprefix(TREE)))
            place.chmod(stat.S_IMODE(entry.mode))
            os.utime(place, ns=(entry.modified, entry.modified))

    def _signature(self, path: str) -> _Signature:
        return _signature((self.root / path).lstat())

    def _scan(self) -> dict[str, _Signature]:
        found = {}
        folders = [""]
        while folders:
            prefix = folders.pop()
            folder = os.open(f"{self.root}/{prefix}", os.O_RDONLY)  # Short paths are quicker.
            for name in os.listdir(folder):  # noqa: PTH208
                path = prefix + name
                status = os.lstat(name, dir_fd=folder)
                found[path] = signature = _signature(status)
                if signature is _ANY_FOLDER:
                    folders.append(f"{path}/")
                    if status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                        os.chmod(name, _FOLDER.mode, dir_fd=folder)
            os.close(folder)
        for path in self._mount_points:
            del found[path]  # If a command moved one, this ends the worker, and a new one starts.
        return found

    def with_folders(self, manifest: Manifest) -> Manifest:
        """Adds the folders that the manifest's files need, but none that the host has made."""
        complete = dict(manifest)
        for path in manifest:
            while (path := path.rpartition("/")[0]) and path not in complete:
                complete[path] = _FOLDER
        for path in self._mount_points:
            complete.pop(path, None)
        return complete


def _signature(status: os.stat_result) -> _Signature:
    """Sums up a file. No process can set its change time, so even an edit that is undone shows."""
    if stat.S_ISDIR(status.st_mode):
        return _ANY_FOLDER
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def empty_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):
        for entry in folder.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry, ignore_errors=True)
            else:
                entry.unlink()


def without_paths(manifest: Manifest, paths: Iterable[str]) -> Manifest:
    """Returns a manifest less some of the repository's files or folders."""
    gone = tuple(f"{TREE}{path}/" for path in paths)
    return {path: entry for path, entry in manifest.items() if not f"{path}/".startswith(gone)}
