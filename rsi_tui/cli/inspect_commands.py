"""Defines the commands that read stored runs: `list`, `show`, `compare` and `export`."""

from pathlib import Path

import click

from rsi_engine.analysis import json_output
from rsi_engine.analysis.comparison import AXES, HELDOUT, Comparison
from rsi_engine.runs.storage.reader import open_reader, read_state
from rsi_engine.runs.storage.run_index import find_run, list_runs
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import user_path
from rsi_tui.cli import signals, terminal
from rsi_tui.cli.printed_result import print_report
from rsi_tui.export import exporter
from rsi_tui.options import flags
from rsi_tui.rendering import overview, text
from rsi_tui.rendering.comparison import describe_comparison

_BY_HELP = "What to draw and test on. Default: episodes; with a training run, heldout."
_TO_HELP = "A new or empty folder. Default: export, in the run's."


@click.command("list")
@flags.as_json
@signals.run_async
async def list_(as_json: bool) -> None:
    """List your runs, newest first."""
    await print_runs(as_json=as_json, with_advice=False)


@click.command()
@click.argument("run")
@flags.as_json
@signals.run_async
async def show(run: str, as_json: bool) -> None:
    """Summarise a run. RUN is its folder, its id, or the start of its id."""
    async with open_reader(await find_run(run)) as reader:
        await reader.catch_up()
        if as_json:
            terminal.show_json(json_output.describe(reader.state, reader.folder, reader.status))
        else:
            print_report(reader)


async def print_runs(*, as_json: bool, with_advice: bool) -> None:
    runs = await list_runs()
    if as_json:
        terminal.show_json([json_output.list_row(run.summary, run.folder) for run in runs])
        return
    terminal.show(overview.run_table(runs) if runs else "There are no runs yet.")
    if with_advice or not runs:
        terminal.show("\nStart one:     rsi-tui run CartPole-v1 --minutes 1")
    if with_advice and runs:
        terminal.show("Continue one:  rsi-tui resume RUN")


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--by", type=click.Choice([*AXES, HELDOUT]), help=_BY_HELP)
@flags.as_json
@signals.run_async
async def compare(runs: tuple[str, ...], by: str | None, as_json: bool) -> None:
    """Put runs side by side at equal budget. Runs that differ only in --seed are repeats."""
    folders = dict.fromkeys([await find_run(run) for run in runs])
    comparison = Comparison([await read_state(folder) for folder in folders])
    by = by or next(iter(comparison.budgets()), HELDOUT)
    if by not in (*comparison.budgets(), HELDOUT):
        raise UsageError(f"These runs have no known {by} to compare by.")
    if as_json:
        terminal.show_json(comparison.as_json(by))
    else:
        terminal.show(*describe_comparison(comparison, by, terminal.console().width))


@click.command()
@click.argument("run")
@click.option("--to", type=click.Path(path_type=Path), metavar="DIR", help=_TO_HELP)
@flags.as_json
@signals.run_async
async def export(run: str, to: Path | None, as_json: bool) -> None:
    """Write a run's programs, CSV tables, and an HTML report."""
    written = await exporter.export(await find_run(run), to and user_path(to).absolute())
    if as_json:
        terminal.show_json({"report": str(written[0]), "files": [*map(str, written)]})
    else:
        terminal.show(*(text.one_line(text.short_path(path), limit=4000) for path in written))
