"""Defines `init`, which sets up a repository, or makes an example task in a new folder."""

import dataclasses
import functools
import signal
from pathlib import Path
from typing import Any

import click

from rsi_engine.config.options import Option, given_only, options_of
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.spec import Evaluation, Models
from rsi_engine.launching import project_file
from rsi_engine.launching.initialising.drafting import Draft
from rsi_engine.launching.initialising.initialising import holds_project, initialise
from rsi_engine.launching.initialising.settings_text import describe
from rsi_engine.tasks import function
from rsi_engine.util.errors import RunError, UsageError
from rsi_engine.util.files import user_path
from rsi_tui.cli import signals, terminal
from rsi_tui.options import flags
from rsi_tui.rendering import text

_HELP = {
    "goal": "What should be faster. It picks among the benchmarks, or says what to draft.",
    "model": "provider/name.",
}
_MODEL_KEYS = ("model", "agent", "base_url", "api", "max_tokens", "reasoning_effort")


def _options(struct: Any, *keys: str) -> list[Option]:
    options = []
    for option in options_of(struct):
        if option.key in keys:
            about = dataclasses.replace(option.about, help=_HELP.get(option.key, option.about.help))
            options.append(dataclasses.replace(option, about=about))
    return options


@flags.section("A project", _options(RepositoryOptions, "goal"))
@flags.section("To draft a benchmark, if it has none", _options(Models, *_MODEL_KEYS))
@flags.section("Sandbox", _options(Evaluation, "sandbox", "image", "unconfined"))
@click.command(cls=flags.SectionedCommand)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--yes", is_flag=True, help="Accept a drafted benchmark without being asked.")
@signals.run_async
async def init(folder: Path, yes: bool, **options: Any) -> int:
    """Set up a project, or make a small task in a new folder.

    In a project, it finds the tests and a benchmark, tries them, and writes rsi.toml.
    """
    folder = user_path(folder)
    if holds_project(folder):
        return await _set_up(folder, options, accepts_draft=yes)
    if given_only(options):
        raise UsageError(f"These flags are for setting up a project, and {folder} holds none.")
    function.create_example(folder)
    made = f"Made task.toml, program.py and evaluate.py in {folder}. Try:"
    score = text.command("eval", folder)
    run = text.command("run", folder)
    terminal.show(text.safe(f"{made}\n  {score}\n  {run} --minutes 0.5"))
    return 0


async def _set_up(folder: Path, options: dict[str, Any], *, accepts_draft: bool) -> int:
    accept = functools.partial(_accept, is_accepted=accepts_draft)
    try:
        settings = await initialise(folder, options, terminal.notice, accept)
    except RunError as error:  # The error's advice is a list, which must keep its lines.
        cause, *advice = str(error).split("\n")
        terminal.notice(f"Error: {cause}", "red")
        for line in advice:
            terminal.notice(line, "")
        return error.exit_code
    lines = [
        f"\n{settings}",
        f"Wrote {folder / project_file.NAME}. To search for a speed-up, or to judge your own:",
        f"  {text.command('run', folder)} --model NAME",
        f"  {text.command('verify', folder)}",
    ]
    terminal.show(text.safe("\n".join(lines)))
    return 0


def _accept(path: str, draft: Draft, *, is_accepted: bool) -> bool:
    terminal.show(text.safe(f"\n{path}:\n\n{draft.text}\n{describe(draft.measured)}"))
    if is_accepted or not terminal.is_interactive():
        return is_accepted
    signal.signal(signal.SIGINT, signal.default_int_handler)  # The event loop is held up here.
    return click.confirm(f"Write it to {path}?")
