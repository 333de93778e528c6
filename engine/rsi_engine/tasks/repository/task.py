"""Defines the kind of task whose programs are patches to the snapshot of a repository."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rsi_engine.config.repository import Repository
from rsi_engine.config.spec import Evaluation
from rsi_engine.files import parsing, patches
from rsi_engine.files.line_endings import plain
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.files.repository.patched import PatchedSnapshot
from rsi_engine.files.repository.protection import Protection
from rsi_engine.files.repository.snapshot import MAX_TEXT_BYTES, Snapshot, for_sandbox
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.score_unit import word_after_metric
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import LoadedTask, Probe, Purpose, Task
from rsi_engine.tasks.repository.context import RepositoryContext
from rsi_engine.tasks.repository.conventions import StyleTools
from rsi_engine.tasks.repository.hidden_paths import hidden_path_hint
from rsi_engine.tasks.repository.mistakes import hint_for, probes_of
from rsi_engine.tasks.repository.tunables import Tunables
from rsi_engine.util import keys
from rsi_engine.util.errors import UsageError
from rsi_engine.util.words import some
from rsi_sandbox.jobs import ChangedFile, ChangedFiles, ChangeJob, StyleJob
from rsi_sandbox.protocol import SNAPSHOT, Commands, Environment, Scoring


class RepositoryTask(Task):
    """Scores a patch by running the user's commands on a copy of the repository that has it."""

    scoring_kind = "repository"
    start_name = "the unchanged repository"

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return False  # It is `--command` that makes a folder this kind of task.

    @classmethod
    def load(cls, source: str, config: Path | None) -> LoadedTask:
        raise UsageError(f"To improve {source} as a repository, add --command.")

    @property
    def repository(self) -> Repository:
        """Returns the commands, and where the user's files are."""
        assert self.spec.repository
        return self.spec.repository

    @functools.cached_property
    def snapshot(self) -> Snapshot:
        """Returns the run's copy of the files."""
        return Snapshot(self._read_file(SNAPSHOT))

    @functools.cached_property
    def protection(self) -> Protection:
        """Returns the rules on which files may change."""
        return Protection(self.repository, self.snapshot)

    @functools.cached_property
    def context(self) -> RepositoryContext:
        """Returns what builds a prompt's view of the repository."""
        return RepositoryContext(self.spec, self.snapshot, self.protection)

    @functools.cached_property
    def style_tools(self) -> StyleTools:
        """Returns the formatters and linters that the project uses."""
        return StyleTools(self.snapshot)

    def stored_files(self, folder: Path) -> dict[str, bytes]:
        return {SNAPSHOT: self._read_file(SNAPSHOT)}

    def file_set(self, code: str) -> PatchedSnapshot:
        return PatchedSnapshot(self.snapshot, self.protection, code, self.repository.root)

    @functools.cached_property
    def tunables(self) -> Tunables:
        """Returns what finds the settings that `tune` may change."""
        return Tunables(self.spec, self.protection, self.file_set)

    def notes(self, state: SearchState) -> list[str]:
        """Says what may change. Raises `UsageError` if the run only tunes, and has nothing to."""
        return [f"May change: {some(self.protection.editable)}.", *self.tunables.notes(state.spec)]

    def check(self, settings: Evaluation) -> None:
        unused: dict[str, object] = {
            "--env-arg": settings.env_args,
            "--max-steps": settings.max_steps,
        }
        unused |= {"--in-process": settings.in_process, "--call-timeout": settings.call_timeout}
        for flag in (flag for flag, given in unused.items() if given):
            raise UsageError(f"{flag} does not apply to a repository.")
        if self.repository.holdout and not settings.heldout_seeds:
            raise UsageError("--holdout needs at least one of --heldout-seeds to run with.")

    def with_limits(self, settings: Evaluation) -> Evaluation:
        return settings  # The sandbox sets them from what the start uses.

    def check_change(self, code: str, parent: str) -> None:
        """Does nothing, since `fingerprint` checks every patch, whoever wrote it."""

    def fingerprint(self, code: str) -> str:
        hunks = patches.hunks_of(code)
        if code.strip() and not hunks:
            raise InvalidProgram("invalid", "it is not a patch, such as `git diff` prints")
        files = self.file_set(code)
        for hunk in hunks:
            files.check_path(hunk.path)
        parts = []
        for path, text in files.changed.items():
            before = plain(self.snapshot.read(path) or "")
            after = plain(text or "")
            _check_text(path, before, after)
            is_added_or_deleted = text is None or path not in self.snapshot.sizes
            new = text_digest(path, after)
            if new != text_digest(path, before) or is_added_or_deleted:
                parts.append(f"{path} {new} {text is None}")
        return parsing.digest("\n".join(parts))

    def scoring(self, settings: Evaluation, files: dict[str, bytes]) -> Scoring:
        repository = self.repository
        commands = Commands(
            root=repository.root,
            command=repository.command,
            setup=repository.setup,
            check=repository.check,
            holdout=repository.holdout,
            heldout_seeds=(settings.heldout_seeds or ()) if repository.holdout else (),
            metric=self.spec.metric,
            guarded=self.spec.requirements.guarded_metrics,
            variables=repository.variables,
            ignored=repository.ignored,
            caches=repository.caches,
            timeout=settings.timeout,
            memory_mb=settings.memory,
        )
        if SNAPSHOT in files:
            root = Path(repository.root)
            files = files | {SNAPSHOT: for_sandbox(files[SNAPSHOT], root, self.spec.with_keys)}
        return Scoring(kind=self.scoring_kind, files=files, commands=commands)

    def job(
        self, code: str, seeds: Sequence[int], purpose: Purpose, state: SearchState | None
    ) -> ChangeJob:
        start = state.candidates[START].result if state else None
        return ChangeJob(
            files=self.changed_files(code),
            seeds=tuple(seeds),
            clean=purpose == "final",
            unit=word_after_metric(self.spec, start) if start else None,
            defers_check=purpose != "final",
        )

    def check_job(self, code: str, seed: int) -> ChangeJob:
        """Returns the job that runs the check on a patch, and does not score it."""
        return ChangeJob(files=self.changed_files(code), seeds=(seed,), only="check")

    def style_job(self, code: str, *, only_formatters: bool = False) -> StyleJob:
        """Returns the job that runs the project's formatters and linters on a patch."""
        files = self.changed_files(code)
        tools = self.style_tools.for_files(path for path in files if files[path])
        wanted = tuple(tool for tool in tools if tool.formats or not only_formatters)
        return StyleJob(files=files, seeds=(0,), tools=wanted)

    def changed_files(self, code: str) -> ChangedFiles:
        """Returns the files that a patch changes, as the sandbox takes them."""
        changed = self.file_set(code).changed
        return {
            path: None if text is None else ChangedFile(self._with_keys(path, text.encode()))
            for path, text in changed.items()
        }

    def _with_keys(self, path: str, content: bytes) -> bytes:
        return keys.for_sandbox(content, Path(self.repository.root, path))

    def probes(self, seed: int) -> list[Probe]:
        return probes_of(self.repository, self.protection.editable, seed)

    def start_error(self, rejected: events.Rejected) -> str:
        hint = self._hint(f"{rejected.error}\n{rejected.detail}")
        return f"On {self.start_name}, {rejected.error}. {hint}".strip()

    def install_hints(self, error: str) -> list[str]:
        hint = self._hint(error)  # Its Python need not be ours.
        return [hint] if hint else []

    def _hint(self, failure: str) -> str:
        lent = [*self.spec.with_keys]
        with contextlib.suppress(KeyError):  # The task may have been made without its files.
            lent += self.snapshot.sizes
        return hidden_path_hint(failure, self.repository, lent) or hint_for(failure)

    def describe(self, environment: Environment) -> dict[str, Any]:
        own: dict[str, Any] = {"task_template": "task-repository.md", "repository": self.context}
        tools = self.style_tools.for_files(self.protection.editable)
        own["style_tools"] = [tool.name for tool in tools if not tool.formats]
        return super().describe(environment) | own


def _check_text(path: str, before: str, after: str) -> None:
    if "\0" in after or len(after) > 2 * MAX_TEXT_BYTES:
        raise InvalidProgram("invalid", f"{path} would not be a text file of a usual size")
    if _lines_with_keys(before) != _lines_with_keys(after):
        raise InvalidProgram("invalid", f"it changes a line of {path} that holds a masked key")
    if parsing.has_blocks(before) and parsing.frozen_parts(before) != parsing.frozen_parts(after):
        raise InvalidProgram("invalid", f"it changes {path} outside the EVOLVE-BLOCK markers")


def _lines_with_keys(text: str) -> list[str]:
    return list(filter(keys.has_mask, text.split("\n"))) if keys.has_mask(text) else []


def text_digest(path: str, text: str) -> str:
    """Hashes a file's text. For Python, comments and layout make no difference."""
    # The repository's own Python may be newer than ours, so a syntax error is left for it to find.
    with contextlib.suppress(InvalidProgram):
        if path.endswith(".py"):
            return parsing.fingerprint(text, is_policy=False)
    return parsing.digest(text)
