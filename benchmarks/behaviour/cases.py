"""The labels and the prepared cases, which are kept outside this repository."""

import json
import os
import sys
from pathlib import Path

from benchmarks.behaviour import algotune


def folder() -> Path:
    """Return the folder that holds the labels, the cases and the results."""
    path = Path(os.environ.get("CASES", "~/.cache/rsi-tui/algotune")).expanduser()
    if not path.is_absolute():
        sys.exit("Set CASES to an absolute path.")
    return path


def case_folder(name: str, task: str) -> Path:
    """Return the folder of one case's repository, patch and label."""
    return folder() / algotune.half(task) / name


def python() -> Path:
    """Return the interpreter that has the tasks' libraries."""
    return algotune.existing_path("ALGOTUNE_PYTHON", "a Python that has the tasks' libraries")


def load_labels() -> dict:
    """Return what is known so far, under `tasks` and `solutions`."""
    path = folder() / "labels.json"
    if not path.exists():
        return {"tasks": {}, "solutions": {}}
    return json.loads(path.read_text())


def save_label(section: str, name: str, entry: dict) -> None:
    """Add one task or one solution to the labels."""
    labels = load_labels()
    labels[section][name] = entry
    write_json(folder() / "labels.json", labels)


def write_json(path: Path, value: object) -> None:
    """Write a file that is whole even if the benchmark is interrupted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, indent=2) + "\n")
    partial.replace(path)
