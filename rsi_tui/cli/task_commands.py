"""Defines `tasks`, which lists the built-in tasks, and `init`, which creates an example task."""

from pathlib import Path

import click

from rsi_engine.tasks import builtin, function
from rsi_engine.util.machine import missing_extra
from rsi_tui.cli import terminal
from rsi_tui.options import flags
from rsi_tui.rendering import text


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


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def init(folder: Path) -> None:
    """Make a small working task, to edit into your own."""
    function.create_example(folder := folder.expanduser())
    advice = (
        f"Made task.toml, program.py and evaluate.py in {folder}. Try:",
        f"  {text.command('eval', folder)}",
        f"  {text.command('run', folder)} --minutes 0.5",
    )
    terminal.show(text.safe("\n".join(advice)))
