"""How one program differs from another."""

import difflib

from rsi_engine.core.candidates import Candidate

_MOST_LINES = 5000
"""difflib takes time that grows with their square."""


def diff_lines(before: Candidate, after: Candidate) -> list[str]:
    old, new = ((each.code or "").split("\n") for each in (before, after))
    lines = [
        *difflib.unified_diff(
            old[:_MOST_LINES], new[:_MOST_LINES], before.id, after.id, lineterm=""
        )
    ]
    is_cut = max(len(old), len(new)) > _MOST_LINES
    return lines + [f"@@ Only the first {_MOST_LINES:,} lines are compared. @@"] * is_cut
