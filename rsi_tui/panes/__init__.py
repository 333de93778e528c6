"""The run screen's parts. They read a `State`, and their cost follows the screen's size."""

from rich.text import Text
from textual.app import App

from rsi_engine.core.candidates import Candidate
from rsi_tui import text
from rsi_tui.text import Palette


def palette(app: App[None]) -> Palette:
    """The theme's own colours, as Rich styles."""
    variables = app.theme_variables
    shades = [variables.get(f"text-{n}", "") for n in ("success", "error", "warning", "primary")]
    if not all(shade.startswith("#") for shade in shades):  # A theme of the terminal's colours.
        return Palette()
    good, bad, warn, accent = (shade[:7] for shade in shades)
    return Palette(good, bad, warn, accent)


def verdict(candidate: Candidate, colours: Palette) -> Text:
    """Its score, or why it has none."""
    if candidate.status == "scored":
        return Text(text.score(candidate.score))
    words, style = {
        "failed": ("✗ failed", colours.bad),
        "skipped": ("– skipped", colours.muted),
        "pending": ("… working", colours.accent),
    }[candidate.status]
    return Text.assemble((words, style))


def caption(candidate: Candidate, colours: Palette) -> Text:
    repairs = (f"↻{candidate.repairs} ", colours.warn) if candidate.repairs else ""
    words = text.one_line(candidate.error or candidate.name, colours.muted * bool(candidate.error))
    return Text.assemble(repairs, words)


def cell(content: Text | str, width: int, style: str = "", *, right: bool = False) -> Text:
    """Exactly `width` wide, and a space after it."""
    fitted = Text.assemble((content, style)) if isinstance(content, str) else content.copy()
    fitted.truncate(width, overflow="ellipsis")
    fitted.align("right" if right else "left", width)
    return fitted + " "
