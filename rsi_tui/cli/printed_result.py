"""Prints a run's result: at the end of a run, and for `rsi-tui show`."""

import shlex
from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.text import Text

from rsi_engine.runs.storage.reader import RunReader
from rsi_engine.tasks.registry import task_of
from rsi_tui.cli import terminal
from rsi_tui.rendering import text
from rsi_tui.rendering.results import drawing
from rsi_tui.rendering.results.building import result_of
from rsi_tui.rendering.results.model import Listing, Row, Step
from rsi_tui.rendering.run_kinds import view_of
from rsi_tui.rendering.text import Palette, one_line

_COLOURS = Palette()
_MAX_LISTED_LINES = 30


def print_result(reader: RunReader, *, stderr: bool = False) -> None:
    """Prints the result of a run that has ended, or that the user has stopped watching."""
    width = terminal.console(stderr=stderr).width
    terminal.show(*_parts(reader, width), stderr=stderr)


def _parts(reader: RunReader, width: int) -> Iterator[RenderableType]:
    task = task_of(reader.state.task, reader.folder.read_task_file)
    result = result_of(reader.state, task, reader.folder, reader.status)
    yield Text("\n").join(drawing.verdict_lines(result, width, _COLOURS))
    for title, rows, table in result.sections:
        if table:
            yield from (Text(), table)
        else:
            yield _block(title, map(_line, rows))
    if result.listing:
        yield _listing(result.listing, names_files=bool(reader.state.task.repository))
    yield Text()
    yield Text("\n").join(map(_line, result.files))
    if result.steps:
        yield _block("Next", (_step_line(step, reader) for step in result.steps))


def print_report(reader: RunReader) -> None:
    """Prints a run's tables and its history, and then its result."""
    state = reader.state
    view = view_of(state)
    rows = [Row("Task", state.task.name), Row("Method", view.setting())]
    if state.origin:
        count = text.counted(len(state.origin.programs), "program")
        rows.append(Row("Forked", f"from {state.origin.run}, with {count} ({state.origin.path})"))
    for proposals, words in state.changes:
        rows.append(Row("Changed", f"after {text.counted(proposals, 'proposal')}: {words}"))
    if state.engine.stopped and reader.status == "failed":
        rows.append(Row("Error", state.engine.stopped.reason, "bad"))
    terminal.show(*view.details(), *map(_line, rows), "")
    print_result(reader)


def _block(title: str, lines: Iterable[Text]) -> Text:
    return Text("\n").join([Text(), one_line(title, "bold"), *lines])


def _line(row: Row) -> Text:
    """Lays out a row as a line and not in a table, so that a long path is never folded."""
    label, words = drawing.row_parts(row, _COLOURS)
    label.pad_right(max(drawing.LABEL_WIDTH - label.cell_len, 1))
    return label + words


def _listing(listing: Listing, *, names_files: bool) -> Text:
    lines = drawing.listing_lines(listing, _COLOURS, names_files=names_files)
    hidden = len(lines) - _MAX_LISTED_LINES
    if hidden > 1:
        lines[_MAX_LISTED_LINES:] = [Text(f"… and {hidden:,} more lines", _COLOURS.muted)]
    return _block(listing.title, lines)


def _step_line(step: Step, reader: RunReader) -> Text:
    if not step.verb:
        return Text(f"{step.words}.")
    run = min(text.short_path(reader.folder.path), reader.state.id, key=len)
    command = f"rsi-tui {step.verb} {shlex.quote(run)} {step.flags}".rstrip()
    return Text.assemble(f"{step.words}: ", one_line(command, _COLOURS.accent, 2000))
