"""Draws line and scatter plots as Rich text. No other module uses plotext."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from rich.color import Color
from rich.style import Style
from rich.text import Text

from rsi_tui.rendering import text

Point = tuple[float, float]
GREY = "#808080"
SERIES_COLOURS = ("#3b9ae1", "#e8833a", "#3fae6b", "#d1559e", "#9a7be0", "#b5a62b", "#2fb3b3")
"""These colours are legible on both dark and light backgrounds."""
_MAX_VALUE = 1e150


class Series(NamedTuple):
    """Holds points to draw in one colour, either joined by a line or each as a marker."""

    points: Sequence[Point]
    colour: str
    marker: Literal["line", "·", "◆", "◉", "●", "░"] = "line"


def plot(
    series: Sequence[Series],
    width: int,
    height: int,
    *,
    whole_x: bool = False,
    x_marks: Mapping[float, str] | None = None,
) -> Text:
    """Draws the series in order.

    `whole_x` says that the x-axis counts things, and `x_marks` replaces its numbers with labels.
    """
    import plotext  # It takes a quarter of a second to load, so only code that plots waits for it.

    # A NaN in a line aborts the whole process.
    drawn = []
    for each in series:
        kept = [(x, y) for x, y in each.points if abs(x) < _MAX_VALUE and abs(y) < _MAX_VALUE]
        if kept:
            drawn.append(each._replace(points=kept))
    if not drawn or width < 20 or height < 5:
        return Text()
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.plot_size(width, height)
    figure.theme("colorless")
    grey = plotext.pixel(foreground=_rgb(GREY))
    figure.axes(pixel=grey)
    for axis, name, max_gaps in ((0, "x", width // 10), (1, "y", height * 2 // 5)):
        low, high = _axis_limits([point[axis] for each in drawn for point in each.points])
        marks = ticks(low, high, max(2, max_gaps), 1 if whole_x and name == "x" else 0)
        labels = [_tick_label(mark, marks) for mark in marks]
        if x_marks and name == "x":
            marks = list(x_marks)
            labels = list(x_marks.values())
            low, high = _axis_limits([*marks, *(x for each in drawn for x, _ in each.points)])
        ruler = figure.ruler(name)
        ruler.lim(low, high)
        ruler.ticks(marks, labels)
        ruler.pixel(grey)
    for points, colour, marker in drawn:
        symbol = "braille" if marker == "line" else marker
        symbol_style = plotext.marker(symbol, plotext.pixel(foreground=_rgb(colour)))
        signal = figure.signal([x for x, _ in points], [y for _, y in points], marker=symbol_style)
        figure.draw(signal.lines() if marker == "line" else signal)
    picture = Text.from_ansi(figure.build().string(), no_wrap=True)
    # plotext paints its axes on white, whatever the terminal's own background is.
    colours = ((s, s.style.color) for s in picture.spans if isinstance(s.style, Style))
    picture.spans = [span._replace(style=Style(color=colour)) for span, colour in colours]
    return picture


def ticks(low: float, high: float, max_gaps: int, min_step: float = 0) -> list[float]:
    """Returns round numbers from `low` to `high`, with at most `max_gaps` gaps between them."""
    rough = max((high - low) / max_gaps, min_step)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * n for n in (1, 2, 5, 10, 20) if unit * n >= rough)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)] or [low]


def _axis_limits(values: list[float]) -> tuple[float, float]:
    low = min(values)
    high = max(values)
    is_flat = high - low <= max(1e-9 * abs(high), 1e-100)
    return (low, high + max(1.0, abs(high) / 10)) if is_flat else (low, high)


def _tick_label(mark: float, marks: list[float]) -> str:
    if 1e4 <= marks[-1] < 1e12 and len({text.compact(each) for each in marks}) == len(marks):
        return text.compact(mark)
    return f"{mark + 0.0:.10g}"


def _rgb(colour: str) -> tuple[int, ...]:
    return tuple(Color.parse(colour).get_truecolor())
