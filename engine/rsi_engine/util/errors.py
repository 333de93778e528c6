"""Defines the errors that are shown to the user as they are, each naming its cause and fix."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class RunError(Exception):
    """Something that a run needs has failed."""

    exit_code = 1
    is_final = False  # It is true if resuming the run would only fail in the same way.


class UsageError(RunError):
    """The user's options or input files are wrong."""

    exit_code = 2


@contextlib.contextmanager
def explaining_os_errors(failure: str, kind: type[RunError] = RunError) -> Iterator[None]:
    """Turns an `OSError` into an error that says `failure`, followed by the system's reason."""
    try:
        yield
    except OSError as error:
        raise kind(f"{failure}: {error.strerror}.") from error


def suggest(typed: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the known name closest to a misspelt one, or all of them."""
    names = list(known)
    close = difflib.get_close_matches(typed.lower(), names, n=1)
    if close:
        return f"Did you mean {close[0]}?"
    return f"Choose from {', '.join(names)}."


def describe_os_error(error: OSError) -> str:
    """Returns a sentence that gives the system's reason, and the file if there is one."""
    cause = error.strerror or str(error) or type(error).__name__
    if error.filename:
        return f"Cannot use {str(error.filename)[:300]}: {cause}."
    return f"{cause}."
