"""Guesses, from a folder's files and the installed tools, what the new-run form should offer."""

import contextlib
import os
import re
import shlex
import shutil
from pathlib import Path

_AGENTS = {
    "claude": "claude -p --permission-mode acceptEdits --output-format json",
    "codex": "codex exec --sandbox workspace-write --skip-git-repo-check -",
    "gemini": "gemini --skip-trust --approval-mode auto_edit --output-format json",
}
_SCRIPTS = ("bench*.py", "bench*/*.py", "train*.py", "bench*.sh", "bench*.js")
_RUNNERS = {".py": "python", ".sh": "sh", ".js": "node"}
_MAX_FOLDERS = 200


def commands_for(folder: Path) -> dict[str, str]:
    """Returns a likely `command`, `check` and `setup`, by option. It runs nothing."""
    found: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError):
        if (folder / "Cargo.toml").is_file():
            found |= {"check": "cargo test", "setup": "cargo build --release"}
            found |= {"command": "cargo bench"} if (folder / "benches").is_dir() else {}
        if (folder / "go.mod").is_file():
            found |= {
                "check": "go test ./...",
                "command": "go test -run NONE -bench . -benchtime 100x ./...",
            }
        if any(
            any(folder.glob(pattern))
            for pattern in ("test*.py", "test*/test*.py", "test*/*/test*.py")
        ):
            found["check"] = "python -m pytest -q"
        found |= _targets(folder / "package.json", r'"{}"\s*:\s*"', "npm run")
        found |= _targets(folder / "Makefile", r"(?m)^{}\s*:", "make")
        scripts = (path for pattern in _SCRIPTS for path in sorted(folder.glob(pattern)))
        script = next((path for path in scripts if not path.name.startswith("_")), None)
        if script:
            name = shlex.quote(str(script.relative_to(folder)))
            found.setdefault("command", f"{_RUNNERS[script.suffix]} {name}")
    return found


def installed_agents() -> list[str]:
    return [command for program, command in _AGENTS.items() if shutil.which(program)]


def task_folders() -> list[str]:
    """Names the folders just under the current one that hold a task."""
    with contextlib.suppress(OSError):
        names = sorted(os.listdir())[:_MAX_FOLDERS]  # noqa: PTH208
        marks = ("task.toml", "initial_program.py", "initial.py")
        return [n for n in names if any(os.path.isfile(f"{n}/{mark}") for mark in marks)]  # noqa: PTH113
    return []


def _targets(path: Path, pattern: str, runner: str) -> dict[str, str]:
    text = path.read_text(errors="replace") if path.is_file() else ""
    names = {"check": "check", "test": "check", "benchmark": "command", "bench": "command"}
    return {
        key: f"{runner} {name}"
        for name, key in names.items()
        if re.search(pattern.format(name), text)
    }
