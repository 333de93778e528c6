"""Reads a task's fixed sets of instances: for the search, for validation, and held out."""

import glob
import posixpath
from pathlib import Path
from typing import Any

from rsi_engine.config.seeds import MAX_SEEDS
from rsi_engine.util.errors import UsageError

KEYS = ("instances", "validation_instances", "heldout_instances")


def read_instances(table: dict[str, Any], toml: Path) -> list[tuple[str, ...]]:
    """Returns the three sets of names in a `task.toml`. They are empty if it uses seeds."""
    sets = {key: _names(table[key], key, toml) for key in KEYS if key in table}
    if sets and "instances" not in sets:
        raise UsageError(f"{toml} has {next(iter(sets))}, so it also needs instances.")
    for key in ("seeds", "heldout_seeds"):
        if sets and key in table:
            raise UsageError(f"{toml} has both instances and {key}. Remove {key}.")
    owners: dict[str, str] = {}
    for key, names in sets.items():
        for name in names:
            owner = owners.setdefault(posixpath.normpath(name), key)
            if owner != key:
                raise UsageError(f"In {toml}, {name!r} is in both {owner} and {key}.")
    if len(owners) > MAX_SEEDS:
        raise UsageError(f"{toml} names over {MAX_SEEDS:,} instances, which is the limit.")
    return [sets.get(key, ()) for key in KEYS]


def _names(given: Any, key: str, toml: Path) -> tuple[str, ...]:
    if isinstance(given, str):
        return _matching_files(given, key, toml)
    if not isinstance(given, list) or any(type(name) not in (str, int) for name in given):
        raise UsageError(f"In {toml}, {key} must be a list of names, or a glob.")
    if key == "instances" and not given:
        raise UsageError(f"In {toml}, instances is empty.")
    return tuple(dict.fromkeys(map(str, given)))


def _matching_files(given: str, key: str, toml: Path) -> tuple[str, ...]:
    pattern = given.strip().replace("\\", "/")
    if pattern.startswith("/") or ".." in pattern.split("/"):
        raise UsageError(f"In {toml}, {key} must lie inside the task's folder.")
    found = glob.glob(pattern, root_dir=toml.parent, recursive=True)  # noqa: PTH207 (skips dotfiles)
    if not found:
        advice = 'Give a glob such as "cases/*.txt", or a list of names in brackets.'
        raise UsageError(f"In {toml}, {key} = {given!r} matches no file. {advice}")
    return tuple(sorted(map(posixpath.normpath, found)))
