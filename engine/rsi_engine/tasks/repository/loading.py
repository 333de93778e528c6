"""Turns a folder and the options of `--command` into a task, or says what is wrong with them."""

import os
from pathlib import Path

import pathspec

from rsi_engine.config.repository import Repository, RepositoryOptions
from rsi_engine.config.task import TaskSpec
from rsi_engine.files.repository.protection import Protection
from rsi_engine.files.repository.snapshot import Snapshot, capture
from rsi_engine.tasks.base import LoadedTask
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import user_path
from rsi_engine.util.keys import holds_key
from rsi_engine.util.words import some
from rsi_sandbox.backends.toolchain import toolchain_variables
from rsi_sandbox.protocol import SNAPSHOT

# Evaluations are slow, so generations are small and a gain is soon built on.
_DEFAULTS = {"seeds": "0", "concurrency": 1, "population": 4, "elites": 3}
_DEFAULT_PROPOSALS = 40
_HELDOUT_SEEDS = "1000-1002"


def load_repository(typed: str, options: RepositoryOptions, metric: str | None) -> LoadedTask:
    """Checks the options, and copies the folder's files into a task."""
    root = Path(os.path.realpath(user_path(typed)))
    if not os.path.isdir(root):  # noqa: PTH112 (Path.is_dir raises on long names)
        raise UsageError(f"--command needs a repository's folder, and there is no folder {typed}.")
    if Path.home().resolve().is_relative_to(root):
        raise UsageError(f"{root} holds your whole home folder. Name one project's folder.")
    maximise = (options.direction or "").startswith("max")
    if maximise and not metric:
        raise UsageError("--direction needs --metric. Without one, the time is minimised.")
    if any(
        holds_key(each or "")
        for each in (options.setup, options.check, options.command, options.holdout)
    ):
        raise UsageError("Commands are stored, and run in a sandbox, so they may hold no key.")
    assert options.command
    archive, ignored, withheld, with_keys = capture(root)
    repository = Repository(
        root=str(root),
        command=options.command,
        check=options.check,
        setup=options.setup,
        holdout=options.holdout,
        edit=tuple(_from_root(pattern, root) for pattern in options.edit),
        params=tuple(name.strip() for name in options.param),
        variables=toolchain_variables(os.environ),
        ignored=ignored,
        lacks_direction=bool(metric and not options.direction),
    )
    notes = []
    if withheld:
        notes.append(f"Left out, since they are hidden or may hold keys: {some(withheld, 10)}.")
    task = TaskSpec(
        name=root.name,
        kind="repository",
        description=(options.goal or "").strip(),
        program="",
        suffix=".patch",
        maximise=maximise,
        has_outside_code=True,
        repository=repository,
        notes=tuple(notes),
        with_keys={name: str(root / name) for name in with_keys},
    )
    defaults = _DEFAULTS | {"heldout_seeds": _HELDOUT_SEEDS if options.holdout else "none"}
    return LoadedTask(task, {SNAPSHOT: archive}, defaults, _DEFAULT_PROPOSALS)


def check_editable(repository: Repository, snapshot: Snapshot, protection: Protection) -> None:
    """Raises `UsageError` if nothing may change, or if an `--edit` adds nothing that may."""
    for pattern in repository.edit:
        if pattern in snapshot.sizes or pattern in snapshot.links:
            refusal = protection.refusal(pattern)
            if refusal:
                raise UsageError(f"--edit {pattern} cannot be edited: {refusal}.")
        elif not pattern.startswith("!"):
            matches = list(pathspec.GitIgnoreSpec.from_lines([pattern]).match_files(snapshot.sizes))
            if not matches:
                where = f"in {repository.root}, leaving out those that git ignores"
                raise UsageError(f"--edit {pattern} matches no file {where}.")
            if set(matches).isdisjoint(protection.editable):
                raise UsageError(
                    f"--edit {pattern} only matches protected files, such as {matches[0]} "
                    f"({protection.refusal(matches[0])}). To allow one, give its exact path."
                )
    if not protection.editable:
        raise UsageError(
            f"No file in {repository.root} may change: tests, benchmarks and the files that a "
            "command names are protected. Give the exact path of one with --edit."
        )


def _from_root(pattern: str, root: Path) -> str:
    """Makes a pattern relative to the root, if it was typed as a path from somewhere else."""
    pattern = pattern.strip().removeprefix("./")
    if not os.path.lexists(root / pattern) or pattern.startswith(("/", "..")):
        typed = Path(os.path.realpath(Path(pattern).parent), Path(pattern).name)
        if Path.cwd() != root or pattern.startswith("/"):
            is_path = pattern.startswith("/") or "/" in pattern or typed.exists()
            if is_path and typed.is_relative_to(root):
                pattern = str(typed.relative_to(root))
    try:
        pathspec.GitIgnoreSpec.from_lines([pattern])
    except ValueError:
        raise UsageError(
            f"--edit {pattern} is not a path or a glob such as 'src/**/*.py'."
        ) from None
    return "*" if pattern in (".", "") else pattern
