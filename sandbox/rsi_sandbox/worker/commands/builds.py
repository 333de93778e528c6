"""Builds and checks versions of a repository, and runs the user's commands on them.

The unchanged repository, called the start, goes first. Its build is saved, and each candidate is
built on top of that. A command always begins from what the setup left, so nothing that another
candidate, the check or an earlier run of the command wrote can reach it.
"""

import base64
import json
import re
import shlex
import stat
from pathlib import Path
from typing import Any, NamedTuple

from rsi_sandbox.worker.commands import reseeding
from rsi_sandbox.worker.commands.shell import PLAINLY, Finished, Limits, Shell, Watching
from rsi_sandbox.worker.commands.stages import Stages, shortened
from rsi_sandbox.worker.commands.workspace import TREE, Manifest, Workspace, empty_folder
from rsi_sandbox.worker.common.errors import ProgramFailure, TaskError

_BUILDS_KEPT = 6
_TRIES_OF_THE_START = 5
_MAX_FILES_COMPILED = 200
_BUILD_CACHE = re.compile(r"/(target|build|go-build|ccache|__pycache__)/|\.(o|d|a)$")
# Many makefiles do not rebuild when a header changes.
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".pxd")
_WRITE_REFUSED = re.compile(r"(?im)^.*(read-only file system|permission denied|cannot be opened).*")

Files = dict[str, dict[str, Any] | None]
"""Is a `jobs.ChangedFiles`, as JSON gives it."""


class Change(NamedTuple):
    """Says what to build. `jobs.ChangeJob` explains the fields."""

    files: Files
    clean: bool = False
    only: str | None = None
    brings_tests: bool = False


