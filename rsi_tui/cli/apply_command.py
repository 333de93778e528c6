"""Defines `apply`, the one command that writes to the user's own files."""

import asyncio
import shlex

import click

from rsi_engine.launching.applying import apply_best
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.report import REPORT
from rsi_engine.runs.storage.run_index import find_run
from rsi_tui.cli import signals, terminal
from rsi_tui.rendering import text

_BRANCH_HELP = "Commit it on this new branch, and leave the working tree as it is."


@click.command()
@click.argument("run")
@click.option("--branch", metavar="NAME", help=_BRANCH_HELP)
@click.option("--candidate", metavar="ID", help="Apply this one, and not the winner.")
@click.option("--force", is_flag=True, help="Apply it even if it was not found improved.")
@signals.run_async
async def apply(run: str, branch: str | None, candidate: str | None, force: bool) -> None:
    """Apply a run's best patch to your files. A conflict changes nothing."""
    folder = await find_run(run)
    state = await read_state(folder)
    applied = await asyncio.to_thread(
        apply_best, folder, state, branch, force=force, id=candidate, notify=terminal.notice
    )
    names = ", ".join(applied.files)
    verdict = state.verdict if applied.candidate is state.best else None
    lines = [str(verdict or "The gain has not been tested.")]
    if branch and applied.commit:
        lines.append(f"Committed {applied.commit[:10]} on {branch}, changing {names}.")
        lines.append(f"To use it: git switch {shlex.quote(branch)}")
        if verdict and (folder.path / REPORT).exists():
            lines.append(f"For the pull request: {text.short_path(folder.path / REPORT)}")
    else:
        lines.append(f"Changed {names}, in {applied.root}.")
    terminal.show(*(text.one_line(line, limit=2000) for line in lines))
    if applied.merged and not applied.is_checked:
        moved = f"{', '.join(applied.merged)} differed from what the run began with, and was merged"
        terminal.notice(f"{moved}. Run your tests again.", "yellow")
    if applied.uncommitted and not applied.is_checked:
        names = ", ".join(applied.uncommitted[:10])
        lacks = f"The branch lacks your uncommitted work in {names}, which the patch may need"
        terminal.notice(f"{lacks}. Run your tests on it.", "yellow")
