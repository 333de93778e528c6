"""Defines a run's result as plain text and numbers, with nothing in it about how it is drawn."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rich.table import Table

from rsi_tui.rendering.text import Tone

Action = Literal["apply", "resume", "view", "export", "copy"]


class Row(NamedTuple):
    """Holds one labelled line."""

    label: str
    text: str
    tone: Tone = "plain"


class Section(NamedTuple):
    """Holds rows under a heading, or else a table, which has headings of its own."""

    title: str
    rows: list[Row]
    table: Table | None = None


class Interval(NamedTuple):
    """Holds a measured figure, its interval, and the baseline that it has to clear."""

    low: float
    value: float
    high: float
    baseline: float
    baseline_name: str
    caption: str

    def position(self, number: float) -> float:
        """Places a number between 0 and 1, on an axis that holds the baseline and the interval."""
        left = min(self.low, self.baseline) / 2  # Halved against overflow.
        right = max(self.high, self.baseline) / 2
        return (number / 2 - left) / (right - left) if right > left else 0.0


class Listing(NamedTuple):
    """Holds a unified diff, or a program's source."""

    title: str
    lines: list[str]
    is_diff: bool


class Step(NamedTuple):
    """Holds something to do next, with the app's action for it and the command for it, if any."""

    words: str
    action: Action | None = None
    verb: str = ""
    flags: str = ""


@dataclass
class Result:
    """Answers, in this order: is it better, by how much, is it still right, and what now?"""

    title: str
    tone: Tone
    grounds: str = ""
    interval: Interval | None = None
    sections: list[Section] = field(default_factory=list)
    listing: Listing | None = None
    files: list[Row] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
