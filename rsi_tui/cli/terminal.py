"""Prints to standard output and standard error. Rich is slow to load, so it is imported on use."""

import json
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_PIPE_WIDTH = 200


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    class RaisingConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _PIPE_WIDTH
    return RaisingConsole(
        stderr=stderr, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


def show(*parts: "RenderableType", stderr: bool = False) -> None:
    from rich.text import Text

    for part in parts:
        console(stderr=stderr).print(part, soft_wrap=isinstance(part, Text | str), crop=False)


def show_json(value: object, indent: int | None = 2) -> None:
    """Prints ASCII-only JSON, so that no control character from a model reaches the terminal."""
    print(json.dumps(value, indent=indent, allow_nan=False), flush=True)


def notice(message: str, style: str = "dim") -> None:
    from rsi_tui.rendering.text import one_line

    console(stderr=True).print(one_line(message, style, limit=2000))


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
