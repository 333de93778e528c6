"""Shows a verdict as one sentence, in the colour of its outcome."""

from rich.text import Text

from rsi_engine.runs.state.verdict import Verdict
from rsi_tui.rendering.text import Palette, Tone, one_line

OUTCOME_TONES: dict[str, Tone] = {"improved": "good", "no-gain": "warn", "refused": "bad"}
_MAX_CHARS = 1000


def verdict_line(verdict: Verdict, colours: Palette) -> Text:
    """Shows the verdict's sentence, which may quote what a program printed."""
    return one_line(verdict.text, f"bold {colours.of(OUTCOME_TONES[verdict.outcome])}", _MAX_CHARS)
