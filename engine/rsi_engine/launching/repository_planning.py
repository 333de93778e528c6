"""Loads a repository as a task for a plan, and checks that the plan's settings suit it."""

from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.config.options import convert_known, options_of
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.spec import Evaluation, Spec
from rsi_engine.files.parsing import MAX_PROGRAM_BYTES
from rsi_engine.tasks.base import LoadedTask
from rsi_engine.tasks.repository.loading import check_editable, load_repository
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import read_verbatim


def load_if_repository(
    typed: str, given: dict[str, Any], program: Path | None, *, is_search: bool
) -> LoadedTask | None:
    """Takes the repository's options out of `given`. Returns None if there is no `--command`."""
    if "command" not in given:
        for option in options_of(RepositoryOptions):
            if option.key in given and option.key != "param":  # One file has settings too.
                raise UsageError(f"{option.flag} is for a repository, so it needs --command.")
        return None
    options = RepositoryOptions(**convert_known(RepositoryOptions, given))
    if program and is_search:
        raise UsageError("A repository starts from its own files, so it takes no --program.")
    metric = convert_known(Evaluation, dict(given)).get("metric")
    loaded = load_repository(typed, options, metric)
    if program is None:
        return loaded
    patch = read_verbatim(program, MAX_PROGRAM_BYTES)
    return loaded._replace(task=msgspec.structs.replace(loaded.task, program=patch))


def check_search(task: RepositoryTask, spec: Spec) -> None:
    """Raises `UsageError` if a search could not work."""
    check_editable(task.repository, task.snapshot, task.protection)
    if not task.spec.metric and spec.concurrency != 1:
        raise UsageError("Timings run one at a time, so --concurrency needs --metric.")
    task.tunables.notes(spec)  # It raises if there is nothing to tune.