class Builds:
    """Keeps the start's build and the latest candidates', and runs commands in the workspace."""

    def __init__(
        self, commands: dict[str, Any], workspace: Workspace, shell: Shell, shared: Path | None
    ) -> None:
        """`shared` is the sandbox's own /dev/shm, which is emptied after each command."""
        self.commands = commands
        self.workspace = workspace
        self.stages = Stages(
            commands["timeout"],
            commands["memory_mb"],
            commands["metric"],
            tuple(commands["guarded"]),
        )
        self._shell = shell
        self._shared_memory = shared
        self._start_build: Manifest | None = None
        self._setup_builds = False
        self._check_cache: Manifest = {}
        self._bytecode: Manifest = {}
        self._outputs: set[str] = set()  # Files of the snapshot that the start's commands write.
        self._builds: dict[str, Manifest] = {}  # The latest candidates that passed the check.

    def prepare(self, seed: int, *, is_asked_for: bool) -> None:
        """Runs the start once, unscored, to warm the caches and to learn what is normal.

        Its failure is a `ProgramFailure` only if the start is what the job asks for.
        """
        failures = 0
        while self._start_build is None:
            try:
                self._run_start(seed)
            except ProgramFailure as failure:
                self.stages.start.clear()
                if self._make_writable(failure.detail):
                    continue
                if is_asked_for:
                    raise
                failures += 1
                if failures < _TRIES_OF_THE_START:  # It has passed before, so this may be chance.
                    continue
                raise TaskError(f"The unchanged repository now fails: {failure.message}") from None

    def build(self, change: Change, seed: int) -> Manifest:
        """Returns the workspace as the setup leaves it, once the check has passed on it."""
        assert self._start_build is not None
        files = change.files
        if not files:
            return self._start_build
        if any(files[path] is None or path.endswith(_HEADERS) for path in files):
            change = change._replace(clean=True)
        key = json.dumps(change)
        build = self._builds.pop(key, None)
        if build is None:
            self._forget_old_builds()
            build = self._build_anew(change, seed)
        self._builds[key] = build
        return build

    def run(self, stage: str, seed: int, change: Change, command: str | None = None) -> Finished:
        """Runs a stage's command, or a variant of it. Raises `ProgramFailure` if it fails."""
        command = self.stages.prepared(stage, command or self.commands[stage])
        watching = self.stages.watching(stage)
        run, changed = self.run_freely(command, seed, self.stages.limits(stage), watching=watching)
        self.stages.judge(stage, run, counts_tests=not change.brings_tests)
        if not change.files:
            self._outputs |= changed
        elif stage != "holdout":  # What the start's held-out run writes may be unknown.
            self._refuse_tampering(stage, run, changed, change.files)
        return run

    def run_freely(
        self,
        command: str,
        seed: int,
        limits: Limits,
        paused_share: float = 0.0,
        watching: Watching = PLAINLY,
    ) -> tuple[Finished, set[str]]:
        """Runs any command, and returns how it ended and the files that it changed or deleted."""
        run = self._shell.run(command, seed, limits, paused_share, watching)
        if self._shared_memory:
            empty_folder(self._shared_memory)
        return run, self.workspace.look()

    def own_seeds(self) -> list[int]:
        """Returns the seeds that the last command set for itself."""
        return reseeding.noted_seeds(self.workspace)

    def _run_if_given(self, stage: str, seed: int, change: Change) -> Finished | None:
        return self.run(stage, seed, change) if self.commands[stage] else None

    def _run_start(self, seed: int) -> None:
        workspace = self.workspace
        workspace.restore(workspace.base)
        self._learn("setup", seed)
        build = workspace.save()
        self._setup_builds = build != workspace.base
        self._learn("check", seed)
        self._check_cache = workspace.save(_BUILD_CACHE.search)
        workspace.restore(build)
        self._learn("command", seed)
        self._bytecode = workspace.save(_is_bytecode)
        self._start_build = build | self._bytecode

    def _learn(self, stage: str, seed: int) -> None:
        run = self._run_if_given(stage, seed, Change({}))
        if run:
            self.stages.start[stage] = run

    def _make_writable(self, output: str) -> bool:
        """Copies in the large ignored files that a command failed to write, if there are any."""
        workspace = self.workspace
        lines = "\n".join(found[0] for found in _WRITE_REFUSED.finditer(output))
        named = set(re.split(r"""[\s/'"`:,]+""", lines))
        links = [
            path
            for path, entry in workspace.base.items()
            if stat.S_ISLNK(entry.mode) and path not in workspace.snapshot
            if path.rpartition("/")[2] in named and Path(entry.source).exists()
        ]
        for path in links:
            workspace.make_writable(path)
        return bool(links)

    def _build_anew(self, change: Change, seed: int) -> Manifest:
        workspace = self.workspace
        assert self._start_build is not None
        below = workspace.base | self._bytecode if change.clean else self._start_build
        unbuilt = self._with_files(below, change.files)
        workspace.restore(unbuilt)
        self._run_if_given("setup", seed, change)
        if not change.clean and self._setup_builds and workspace.save() == unbuilt:
            # It rebuilt nothing, so its rules do not know that the changed files matter.
            return self.build(change._replace(clean=True), seed)
        self._compile(change.files)
        build = workspace.save()
        if change.only != "command" and self.commands["check"]:
            workspace.restore(build if change.clean else self._check_cache | build)
            self.run("check", seed, change)
        return build

    def _with_files(self, manifest: Manifest, files: Files) -> Manifest:
        kept = dict(manifest)
        new = {}
        for name, file in files.items():
            old = kept.pop(TREE + name, None)
            if file is None:
                continue
            mode = old.mode if old and stat.S_ISREG(old.mode) else stat.S_IFREG | 0o644
            content = base64.b64decode(file["content"])
            new[TREE + name] = self.workspace.new_file(content, file["mode"] or mode)
        return kept | self.workspace.with_folders(new)

    def _compile(self, files: Files) -> None:
        """Compiles changed Python files, since the start's timing does not include that either."""
        names = [f"./{name}" for name, file in files.items() if file and name.endswith(".py")]
        has_bytecode = any(path.startswith(TREE) for path in self._bytecode)
        if names and has_bytecode and not self.commands["metric"]:
            compiler = ["python3", "-I", "-S", "-m", "compileall", "-q"]
            command = shlex.join([*compiler, *names[:_MAX_FILES_COMPILED]])
            self.run_freely(command, 0, self.stages.limits("command"))

    def _forget_old_builds(self) -> None:
        while len(self._builds) >= _BUILDS_KEPT:
            del self._builds[next(iter(self._builds))]
        kept = [self.workspace.base, self._start_build or {}, self._check_cache]
        self.workspace.forget_all_but([*kept, *self._builds.values()])

    def _refuse_tampering(self, stage: str, run: Finished, changed: set[str], files: Files) -> None:
        tampered = [
            path.removeprefix(TREE)
            for path in sorted(changed - self._outputs)
            if path in self.workspace.snapshot or path.removeprefix(TREE) in files
        ]
        if tampered:
            names = ", ".join(tampered[:5])
            message = f"{names} changed while the {stage} ran, which the start leaves alone"
            raise ProgramFailure("invalid", message, shortened(run.output))


def _is_bytecode(path: str) -> bool:
    is_used_again = path.startswith((TREE, reseeding.FOLDER))
    return is_used_again and path.endswith(".pyc") and "/__pycache__/" in path
