"""Shows a verdict, and each of the findings that it rests on."""

from rich.text import Text

from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.verdict import Verdict
from rsi_tui.rendering.text import Palette, one_line

_MAX_CHARS = 1000


def verdict_colour(verdict: Verdict, colours: Palette) -> str:
    """Returns the style that stands for a verdict's outcome."""
    styles = {"improved": colours.good, "no-gain": colours.warn, "refused": colours.bad}
    return styles[verdict.outcome]


def verdict_line(verdict: Verdict, colours: Palette) -> Text:
    """Shows the verdict's sentence, which may quote what a program printed."""
    return one_line(verdict.text, f"bold {verdict_colour(verdict, colours)}", _MAX_CHARS)


def finding_line(finding: Finding, colours: Palette) -> Text:
    """Shows a finding with a glyph for its status, so that it can be read without colour."""
    glyph, style = {
        "passed": ("✓", colours.good),
        "failed": ("✗", colours.bad),
        "not-checked": ("–", colours.muted),
    }[finding.status]
    name = one_line(f"{glyph} {finding.criterion}: ", style)
    return Text.assemble(name, one_line(finding.detail, limit=_MAX_CHARS))
