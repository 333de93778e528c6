"""Shows the parts of a run's result: the verdict, labelled rows, and the next steps."""

from collections.abc import Sequence

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from rsi_tui.rendering.results import drawing
from rsi_tui.rendering.results.model import Result, Row, Step
from rsi_tui.rendering.text import Palette, one_line


class VerdictView:
    """Draws the verdict to whatever width Rich gives it."""

    def __init__(self, result: Result, colours: Palette) -> None:
        self._result = result
        self._colours = colours

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from drawing.verdict_lines(self._result, options.max_width, self._colours)


def evidence(result: Result, colours: Palette) -> Group:
    """Returns the findings and the other sections, with a blank line between them."""
    parts: list[RenderableType] = []
    for title, rows, table in result.sections:
        if table:
            parts += [Text(), table]
        else:
            parts += [Text(), one_line(title, "bold"), row_grid(rows, colours)]
    return Group(*parts[1:])


def row_grid(rows: Sequence[Row], colours: Palette) -> Table:
    """Lays out rows so that a long text folds beside its label, and nothing is cut."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*drawing.row_parts(row, colours))
    return grid


def next_steps(steps: Sequence[Step], keys: dict[str, str], colours: Palette) -> Text:
    """Lists what to do next, each after its key if `keys` has one for its action."""
    lines = []
    for number, step in enumerate(steps):
        key = keys.get(step.action or "", " ")
        label = "      " if number else "Next  "
        lines.append(
            Text.assemble((label, "bold"), (key, f"bold {colours.warn}"), "  ", step.words)
        )
    return Text("\n").join(lines)
