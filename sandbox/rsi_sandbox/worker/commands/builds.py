"""Builds and checks versions of a repository, and runs the user's commands on them.

The unchanged repository, called the start, goes first. Its build is saved, and each candidate is
built on top of that. A command always begins from what the setup left, so nothing that another
candidate, the check or an earlier run of the command wrote can reach it.
"""

import base64
import copy
import hashlib
import json
import re
import shlex
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rsi_sandbox.worker.commands import reseeding
from rsi_sandbox.worker.commands.ordering import OrderOfTests, Variant
from rsi_sandbox.worker.commands.shell import BEHIND, PLAINLY, Finished, Limits, Shell, Watching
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
    defers_check: bool = False


class Builds:
    """Keeps the start's build and the latest candidates', and runs commands in the workspace."""

    def __init__(
        self,
        commands: dict[str, Any],
        workspace: Workspace,
        shell: Shell,
        shared: Path | None,
        order: OrderOfTests,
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
        self._builds: dict[str, Manifest] = {}  # Those of the latest candidates.
        self._checked: set[str] = set()  # The versions that have passed the check.
        self._order = order
        self._has_check_failed = False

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
        needs_clean = any(files[path] is None or path.endswith(_HEADERS) for path in files)
        built = change._replace(clean=change.clean or needs_clean)
        key = _digest(files, built.clean)
        build = self._builds.pop(key, None)
        if build is None:
            self._forget_old_builds()
            build = self._build_anew(built, seed)
        self._builds[key] = build
        is_deferred = change.defers_check and self.stages.has_slow_check
        if not (change.only == "command" or is_deferred or self.has_checked(change)):
            try:
                self._check(build, built, seed)
            except ProgramFailure:
                del self._builds[key]  # Another try may well pass with another build.
                raise
            self._checked.add(self._check_key(change))
        return build

    def unbuilt(self, files: Files) -> Manifest:
        """Returns the start's build with some files changed, and nothing run on them."""
        assert self._start_build is not None
        return self._with_files(self._start_build, files)

    def has_checked(self, change: Change) -> bool:
        """Says whether a version has passed the check, or there is none."""
        return not self.commands["check"] or self._check_key(change) in self._checked

    def with_command(self, stage: str, command: str, seconds: float) -> "Builds":
        """Returns a copy that has another command for a stage, with a limit on its time."""
        other = copy.copy(self)
        other.commands = self.commands | {stage: command}
        other.stages = Stages(seconds, None)
        return other

    def shell_words(self, command: str) -> list[str]:
        """Returns the program and the arguments by which another program can run a command."""
        return self._shell.words(command)

    def run(
        self,
        stage: str,
        seed: int,
        change: Change,
        command: str | None = None,
        should_stop: Callable[[str], bool] | None = None,
    ) -> Finished:
        """Runs a stage's command, or a variant of it. Raises `ProgramFailure` if it fails."""
        command = self.stages.prepared(stage, command or self.commands[stage])
        watching = self.stages.watching(stage)._replace(should_stop=should_stop)
        run, changed = self.run_freely(command, seed, self.stages.limits(stage), watching=watching)
        if run.exceeded == BEHIND:
            return run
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
        self._learn_check(build, seed)
        self._check_cache = workspace.save(_BUILD_CACHE.search)
        workspace.restore(build)
        self._learn("command", seed)
        self._bytecode = workspace.save(_is_bytecode)
        self._start_build = build | self._bytecode

    def _learn(self, stage: str, seed: int) -> None:
        run = self._run_if_given(stage, seed, Change({}))
        if run:
            self.stages.start[stage] = run

    def _learn_check(self, build: Manifest, seed: int) -> None:
        """Runs the start's check, and has pytest note what each test reaches."""
        if self.commands["check"] and not self._has_check_failed:
            try:
                learning = self._order.learning(self.commands["check"])
                self.stages.start["check"] = self._run_check(build, Change({}), seed, learning)
                self._order.learn()
                return
            except ProgramFailure as failure:
                if failure.kind != "error":
                    raise
                self._has_check_failed = True  # Our plugin may be the cause.
                self.workspace.restore(build)
        self._learn("check", seed)

    def _check_key(self, change: Change) -> str:
        is_built_anew = change.clean and bool(self.commands["setup"])
        return _digest(change.files, is_built_anew, change.brings_tests)

    def _check(self, build: Manifest, change: Change, seed: int) -> None:
        """Runs the check. If it is slow, the tests that reach the change go first."""
        if not change.clean:
            build = self._check_cache | build
        ordered = self._order.ordered(self.commands["check"], change.files)
        if ordered and self.stages.has_slow_check:
            try:
                self._run_check(build, change, seed, ordered)
                return
            except ProgramFailure:
                if not self._is_fault_of_order(change, seed):
                    raise
                self._order.forget()
        self.workspace.restore(build)
        self.run("check", seed, change)

    def _is_fault_of_order(self, change: Change, seed: int) -> bool:
        """Says whether the start fails too, on the same tests in the same order."""
        assert self._start_build is not None
        failed_file = self._order.failed_file()
        ordered = self._order.ordered(self.commands["check"], change.files, failed_file)
        if not (failed_file and ordered):
            return False
        start = self._check_cache | self._start_build
        try:
            self._run_check(start, Change({}, brings_tests=True), seed, ordered)
        except ProgramFailure:
            return True
        return False

    def _run_check(self, build: Manifest, change: Change, seed: int, check: Variant) -> Finished:
        self.workspace.restore(build | check.files)
        return self.run("check", seed, change, check.command)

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
            return self._build_anew(change._replace(clean=True), seed)
        self._compile(change.files)
        return workspace.save()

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


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _is_bytecode(path: str) -> bool:
    is_used_again = path.startswith((TREE, reseeding.FOLDER))
    return is_used_again and path.endswith(".pyc") and "/__pycache__/" in path
