"""Converts the colours of the app's current theme to styles that Rich text can use."""

from textual.app import App

from rsi_tui.rendering.text import Palette


def palette(app: App[None]) -> Palette:
    variables = app.theme_variables
    shades = [variables.get(f"text-{n}", "") for n in ("success", "error", "warning", "primary")]
    if not all(shade.startswith("#") for shade in shades):  # The theme uses the terminal's colours.
        return Palette()
    return Palette(*(shade[:7] for shade in shades))
