"""Puts lists and counts into words, for messages."""

from collections.abc import Sequence


def some(names: Sequence[str], limit: int = 6) -> str:
    """Lists the first few names, and counts the rest."""
    listed = ", ".join(names[:limit])
    if len(names) > limit:
        return f"{listed} and {len(names) - limit:,} more"
    return listed


def listed(names: Sequence[str]) -> str:
    """Joins names as in `a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, which takes an s unless there is one."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
