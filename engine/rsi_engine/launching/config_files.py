"""Reads the options in a `--config` file."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from rsi_engine.config.options import check_file, given_only, options_of
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.requirements import Requirements
from rsi_engine.config.spec import Budget, Evaluation, Models, Spec
from rsi_engine.launching.options import ALL_KEYS, PATH_KEYS, Methods
from rsi_engine.tasks.external.config import is_external_config
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import read_table, user_path


def with_config(given: dict[str, Any], *more: type[Struct]) -> tuple[dict[str, Any], Path | None]:
    """Adds the options in our own `--config` file, or returns the path of another tool's.

    The file may hold the options of `rsi-tui run`, and those of the structs in `more`.
    """
    if "config" not in given:
        return given, None
    path = user_path(given.pop("config"))
    table = given_only(read_table(path))
    if is_external_config(table):
        return given, path
    known = [*ALL_KEYS, *(option.key for struct in more for option in options_of(struct))]
    for key in table:
        if key == "out":
            raise UsageError(f"{path} cannot hold out, since each run needs its own. Use --out.")
        if key not in known:
            raise UsageError(f"{path} has an unknown key {key!r}. {suggest(key, known)}")
    check_file(
        table,
        path,
        Methods,
        Spec,
        Budget,
        Evaluation,
        Models,
        RepositoryOptions,
        Requirements,
        *more,
    )
    for key in table.keys() & {*PATH_KEYS, "patch"}:  # A path in a file is relative to that file.
        table[key] = str(path.parent / user_path(str(table[key])))
    return table | given, None
