"""Defines what a sandbox reports when it has compared a candidate's calls with the start's."""

from typing import Literal

from msgspec import Struct


class Counterexample(Struct, frozen=True):
    """Holds a call on which a candidate does not do what the start does."""

    text: str  # One line, for the user and for a model.
    data: bytes  # At most 256 kB, by which a sandbox replays it. Only a sandbox may open it.


class UnrunBlock(Struct, frozen=True):
    """Holds added lines, in one function, that no compared call ran."""

    path: str
    first_line: int
    last_line: int
    function: str
    kind: Literal["code", "handler", "raise", "early exit", "fallback"]
    """Is `code`, unless the block only handles an exception, raises one, or leaves at once.

    A `fallback` is for a type that no caller gives, an input on which the start crashes, or
    another machine.
    """


class CallsReport(Struct, frozen=True, kw_only=True):
    """Answers a `CallsJob`. If a known counterexample holds, no other field is filled in."""

    counterexample: Counterexample | None = None
    recorded: int = 0  # How many of the command's and the check's own calls agreed.
    fresh: int = 0  # How many made-up or suggested calls agreed.
    skipped: dict[str, int] = {}  # How many recorded calls could not be compared, by reason.
    changed_lines: int = 0  # Added lines inside Python functions, but for those compiled by a JIT.
    changed_lines_run: int = 0  # How many of those ran in calls that agreed.
    unrun: tuple[UnrunBlock, ...] = ()
    repeats_only: str = ""  # A sentence, if the gain comes only from the command repeating a call.
    not_checked: str = ""  # Why nothing could be compared, if nothing could.
    examples: tuple[str, ...] = ()  # A few recorded calls, as text for a prompt.
