"""Reads a repository's `rsi.toml`, which says how it is measured.

The repository may be someone else's, so the file can name no model, agent, URL or sandbox.
"""

import os
from pathlib import Path
from typing import Any

from rsi_engine.config.options import check_file, given_only, options_of
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.requirements import Requirements
from rsi_engine.config.spec import Evaluation
from rsi_engine.launching.options import ALL_KEYS
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import decode, parse_table, read_table, user_path
from rsi_engine.util.git import GitFailed, git

NAME = "rsi.toml"
_KEYS = [each.key for each in (*options_of(RepositoryOptions), *options_of(Requirements))]
_KEYS.append("metric")


def read_options(folder: str, commit: str | None = None) -> dict[str, Any]:
    """Returns the options of a folder's file, if it has one. A commit's version comes first."""
    path = user_path(folder) / NAME
    table = _in_commit(path, commit) if commit else None
    if table is None:
        table = read_table(path) if os.path.isfile(path) else {}  # noqa: PTH113 (long names)
    for key in table:
        if key in (*ALL_KEYS, "config", "out") and key not in _KEYS:
            flag = f"--{key.replace('_', '-')}"
            raise UsageError(
                f"{path} may only describe the measurement, since a repository may be someone "
                f"else's. Take out {key}, and give {flag} yourself."
            )
        if key not in _KEYS:
            raise UsageError(f"{path} has an unknown key {key!r}. {suggest(key, _KEYS)}")
    check_file(table, path, RepositoryOptions, Requirements, Evaluation)
    return given_only(table)


def _in_commit(path: Path, commit: str) -> dict[str, Any] | None:
    try:
        content = git(path.parent, "cat-file", "blob", f"{commit}:./{NAME}")
    except GitFailed:
        return None
    return parse_table(decode(content), Path(f"{commit[:10]}:{NAME}"))
