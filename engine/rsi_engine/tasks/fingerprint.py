"""Hashes what a run's scores depend on, so that scores from two scorers are never compared."""

import hashlib
import os
from pathlib import Path

from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.tasks.files import read_stored_files
from rsi_engine.util.errors import UsageError


def scorer_fingerprint(folder: RunFolder, state: RunState) -> str:
    """Hashes the run's copy of its task. Data that is too large to copy counts by size and date."""
    digest = hashlib.sha256()
    for name, content in read_stored_files(folder.task).items():
        is_editors = Path(name).name.startswith(".") or name.endswith("~")  # A backup or swap file.
        is_folder = name.endswith("/")
        if not (is_editors or is_folder):
            digest.update(os.fsencode(name) + hashlib.sha256(content).digest())
    for name, place in state.task.mounted.items():
        for path in [Path(place), *sorted(Path(place).rglob("*"))]:
            if path.is_file():
                status = path.stat()
                digest.update(os.fsencode(f"{name} {path} {status.st_size} {int(status.st_mtime)}"))
    return digest.hexdigest()[:16]


def checked_fingerprint(folder: RunFolder, state: RunState) -> str:
    """Returns the fingerprint, or raises `UsageError` if the run's scores came from another."""
    fingerprint = scorer_fingerprint(folder, state)
    # Missing data gets a clearer error when the sandbox starts.
    is_all_there = all(Path(place).exists() for place in state.task.mounted.values())
    if state.engine.scorer not in ("", fingerprint) and is_all_there:
        places = " or ".join([str(folder.task), *list(state.task.mounted.values())[:3]])
        error = UsageError(
            f"The task has changed since this run was scored, in {places}. Old and new scores "
            f"would not compare. Undo the change, or score the best programs anew with: "
            f"rsi-tui fork {state.id}"
        )
        error.is_final = True
        raise error
    return fingerprint
