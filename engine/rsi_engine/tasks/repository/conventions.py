"""Finds what a project asks of its contributors: written rules, formatters and linters."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rsi_engine.files.excerpts import clipped
from rsi_engine.files.repository.snapshot import Snapshot
from rsi_sandbox.jobs import StyleTool

_RULES_FILE = re.compile(
    r"(?i)((\.github|docs?)/)?(agents|claude|contributing|hacking|style(.?guide)?"
    r"|copilot-instructions)(\.(md|rst|txt))?"
)
_MAX_RULES_CHARS = 8000
_MAX_RULES_FILES = 3
_FEWEST_RULES_CHARS = 40  # A shorter file only points to another.
_SETTINGS_FILE = re.compile(
    r"pyproject\.toml|setup\.cfg|tox\.ini|noxfile\.py|\.pre-commit-config\.yaml|Cargo\.toml"
    r"|(?i:makefile|justfile)|package\.json|\.github/workflows/.*|\.circleci/.*|\.gitlab-ci\.yml"
)
_PYTHON = (".py", ".pyi")
_C = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu")
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx")
_RUST_EDITION = (
    r"""$(sed -n 's/^edition *= *"\([0-9]*\)".*/--edition=\1/p' Cargo.toml | head -n 1)"""
)


class Rules(NamedTuple):
    """Holds the text of one file of rules for contributors."""

    path: str
    text: str


class _Known(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    sign: str  # A project uses the tool if this is in its settings, or in its root's file names.
    probe: str
    command: str
    formats: bool = False


_TOOLS = (
    _Known(
        "ruff format",
        _PYTHON,
        r"\bruff\b",
        "ruff --version",
        'ruff format --force-exclude --stdin-filename "$1"',
        formats=True,
    ),
    _Known(
        "black",
        _PYTHON,
        r"\[tool\.black\]|(?m:id: black$)|\bblack (--check|\.)",
        "black --version",
        'black --quiet --stdin-filename "$1" -',
        formats=True,
    ),
    _Known(
        "rustfmt",
        (".rs",),
        r"Cargo\.toml",
        "rustfmt --version",
        f"rustfmt {_RUST_EDITION}",
        formats=True,
    ),
    _Known("gofmt", (".go",), r"go\.mod", "command -v gofmt", "gofmt", formats=True),
    _Known(
        "clang-format",
        _C,
        r"\.clang-format",
        "clang-format --version",
        'clang-format --assume-filename="$1"',
        formats=True,
    ),
    _Known(
        "prettier",
        _JAVASCRIPT,
        r"prettier",
        "prettier --version",
        'prettier --stdin-filepath "$1"',
        formats=True,
    ),
    _Known(
        "ruff check",
        _PYTHON,
        r"\bruff\b",
        "ruff --version",
        'ruff check --no-fix --force-exclude --output-format=concise "$@"',
    ),
    _Known("flake8", _PYTHON, r"\bflake8\b(?!-)", "flake8 --version", 'flake8 "$@"'),
    _Known(
        "clippy",
        (".rs",),
        r"\bclippy\b",
        "cargo clippy --version",
        "cargo clippy --quiet --workspace --message-format=short",
    ),
    _Known("go vet", (".go",), r"go\.mod", "go version", "go vet ./..."),
)


def contributor_rules(snapshot: Snapshot) -> list[Rules]:
    """Returns files such as AGENTS.md and CONTRIBUTING.md, cut to a length that suits a prompt."""
    paths = sorted(filter(_RULES_FILE.fullmatch, snapshot.sizes), key=lambda p: ("/" in p, p))
    by_text = {(snapshot.read(path) or "").strip(): path for path in reversed(paths)}
    texts = [text for text in reversed(by_text) if len(text) >= _FEWEST_RULES_CHARS]
    rules = []
    room = _MAX_RULES_CHARS
    for place, text in enumerate(texts[:_MAX_RULES_FILES], 1):
        later = sum(map(len, texts[place:_MAX_RULES_FILES]))
        limit = room - min(later, room // 2)
        rules.append(Rules(by_text[text], clipped(text, limit)))
        room -= min(len(text), limit)
    return rules


class StyleTools:
    """Knows which formatters and linters a project's settings name."""

    def __init__(self, snapshot: Snapshot) -> None:
        names = [path for path in snapshot.sizes if "/" not in path]
        texts = [snapshot.read(p) or "" for p in filter(_SETTINGS_FILE.fullmatch, snapshot.sizes)]
        settings = re.sub(r"(?m)(^|\s)#.*", "", "\n".join([*names, *texts]))
        named = {each.name: each for each in _TOOLS if re.search(each.sign, settings)}
        if "black" in named:  # Such a project only lints with ruff, and the two can disagree.
            named.pop("ruff format", None)
        self._named = list(named.values())

    def for_files(self, paths: Iterable[str]) -> list[StyleTool]:
        """Returns each tool that any of these files is for."""
        paths = sorted(paths)
        tools = []
        for known in self._named:
            own = tuple(path for path in paths if path.endswith(known.suffixes))
            if own:
                tool = StyleTool(
                    name=known.name,
                    probe=known.probe,
                    command=known.command,
                    formats=known.formats,
                    paths=own,
                )
                tools.append(tool)
        return tools
