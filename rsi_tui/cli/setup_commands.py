"""Defines the commands that help a user to get started: `tasks` and `doctor`."""

from typing import Any

import click
from rich.text import Text

from rsi_engine.config.options import convert_known, given_only, options_of
from rsi_engine.config.spec import Models
from rsi_engine.tasks import builtin
from rsi_engine.util.machine import missing_extra
from rsi_tui.cli import signals, terminal
from rsi_tui.options import flags
from rsi_tui.rendering import text

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "error": ("✗", "red")}


@click.command()
@flags.as_json
def tasks(as_json: bool) -> None:
    """List the built-in tasks."""
    entries = builtin.catalog()
    if as_json:
        terminal.show_json([entry._asdict() for entry in entries])
        return
    rows = text.table("Task", "What it is")
    rows.columns[0].no_wrap = True
    for name, summary, extra in entries:
        fix = missing_extra(extra) if extra else ""
        rows.add_row(name, f"{summary} First: {fix}" if fix else summary)
    terminal.show(rows)
    terminal.show("\nAny other Gymnasium id works too, and so does a folder: see `rsi-tui init`.")


@flags.section("Models", [o for o in options_of(Models) if o.key in ("model", "base_url", "api")])
@click.command(cls=flags.SectionedCommand)
@click.option("--image", metavar="NAME", help="Check this Docker image instead of ours.")
@flags.as_json
@signals.run_async
async def doctor(image: str | None, as_json: bool, **options: Any) -> int:
    """Check Docker, confinement, the GPU, extras and a model. Nothing is spent."""
    from rsi_engine.launching.doctor import all_checks

    models = Models(**convert_known(Models, given_only(options)))
    checks = []
    async for check in all_checks(models, image, terminal.notice):
        checks.append(check)
        if not as_json:
            glyph, style = _MARKS[check.level]
            head = ((f"{glyph} ", style), (f"{check.name:<21}", "bold"))
            terminal.show(Text.assemble(*head, text.one_line(check.text, limit=1000)))
            if check.fix:
                terminal.show(Text.assemble(" " * 23, text.one_line(f"Fix: {check.fix}", "dim")))
    if as_json:
        terminal.show_json([check._asdict() for check in checks])
    return int(any(check.level == "error" for check in checks))
