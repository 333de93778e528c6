"""Puts files of ours in a folder of the workspace for one command, and reads what it left there."""

import stat

from rsi_sandbox.worker.commands.workspace import Entry, Manifest, Workspace

_MAX_BYTES_READ = 64 << 20


class Scripts:
    """Holds the source of `rsi_sandbox.scripts`. `temporary` is `tmp/` as commands see it."""

    def __init__(self, workspace: Workspace, sources: dict[str, str], temporary: str) -> None:
        self.temporary = temporary
        self._workspace = workspace
        self._sources = sources

    def source(self, module: str) -> str:
        """Returns the text of one of our scripts."""
        return self._sources[f"{module}.py"]

    def path_of(self, folder: str) -> str:
        """Returns a folder's path, as commands see it."""
        return f"{self.temporary}/{folder}"

    def manifest(self, folder: str, files: dict[str, str]) -> Manifest:
        """Returns what must be added to a build, for it to have the folder with these files."""
        manifest = {f"tmp/{folder}": Entry(stat.S_IFDIR | 0o755)}
        for name, text in files.items():
            entry = self._workspace.new_file(text.encode(), stat.S_IFREG | 0o644)
            manifest[f"tmp/{folder}/{name}"] = entry
        return manifest

    def read(self, folder: str, name: str) -> str:
        """Returns the text of a file that the last command wrote, or nothing if it wrote none."""
        content = self._workspace.read_if_file(f"tmp/{folder}/{name}", _MAX_BYTES_READ)
        return content.decode(errors="replace")
