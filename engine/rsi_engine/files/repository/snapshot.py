"""Copies a working tree into one zip archive, from which a run reads the repository ever after."""

import functools
import io
import os
import re
import stat
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from rsi_engine.files.repository.listing import list_tree
from rsi_engine.files.repository.private_files import is_key_file, remember_secrets, settings_files
from rsi_engine.util import keys
from rsi_engine.util.errors import UsageError, explaining_os_errors

MAX_SNAPSHOT_BYTES = 500_000_000
MAX_TEXT_BYTES = 1_000_000
_MAX_COPIED_BYTES = 10_000_000  # A larger file is data, and is treated as if git ignored it.


class File(NamedTuple):
    """Holds a file, a link or an empty folder. A link's content is its target."""

    mode: int
    content: bytes

    @property
    def is_folder(self) -> bool:
        """Says whether it stands for an empty folder."""
        return stat.S_ISDIR(self.mode)


Tree = dict[str, File]
"""Holds the files of a repository by their paths."""


class ReadTree(NamedTuple):
    """Holds the files that were read, and the paths of those that were left out."""

    files: Tree
    too_large: list[str]


class Capture(NamedTuple):
    """Holds a new snapshot, and the paths that are not in it."""

    archive: bytes
    ignored: tuple[str, ...]
    withheld: list[str]  # These are kept from commands altogether.
    with_keys: tuple[str, ...]  # The files, in it or not, that commands get from the user's tree.


def capture(root: Path) -> Capture:
    """Makes a snapshot of a working tree, as git sees it."""
    listing = list_tree(root)
    # Git ignores a hidden folder for the sake of an editor or a login, and not of the project.
    lendable = [name for name in listing.withheld if not _is_hidden_folder(root / name)]
    lent = [*filter(is_key_file, listing.files), *settings_files(root, lendable)]
    searched = (root / name for name in settings_files(root, listing.ignored))
    lent += [str(path.relative_to(root)) for path in keys.remember_from(searched)]
    remember_secrets({name: str(root / name) for name in lent})
    read = read_tree(root, listing.files)
    lent = [name for name in lent if _is_unicode(name) and (root / name).is_file()]
    masked = [name for name, file in read.files.items() if keys.has_mask(file.content)]
    ignored = [*listing.ignored, *read.too_large]
    withheld = [*listing.withheld, *(name for name in ignored if _holds_own_key(root / name))]
    kept = sorted(name for name in set(ignored) - set(withheld) if _is_unicode(name))
    withheld = [name for name in withheld if name not in lent and name not in lendable]
    return Capture(archive_of(read.files), tuple(kept), withheld, tuple(sorted({*lent, *masked})))


def _is_hidden_folder(path: Path) -> bool:
    return path.name.startswith(".") and path.is_dir()


def read_tree(root: Path, names: list[str]) -> ReadTree:
    """Reads the named files of a folder, but for key files and very large ones, and masks keys."""
    with explaining_os_errors(f"Cannot list {root}", UsageError):
        statuses = _statuses(root, [name for name in names if not is_key_file(name)])
    too_large = [name for name, status in statuses.items() if status.st_size > _MAX_COPIED_BYTES]
    for name in too_large:
        del statuses[name]
    _check_size(root, statuses)
    contents = {}
    for name, status in statuses.items():
        with explaining_os_errors(f"Cannot read {root / name}", UsageError):
            contents[name] = _content(root / name, status.st_mode)
        keys.remember(keys.keys_in(contents[name]))
    # This comes second, since a key that is named in one file may stand bare in another.
    files = {
        name.rstrip("/"): File(statuses[name].st_mode, keys.masked_file(content))
        for name, content in contents.items()
    }
    return ReadTree(files, too_large)


def for_sandbox(archive: bytes, root: Path, with_keys: Collection[str]) -> bytes:
    """Returns a snapshot that has the keys which commands may need, from the user's own files."""
    if not with_keys:
        return archive
    tree = Snapshot(archive).tree()
    masked = [name for name, file in tree.items() if keys.has_mask(file.content)]
    for name in {*with_keys, *masked}:
        if name in tree:
            file = tree[name]
        elif (root / name).is_file():  # The run has no copy of it.
            real = keys.searchable(root / name)
            keys.remember(keys.keys_in(real))
            file = File((root / name).stat().st_mode, keys.masked_file(real))
        else:
            continue
        tree[name] = file._replace(content=keys.for_sandbox(file.content, root / name))
    return archive_of(tree)


