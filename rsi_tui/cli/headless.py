"""Follows a run without the app, printing lines of text or JSON until its engine ends."""

import asyncio
import contextlib
import time
from collections.abc import Collection

import msgspec
from rich.live import Live
from rich.text import Text

from rsi_engine.core.events import Event
from rsi_engine.core.state import RunState
from rsi_engine.runner.launch import failure_of
from rsi_engine.storage.reader import open_reader
from rsi_engine.storage.run_folder import RunFolder
from rsi_tui.cli import terminal
from rsi_tui.rendering import overview, text
from rsi_tui.rendering.narration import describe_event
from rsi_tui.rendering.run_kinds import view_of

_POLL_SECONDS = 0.1
_PROGRESS_LINE_SECONDS = 30
_COLOURS = text.Palette()


async def follow(folder: RunFolder, *, after: int, skip: Collection[int], as_json: bool) -> None:
    """Prints the events after number `after`. Text output leaves out the numbers in `skip`."""
    console = terminal.console()
    has_bar = console.is_terminal and not as_json

    def print_event(event: Event, state: RunState) -> None:
        if event.seq <= after:
            return
        if as_json:
            terminal.show_json(msgspec.to_builtins(event), indent=None)
        elif event.seq not in skip and view_of(state).is_printed(event):
            console.print(describe_event(event, state, _COLOURS))

    live = Live(console=console, auto_refresh=False, transient=True)
    async with open_reader(folder) as reader:
        with live if has_bar else contextlib.nullcontext():
            last_line = time.monotonic()
            await reader.catch_up(print_event)
            while reader.is_live:
                if has_bar:
                    live.update(_progress_line(reader.state), refresh=True)
                elif not as_json and time.monotonic() - last_line > _PROGRESS_LINE_SECONDS:
                    console.print(_progress_line(reader.state))
                    last_line = time.monotonic()
                await asyncio.sleep(_POLL_SECONDS)
                await reader.catch_up(print_event)
        terminal.show("", *overview.result(reader), stderr=as_json)
        if error := failure_of(folder, reader.state):
            raise error


def _progress_line(state: RunState) -> Text:
    share, words = overview.progress(state, is_live=True)
    bar, scores = overview.progress_bar(share, 12, _COLOURS), overview.best_scores(state, _COLOURS)
    return Text.assemble(bar, words, "  ", scores, no_wrap=True, overflow="ellipsis")
