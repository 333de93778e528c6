"""`--no-ui`: follows a run as lines of text, or of JSON, until its engine ends."""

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
from rsi_engine.storage.reader import RunReader, open_reader
from rsi_engine.storage.run_folder import RunFolder
from rsi_tui import overview, terminal, text
from rsi_tui.narration import is_headline, narrate

_POLL_SECONDS = 0.1
_PROGRESS_LINE_SECONDS = 30
_COLOURS = text.Palette()


async def follow(folder: RunFolder, *, after: int, said: Collection[int], as_json: bool) -> None:
    """Shows events past number `after`. Those in `said` have been given as notices already."""
    console = terminal.console()
    has_bar = console.is_terminal and not as_json

    def tell(event: Event, state: RunState) -> None:
        if event.seq <= after:
            return
        if as_json:
            terminal.show_json(msgspec.to_builtins(event), indent=None)
        elif event.seq not in said and is_headline(event, state):
            console.print(narrate(event, state, _COLOURS))

    live = Live(console=console, auto_refresh=False, transient=True)
    async with open_reader(folder) as reader:
        with live if has_bar else contextlib.nullcontext():
            last_line = time.monotonic()
            await reader.catch_up(tell)
            while reader.is_live:
                if has_bar:
                    live.update(_progress(reader.state), refresh=True)
                elif not as_json and time.monotonic() - last_line > _PROGRESS_LINE_SECONDS:
                    console.print(_progress(reader.state))
                    last_line = time.monotonic()
                await asyncio.sleep(_POLL_SECONDS)
                await reader.catch_up(tell)
        _conclude(reader, as_json=as_json)


def _progress(state: RunState) -> Text:
    share, words = overview.progress(state, is_live=True)
    line = (overview.bar(share, 12, _COLOURS), words, "  ", overview.scores(state, _COLOURS))
    return Text.assemble(*line, no_wrap=True, overflow="ellipsis")


def _conclude(reader: RunReader, *, as_json: bool) -> None:
    for part in ("", *overview.result(reader)):
        terminal.show(part, stderr=as_json)
    if error := failure_of(reader.folder, reader.state):
        raise error