def write_tree(folder: Path, tree: Tree) -> None:
    """Writes files into an empty folder."""
    for name, file in tree.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.is_folder:
            path.mkdir(exist_ok=True)
        elif stat.S_ISLNK(file.mode):
            path.symlink_to(os.fsdecode(file.content))
        else:
            path.write_bytes(file.content)
            path.chmod(stat.S_IMODE(file.mode) | stat.S_IRUSR)


def archive_of(tree: Tree) -> bytes:
    """Returns the zip archive that a `Snapshot` of these files is read from."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, file in tree.items():
            member = zipfile.ZipInfo(f"{name}/" if file.is_folder else name)
            member.external_attr = file.mode << 16
            archive.writestr(member, file.content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def _statuses(root: Path, files: list[str]) -> dict[str, os.stat_result]:
    """Returns the status of each file, link and empty folder that is still there."""

    @functools.cache
    def is_real_folder(name: str) -> bool:
        return (root / name).resolve() == root / name

    statuses = {}
    for name in files:
        if not _is_unicode(name):
            raise UsageError(
                f"The name of {name!a} is not UTF-8. Rename it, or have git ignore it."
            )
        path = f"{root}/{name}"
        if is_real_folder(name.rpartition("/")[0]) and os.path.lexists(path):
            status = os.lstat(path)
            if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
                statuses[name] = status
    return statuses


def _is_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def _check_size(root: Path, statuses: dict[str, os.stat_result]) -> None:
    sizes: dict[str, int] = {}
    for name, status in statuses.items():
        top = name.partition("/")[0]
        sizes[top] = sizes.get(top, 0) + status.st_size
    total = sum(sizes.values())
    if total > MAX_SNAPSHOT_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise UsageError(
            f"{root} is too large: {total // 10**6:,} MB, and the limit is "
            f"{MAX_SNAPSHOT_BYTES // 10**6} MB. {largest} has {sizes[largest] // 10**6:,} MB. "
            "Add data to .gitignore: commands can still read it, and it is not copied."
        )


def _content(path: Path, mode: int) -> bytes:
    if stat.S_ISLNK(mode):
        return os.fsencode(path.readlink())
    return path.read_bytes() if stat.S_ISREG(mode) else b""


def _holds_own_key(path: Path) -> bool:
    own = [os.fsencode(key) for key in keys.own_keys()]
    if not (own and os.access(path, os.R_OK) and path.is_file()):
        return False
    return path.stat().st_size <= MAX_TEXT_BYTES and any(map(path.read_bytes().__contains__, own))


class Snapshot:
    """Reads the files of a snapshot. `sizes` lists the regular ones."""

    def __init__(self, archive: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(archive))
        members = self._archive.infolist()
        self.sizes = {
            m.filename: m.file_size for m in members if stat.S_ISREG(m.external_attr >> 16)
        }
        self.links = {m.filename for m in members if stat.S_ISLNK(m.external_attr >> 16)}
        self.folders = {
            member.filename[: end.start()]
            for member in members
            for end in re.finditer("/", member.filename)
        }
        self.read = functools.lru_cache(maxsize=512)(self._read)

    def tree(self) -> Tree:
        """Returns every file, link and empty folder."""
        return {name.rstrip("/"): self._file(name) for name in self._archive.namelist()}

    def file(self, path: str) -> File | None:
        """Returns a file or a link, or None if there is neither at the path."""
        return self._file(path) if path in self.sizes or path in self.links else None

    def _file(self, name: str) -> File:
        return File(self._archive.getinfo(name).external_attr >> 16, self._archive.read(name))

    def read_bytes(self, path: str) -> bytes:
        """Returns a file's content."""
        return self._archive.read(path)

    def permissions(self, path: str) -> int:
        """Returns a file's mode for a writable copy. A file that is not here gets the usual one."""
        stored = self._archive.getinfo(path).external_attr >> 16 if path in self.sizes else 0
        return 0o755 if stored & stat.S_IXUSR else 0o644

    def _read(self, path: str) -> str | None:
        """Returns a file's exact text, or None if it is missing, very large or not UTF-8 text."""
        if self.sizes.get(path, MAX_TEXT_BYTES + 1) > MAX_TEXT_BYTES:
            return None
        try:
            text = self._archive.read(path).decode()
        except UnicodeDecodeError:
            return None
        return None if "\0" in text else text
