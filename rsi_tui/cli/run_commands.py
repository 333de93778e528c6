"""Defines the commands that start, resume, watch and stop runs.

Rich and Textual are imported only when something is to be drawn, so that an engine starts sooner.
"""

import asyncio
import copy
import importlib
from typing import Any

import click

from rsi_engine.config.options import convert_known, given_only, options_of
from rsi_engine.config.spec import Budget
from rsi_engine.config.training import MoreTraining
from rsi_engine.launching import launch
from rsi_engine.runs import commands, events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.verify_state import VERIFY
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.reader import open_reader, read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.runs.storage.run_index import find_run, listed
from rsi_engine.util.errors import RunError
from rsi_tui.cli import signals, terminal
from rsi_tui.options import change_flags, flags, start_commands

_EXIT_CODES = {"improved": 0, "no-gain": 3, "refused": 4}


def _with_launch(declared: click.Command) -> click.Command:
    """Copies a command that only plans a run, and has the copy start and watch that run."""

    async def start(**parsed: Any) -> int:
        plan, out = await start_commands.plan_parsed(declared, parsed)
        notices = _NoticePrinter()
        viewer = "app.screens.run" if _wants_app(parsed["as_json"]) else "cli.headless"
        # The viewer loads while the engine starts.
        asyncio.get_running_loop().call_later(0.1, importlib.import_module, f"rsi_tui.{viewer}")
        folder = await launch.start(plan, out, notices)
        return await _watch(folder, 0, notices, as_json=parsed["as_json"])

    command = copy.copy(declared)
    command.callback = signals.run_async(start)
    return command


run = _with_launch(start_commands.run)
verify = _with_launch(start_commands.verify)
fork = _with_launch(start_commands.fork)
train = _with_launch(start_commands.train)
lab = _with_launch(start_commands.lab)


@flags.section("More budget", options_of(Budget))
@flags.section("More training", options_of(MoreTraining))
@change_flags.section
@click.command(cls=change_flags.ChangingCommand)
@click.argument("run", required=False)
@flags.as_json
@flags.no_ui()
@signals.run_async
async def resume(run: str | None, as_json: bool, **options: Any) -> int:
    """Watch a live run, or continue a stopped one. With no RUN: the picker."""
    given = given_only(options)
    has_options = bool(given)
    training = MoreTraining(**convert_known(MoreTraining, given))
    given = {"target": training.until} | given
    more = Budget(**convert_known(Budget, given))
    if run is None:
        if has_options:
            raise click.UsageError("Name the RUN that gets these flags.")
        return await pick_run(as_json=as_json)
    folder = await find_run(run)
    notices = _NoticePrinter()
    if not has_options and _wants_app(as_json) and _needs_no_engine(folder):
        return await _open_app(folder)  # At once, since the app shows a long log while reading it.
    state = await read_state(folder)
    if not await launch.resume(folder, more, notices, training.steps or 0, given):
        from rsi_tui.rendering.run_kinds import view_of

        terminal.notice(f"This run has finished. {view_of(state).how_to_extend}".strip())
    return await _watch(folder, state.seq, notices, as_json=as_json)


@click.command()
@click.argument("run")
@signals.run_async
async def stop(run: str) -> None:
    """Stop a run cleanly, and wait for it."""
    folder = await find_run(run)
    if not await launch.stop(folder):
        terminal.notice("It was not running.")
    await _print_result(folder)


async def pick_run(*, as_json: bool = False) -> int:
    """Opens the app's list of runs, or prints the list if the app is not wanted."""
    if _wants_app(as_json):
        return await _open_app(None)
    from rsi_tui.cli.inspect_commands import print_runs

    await print_runs(as_json=as_json, with_advice=True)
    return 0


class _NoticePrinter:
    """Prints an engine's notices while it starts, such as that it is building its image."""

    def __init__(self) -> None:
        self.printed: set[int] = set()

    def __call__(self, event: events.Event, _: RunState) -> None:
        if isinstance(event, events.Noticed):
            terminal.notice(event.text, "yellow" if event.level == "warning" else "dim")
            self.printed.add(event.seq)


def _wants_app(as_json: bool) -> bool:
    no_ui = click.get_current_context().meta.get("no_ui")
    return terminal.is_interactive() and not (as_json or no_ui)


def _needs_no_engine(folder: RunFolder) -> bool:
    status = listed(folder).summary.status
    return status == "running" or (status == "finished" and not any(inbox.waiting(folder)))


async def _watch(folder: RunFolder, after: int, notices: _NoticePrinter, *, as_json: bool) -> int:
    if _wants_app(as_json):
        return await _open_app(folder)
    from rsi_tui.cli import headless

    exit_code = signals.on_stop_signals(lambda: inbox.send(folder, commands.Stop()))
    await headless.follow(folder, after=after, skip=notices.printed, as_json=as_json)
    return exit_code() or await _exit_code_of_verdict(folder)


async def _open_app(folder: RunFolder | None) -> int:
    from rsi_tui.app.application import RsiApp

    app = RsiApp(folder)
    exit_code = signals.on_stop_signals(app.exit)
    with signals.exiting_on_hangup():
        await app.run_async()
    if app.watched and (error := await _print_result(app.watched)):
        raise error
    return exit_code() or app.return_code or await _exit_code_of_verdict(folder)


async def _exit_code_of_verdict(folder: RunFolder | None) -> int:
    """Returns 0, unless the run was to judge a change and has not found it improved."""
    if folder is None or listed(folder).summary.search != VERIFY:
        return 0
    verdict = (await read_state(folder)).verdict
    return _EXIT_CODES[verdict.outcome] if verdict else 1


async def _print_result(folder: RunFolder) -> RunError | None:
    """Prints a run's result, and returns the error that ended the run, if one did."""
    from rsi_tui.cli.printed_result import print_result

    async with open_reader(folder) as reader:
        await reader.catch_up()
        print_result(reader)
        return None if reader.is_live else launch.failure_of(folder, reader.state)
