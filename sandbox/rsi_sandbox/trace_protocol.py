"""Defines what a sandbox reports when it has watched what a repository's command runs."""

from msgspec import Struct


class Place(Struct, frozen=True):
    """Names a function of the repository. The code at the top of a file is `<module>`."""

    path: str
    function: str

    def __str__(self) -> str:
        return self.path if self.function == "<module>" else f"{self.function}() in {self.path}"


class CommandTrace(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Answers a `TraceJob`. But for `caches`, it covers Python alone."""

    loaded: dict[str, str] = {}
    """Maps each file of code that ran to the file that first imported it, or to "" if none did."""
    opened: dict[str, str] = {}  # Maps each other file that was read to the file that opened it.
    called: tuple[str, ...] = ()  # The files whose functions ran. Only a metric's trace has them.
    printer: Place | None = None  # Where the metric's last value was printed.
    scorer: Place | None = None  # The function that first returned that value, or else the printer.
    data: tuple[str, ...] = ()  # The files that made, or that hold, what the scorer was given.
    rows: int | None = None  # The length that two of the scorer's arguments share.
    reads_clock: bool = True  # It is False only if the command is known to time nothing.
    runs_for_set_time: bool = False  # Whether it does less work when it is slowed down.
    caches: tuple[str, ...] = ()
    """Holds the ignored paths that editable code would make, if they were not there already."""
