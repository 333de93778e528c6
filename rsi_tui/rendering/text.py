"""Formats numbers, paths and tables, and makes untrusted text safe to show in a terminal.

Whatever a model or a user wrote must pass through `safe` or `one_line`.
"""

import math
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from rich.table import Table
from rich.text import Text

from rsi_engine.util.amounts import amount
from rsi_engine.util.words import counted as counted

# Control characters, the marks that reorder or break a line, and lone surrogates.
_UNSAFE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONG_LINE = re.compile(r"^(.{2000}).+$", re.MULTILINE)
_LINE_BREAKS = re.compile(r" *[\t\n\r][\t\n\r ]*")
_BARS = "▁▂▃▄▅▆▇█"

Tone = Literal["good", "bad", "warn", "muted", "plain"]


class Palette(NamedTuple):
    """Holds a style for each meaning. The defaults suit any terminal; the app uses its theme's."""

    good: str = "green"
    bad: str = "red"
    warn: str = "yellow"
    accent: str = "cyan"
    muted: str = "dim"

    def of(self, tone: Tone) -> str:
        """Returns the style for a tone, which is no style for `plain`."""
        return "" if tone == "plain" else str(getattr(self, tone))

    def status(self, status: str) -> Text:
        """Shows a run's status with a glyph, so that it can be read without colour."""
        glyph, style = {
            "running": ("●", self.accent),
            "paused": ("‖", self.warn),
            "finished": ("✓", self.good),
            "stopped": ("■", self.warn),
            "interrupted": ("!", self.warn),
        }.get(status, ("✗", self.bad))
        return Text.assemble((f"{glyph} {status}", style))


def printable(text: str) -> str:
    """Replaces characters that could control a terminal, and shortens very long lines."""
    text = _LONG_LINE.sub(r"\1…", text.replace("\r\n", "\n"))
    return _UNSAFE.sub("\ufffd", text).expandtabs(4)


def safe(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))


def one_line(text: str, style: str = "", limit: int = 300) -> Text:
    return safe(_LINE_BREAKS.sub(" ", text[:limit]) + ("…" if len(text) > limit else ""), style)


def score(value: float | None) -> str:
    return "–" if value is None else f"{value + 0.0:.6g}"


def rough_score(value: float | None) -> str:
    """Writes a score whose noise is not known, for a list of runs."""
    return "–" if value is None else amount(value, None)


def dollars(cost: float | None) -> str:
    if cost is None:
        return "price unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(max(seconds, 0)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d"
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def compact(count: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= 0.9995 * size:
            return f"{count / size:.3g}{unit}"
    return f"{count:g}"


def sparkline(values: Sequence[float]) -> str:
    halves = [value / 2 for value in values if math.isfinite(value)]  # Halved against overflow.
    low = min(halves, default=0)
    span = max(halves, default=0) - low
    return "".join(_BARS[round((v - low) / span * 7) if span else 0] for v in halves)


def short_path(path: Path) -> str:
    """Returns the path relative to the working folder, if it lies inside that folder."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith(("..", "-")) else relative


def command(verb: str, run: Path) -> str:
    return f"rsi-tui {verb} {shlex.quote(short_path(run))}"


def cell(content: Text | str, width: int, style: str = "", *, right: bool = False) -> Text:
    """Pads or shortens the content to exactly `width` columns, and adds a space after it."""
    fitted = Text.assemble((content, style)) if isinstance(content, str) else content.copy()
    fitted.truncate(width, overflow="ellipsis")
    fitted.align("right" if right else "left", width)
    return fitted + " "


def number_cell(content: Text | str, width: int, style: str = "") -> Text:
    """Aligns a number to the right of `width` columns. A longer one is never cut."""
    return cell(content, max(width, len(content)), style, right=True)


def table(*headers: str) -> Table:
    """Makes an empty table. A header that starts with `>` makes a right-aligned column."""
    rows = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        rows.add_column(header.lstrip(">"), justify="right" if header[0] == ">" else "left")
    return rows


def setting(value: object) -> str:
    """Shows a hyperparameter as its flag takes it."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).lower()
