"""Follows a run without the app, printing lines of text or JSON until its engine ends."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Iterable

import msgspec
from rich.live import Live
from rich.text import Text

from rsi_engine.launching.launch import failure_of
from rsi_engine.runs.events import Event
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.storage.reader import open_reader
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_tui.cli import terminal
from rsi_tui.cli.printed_result import print_result
from rsi_tui.rendering import overview, text
from rsi_tui.rendering.printed_log import PrintedLog
from rsi_tui.rendering.run_kinds import view_of

_POLL_SECONDS = 0.1
_PROGRESS_LINE_SECONDS = 30
_COLOURS = text.Palette()


async def follow(folder: RunFolder, *, after: int, skip: Collection[int], as_json: bool) -> None:
    """Prints the events after number `after`. Text output leaves out the numbers in `skip`."""
    console = terminal.console()
    has_bar = console.is_terminal and not as_json
    log = PrintedLog()

    def print_lines(lines: Iterable[Text]) -> None:
        for line in lines:
            console.print(line)

    def print_event(event: Event, state: RunState) -> None:
        if event.seq <= after:
            return
        if as_json:
            terminal.show_json(msgspec.to_builtins(event), indent=None)
        elif event.seq not in skip:
            print_lines(log.lines_for(event, state))

    live = Live(console=console, auto_refresh=False, transient=True)
    async with open_reader(folder) as reader:
        with live if has_bar else contextlib.nullcontext():
            last_line = time.monotonic()
            await reader.catch_up(print_event)
            while reader.is_live:
                if has_bar:
                    live.update(_progress_line(reader.state), refresh=True)
                if not as_json and time.monotonic() - last_line > _PROGRESS_LINE_SECONDS:
                    print_lines(log.due())
                    print_lines([] if has_bar else [_progress_line(reader.state)])
                    last_line = time.monotonic()
                await asyncio.sleep(_POLL_SECONDS)
                await reader.catch_up(print_event)
        print_lines(log.due())
        terminal.show("", stderr=as_json)
        print_result(reader, stderr=as_json)
        error = failure_of(folder, reader.state)
        if error:
            raise error


def _progress_line(state: RunState) -> Text:
    share, words = overview.progress(state, is_live=True)
    bar = overview.progress_bar(share, 12, _COLOURS)
    scores = overview.best_scores(state, _COLOURS)
    count = len(state.candidates.failed)
    failed = f" · {count:,} failed" if count else ""
    cost = f"  {view_of(state).cost()}" if state.usage.total.calls else ""
    return Text.assemble(bar, words, failed, "  ", scores, cost, no_wrap=True, overflow="ellipsis")
