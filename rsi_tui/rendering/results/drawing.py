"""Draws the parts of a result as Rich text, for the app and for the terminal."""

from collections.abc import Iterator

from rich.text import Text

from rsi_tui.rendering.diffs import coloured_diff
from rsi_tui.rendering.results.model import Interval, Listing, Result, Row
from rsi_tui.rendering.text import Palette, Tone, one_line, safe

LABEL_WIDTH = 16
_MAX_CHARS = 2000
_MAX_AXIS_WIDTH = 72


def verdict_lines(result: Result, width: int, colours: Palette) -> Iterator[Text]:
    """Yields the title, the scores that it rests on, and the drawing of its interval."""
    yield one_line(result.title, f"bold {colours.of(result.tone)}", _MAX_CHARS)
    if result.grounds:
        yield one_line(result.grounds, limit=_MAX_CHARS)
    if result.interval:
        yield Text()
        width = min(width, _MAX_AXIS_WIDTH)
        yield from interval_lines(result.interval, result.tone, width, colours)


def interval_lines(interval: Interval, tone: Tone, width: int, colours: Palette) -> list[Text]:
    """Draws an interval on an axis, with the baseline named above it and its ends given below."""
    width = max(width, 2)
    numbers = (interval.low, interval.value, interval.high, interval.baseline)
    low, value, high, baseline = (round(interval.position(n) * (width - 1)) for n in numbers)
    # Rounding must not let an interval touch a baseline that it clears.
    if interval.low > interval.baseline:
        low, value, high = (max(column, baseline + 1) for column in (low, value, high))
    elif interval.high < interval.baseline:
        low, value, high = (min(column, baseline - 1) for column in (low, value, high))
    cells = ["·"] * width
    cells[low : high + 1] = "━" * (high - low + 1)
    cells[low] = "┣"
    cells[high] = "┫"
    cells[baseline] = "╋" if low <= baseline <= high else "┃"
    cells[value] = "●"
    axis = Text.assemble(("".join(cells), colours.muted))
    axis.stylize(f"not dim {colours.of(tone)}", low, high + 1)
    return [
        _pointing(interval.baseline_name, baseline, width, colours.muted),
        axis,
        _centred(interval.caption, value, width, colours.of(tone)),
    ]


def _pointing(words: str, column: int, width: int, style: str) -> Text:
    """Joins a label to the column below it, so that it is not read as a statement."""
    if column < width // 2:
        return Text.assemble(" " * column, one_line(f"┌ {words}", style))
    return Text.assemble(one_line(f"{words} ┐".rjust(column + 1), style))


def _centred(words: str, column: int, width: int, style: str) -> Text:
    indent = max(min(column - len(words) // 2, width - len(words)), 0)
    return Text.assemble(" " * indent, one_line(words, style))


def row_parts(row: Row, colours: Palette) -> tuple[Text, Text]:
    """Returns a row's label and its text. The text is coloured too if it is bad news."""
    style = colours.of(row.tone) if row.tone in ("bad", "warn") else ""
    return one_line(row.label, colours.of(row.tone)), one_line(row.text, style, _MAX_CHARS)


def listing_lines(listing: Listing, colours: Palette, *, names_files: bool) -> list[Text]:
    """Returns a diff in colour, or a program's source."""
    if listing.is_diff:
        return list(coloured_diff(listing.lines, colours, names_files=names_files, context=2))
    return [safe(line) for line in listing.lines]
