"""Computes the unified diff between the programs of two candidates."""

import difflib

from rsi_engine.core.candidates import Candidate

_MAX_LINES = 5000  # difflib's time grows with the square of the number of lines.


def diff_lines(before: Candidate, after: Candidate) -> list[str]:
    old, new = (before.code or "").split("\n"), (after.code or "").split("\n")
    compared = old[:_MAX_LINES], new[:_MAX_LINES]
    diff = difflib.unified_diff(*compared, before.id, after.id, lineterm="")
    if max(len(old), len(new)) > _MAX_LINES:
        return [*diff, f"@@ Only the first {_MAX_LINES:,} lines are compared. @@"]
    return list(diff)
