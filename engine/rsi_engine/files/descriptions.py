"""Says in one line what a change does to a program's text, for changes that come without one."""

import re

from rsi_engine.files.excerpts import on_one_line
from rsi_engine.files.patches import Hunk, common_length, hunks_of

_MAX_SNIPPET_CHARS = 36
_MAX_NAMED = 3
_OWN_WORDS = re.compile(r"(^|: )(\+\d+ −\d+ lines |(\S+:|line )\d+: `).*")
_TOKEN = re.compile(r"\s*(?:[\w.]+|\S)")


def describe_diff(diff: str, *, names_files: bool) -> str:
    """Quotes a change to one line, and counts a larger one."""
    return _describe(hunks_of(diff), names_files=names_files)


def without_diff_description(description: str) -> str:
    """Returns what someone wrote before any text of `describe_diff`, which trimming can outdate."""
    return _OWN_WORDS.sub("", description)


def describe_hunk(hunk: Hunk) -> str:
    """Does what `describe_diff` does, for one run of changed lines."""
    return _describe([hunk], names_files=True)


def _describe(hunks: list[Hunk], *, names_files: bool) -> str:
    if not hunks:
        return "changes nothing"
    first = hunks[0]
    place = f"{first.path}:{first.start + 1}" if names_files else f"line {first.start + 1}"
    if len(hunks) == 1 and len(first.old) == len(first.new) == 1:
        return f"{place}: {_within_line(first)}"
    added = sum(len(hunk.new) for hunk in hunks)
    removed = sum(len(hunk.old) for hunk in hunks)
    paths = list(dict.fromkeys(hunk.path for hunk in hunks))
    where = f"in {', '.join(paths[:_MAX_NAMED])}" if names_files else f"from {place}"
    lines = [line.strip() for hunk in hunks for line in hunk.new if line.strip()]
    example = f", such as `{_snippet(max(lines[:20], key=len))}`" if lines else ""
    return f"+{added} −{removed} lines {where}{example}"


def _within_line(hunk: Hunk) -> str:
    """Quotes the tokens that change, after two that do not."""
    old = _TOKEN.findall(hunk.old[0])
    new = _TOKEN.findall(hunk.new[0])
    head = max(common_length(old, new) - 2, 0)
    tail = common_length(old[head + 2 :][::-1], new[head + 2 :][::-1])
    before = "".join(old[head : len(old) - tail])
    after = "".join(new[head : len(new) - tail])
    return f"`{_snippet(before)}` → `{_snippet(after)}`"


def _snippet(text: str) -> str:
    return on_one_line(text, _MAX_SNIPPET_CHARS)
