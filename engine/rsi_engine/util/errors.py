"""Errors that are shown to the user as they are. Each names its cause, and the fix if any."""

import difflib
from collections.abc import Iterable


class RunError(Exception):
    """Something that a run needs has failed."""

    exit_code = 1
    is_final = False
    """Whether a resume would only end the same way."""


class UsageError(RunError):
    """Bad usage or input."""

    exit_code = 2


def suggest(typed: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that helps with a misspelt name."""
    names = list(known)
    if close := difflib.get_close_matches(typed.lower(), names, n=1, cutoff=cutoff):
        return f"Did you mean {close[0]}?"
    return f"Choose from {', '.join(names)}."
