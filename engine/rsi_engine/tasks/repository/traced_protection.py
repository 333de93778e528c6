"""Decides, from what the start's command was seen to run, which files belong to the measurement."""

import re
from pathlib import PurePosixPath

from rsi_engine.files.repository import protection as rules
from rsi_engine.files.repository.protection import Protection
from rsi_engine.files.repository.snapshot import Snapshot
from rsi_sandbox.trace_protocol import CommandTrace

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
_IMPORT = re.compile(r"(?m)^\s*(?:from +([\w.]+) +)?import +(\([^)]*\)|[^\n#;]*)")
_MAX_FILES_SCANNED = 3000


def measuring_files(trace: CommandTrace, metric: str) -> dict[str, str]:
    """Returns the files that compute the metric or hold its data, each with the reason."""
    scorers = {place.path for place in (trace.scorer, trace.printer) if place}
    # A script also opens its settings, but a module that only scores or loads data does not.
    readers = {path for path in (*scorers, *trace.data) if trace.loaded.get(path)}
    files = {}
    for path, opener in trace.opened.items():
        if path.endswith(_TABLES) or opener in readers:
            files[path] = "it is data that the command reads"
    files |= dict.fromkeys(trace.data, f"it gives the data that {metric} is computed on")
    if trace.printer:
        files[trace.printer.path] = f"it prints {metric}"
    if trace.scorer:
        files[trace.scorer.path] = f"it computes {metric}"
    return files


def ordinary_source(trace: CommandTrace, protection: Protection) -> list[str]:
    """Returns the files that are named like tests, but that editable code itself imported."""
    editable = set(protection.editable)
    found = []
    for path, importer in trace.loaded.items():  # An importer comes before what it imports.
        if importer in editable and protection.is_locked_for_name(path):
            editable.add(path)
            found.append(path)
    return found


def test_helpers(
    trace: CommandTrace, protection: Protection, snapshot: Snapshot, *, in_packages: bool
) -> dict[str, str]:
    """Returns the Python files that only tests import, such as a reference implementation.

    A package's modules may be its public ones, so they count only if `in_packages` is true.
    """
    python = [path for path in snapshot.sizes if path.endswith(".py")]
    if not trace.loaded or len(python) > _MAX_FILES_SCANNED:
        return {}
    tests = {path for path in python if protection.rule(path) == rules.TEST}
    tests.update(protection.named.get("check", ()))
    editable = set(protection.editable).intersection(python)
    by_tests = _imported_names(tests, snapshot)
    by_source = _imported_names(editable, snapshot)
    helpers = {}
    for path in sorted(editable - trace.loaded.keys()):
        file = PurePosixPath(path)
        is_in_package = str(file.with_name("__init__.py")) in snapshot.sizes
        if file.stem in by_tests - by_source and (in_packages or not is_in_package):
            helpers[path] = "only tests use it"
    return helpers


def _imported_names(paths: set[str], snapshot: Snapshot) -> set[str]:
    statements = (each for path in paths for each in _IMPORT.findall(snapshot.read(path) or ""))
    return {name for parts in statements for name in re.findall(r"\w+", " ".join(parts))}
