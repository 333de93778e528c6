"""`doctor`."""

from typing import Any

import click
from rich.text import Text

from rsi_engine.config.options import convert_known, given_only, options_of
from rsi_engine.config.spec import Models
from rsi_tui import terminal
from rsi_tui.cli import flags
from rsi_tui.text import one_line

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "error": ("✗", "red")}


@flags.section("Models", [o for o in options_of(Models) if o.key in ("model", "base_url", "api")])
@click.command(cls=flags.Sectioned)
@click.option("--image", metavar="NAME", help="Check this Docker image instead of ours.")
@flags.as_json
@flags.awaited
async def doctor(image: str | None, as_json: bool, **options: Any) -> int:
    """Check Docker, confinement, the GPU, extras and a model. Nothing is spent."""
    from rsi_engine.runner.doctor import all_checks

    findings = []
    async for finding in all_checks(
        Models(**convert_known(Models, given_only(options))), image, terminal.notice
    ):
        findings.append(finding)
        if not as_json:
            glyph, style = _MARKS[finding.level]
            head = ((f"{glyph} ", style), (f"{finding.name:<21}", "bold"))
            terminal.show(Text.assemble(*head, one_line(finding.text, limit=1000)))
            if finding.fix:
                terminal.show(Text.assemble(" " * 23, one_line(f"Fix: {finding.fix}", "dim")))
    if as_json:
        terminal.show_json([finding._asdict() for finding in findings])
    return int(any(finding.level == "error" for finding in findings))
