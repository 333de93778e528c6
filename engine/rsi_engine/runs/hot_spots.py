"""Defines a hot spot, which is a function that a repository's command spends time in."""

from msgspec import Struct


class HotSpot(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds one function's part of a profile. Stored runs depend on these names."""

    function: str
    path: str
    first_line: int
    last_line: int
    own: float  # The share of the time that went to its own lines, and to libraries that they call.
    total: float  # The same, with the repository's other functions that it calls.
    lines: tuple[tuple[int, float], ...] = ()  # Its busiest lines, each with its share.
    is_editable: bool = True

    @property
    def place(self) -> str:
        """Returns its file and its first line."""
        return f"{self.path}:{self.first_line}"
