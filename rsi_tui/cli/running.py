"""`run`, `resume`, `stop` and the picker. What draws is imported late, to start sooner."""

from pathlib import Path
from typing import Any

import click

from rsi_engine.config.options import convert_known, given_only, options_of
from rsi_engine.config.spec import Budget, Evaluation, Models, Spec
from rsi_engine.core import commands, events
from rsi_engine.core.state import RunState
from rsi_engine.runner import launch
from rsi_engine.runner.options import Files, Methods
from rsi_engine.runner.planning import Plan, make_plan
from rsi_engine.searches.registry import SEARCH_SETTINGS
from rsi_engine.storage import inbox
from rsi_engine.storage.reader import open_reader, read_state
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.storage.run_index import find_run, listed
from rsi_engine.util.errors import RunError
from rsi_tui import terminal
from rsi_tui.cli import flags


@flags.section("Search", [*options_of(Methods), *options_of(Spec)])
@flags.section("Budget (the first limit reached ends the run)", options_of(Budget))
@flags.section("Models", options_of(Models))
@flags.section("Scoring", options_of(Evaluation))
@flags.section("Files", options_of(Files))
@flags.section("Each search's own settings", flags.merged(SEARCH_SETTINGS))
@click.command(cls=flags.Sectioned)
@click.argument("task")
@flags.out
@flags.as_json
@flags.awaited
async def run(task: str, out: Path | None, as_json: bool, **options: Any) -> int:
    """Evolve a program. TASK is a Gymnasium id, a built-in task or a folder."""
    return await begin(make_plan(task, options), out, as_json=as_json)


async def begin(plan: Plan, out: Path | None, *, as_json: bool) -> int:
    notices = _Notices()
    folder = await launch.start(plan, out and out.expanduser(), notices)
    return await _watch(folder, 0, notices, as_json=as_json)


@flags.section("More budget", options_of(Budget))
@click.command(cls=flags.Sectioned)
@click.argument("run", required=False)
@flags.as_json
@flags.awaited
async def resume(run: str | None, as_json: bool, **options: Any) -> int:
    """Watch a live run, or continue a stopped one. With no RUN: the picker."""
    more = Budget(**convert_known(Budget, given_only(options)))
    if run is None:
        if more != Budget():
            raise click.UsageError("Name the RUN that gets this budget.")
        return await _pick(as_json=as_json)
    folder, notices = await find_run(run), _Notices()
    if more == Budget() and flags.wants_app() and not as_json and _needs_no_engine(folder):
        return await _open_app(folder)  # At once: it shows a long log while it reads it.
    state = await read_state(folder)
    if not await launch.resume(folder, more, notices):
        advice = "" if state.study else " To go on, add a budget such as --minutes 5."
        terminal.notice(f"This run has finished.{advice}")
    return await _watch(folder, state.seq, notices, as_json=as_json)


def _needs_no_engine(folder: RunFolder) -> bool:
    status = listed(folder).summary.status
    return status == "running" or (status == "finished" and not any(inbox.waiting(folder)))


@click.command()
@click.argument("run")
@flags.awaited
async def stop(run: str) -> None:
    """Stop a run cleanly, and wait for it."""
    folder = await find_run(run)
    if not await launch.stop(folder):
        terminal.notice("It was not running.")
    await _show_result(folder)


async def _pick(*, as_json: bool = False) -> int:
    if as_json or not flags.wants_app():
        from rsi_tui.cli.inspecting import print_runs

        await print_runs(as_json=as_json, with_advice=True)
        return 0
    return await _open_app(None)


pick = flags.awaited(_pick)


class _Notices:
    """Shows what an engine says while it starts, such as that it is building its image."""

    def __init__(self) -> None:
        self.said: set[int] = set()

    def __call__(self, event: events.Event, _: RunState) -> None:
        if isinstance(event, events.Noticed):
            terminal.notice(event.text, "yellow" if event.level == "warning" else "dim")
            self.said.add(event.seq)


async def _watch(folder: RunFolder, after: int, notices: _Notices, *, as_json: bool) -> int:
    if flags.wants_app() and not as_json:
        return await _open_app(folder)
    from rsi_tui import headless

    exit_code = flags.on_stop_signals(lambda: inbox.send(folder, commands.Stop()))
    await headless.follow(folder, after=after, said=notices.said, as_json=as_json)
    return exit_code()


async def _open_app(folder: RunFolder | None) -> int:
    from rsi_tui.app import RsiApp

    app = RsiApp(folder)
    exit_code = flags.on_stop_signals(app.exit)
    await app.run_async()
    if app.watched and (error := await _show_result(app.watched)):
        raise error
    return exit_code() or app.return_code or 0


async def _show_result(folder: RunFolder) -> RunError | None:
    from rsi_tui import overview

    async with open_reader(folder) as reader:
        await reader.catch_up()
        for part in overview.result(reader):
            terminal.show(part)
        return None if reader.is_live else launch.failure_of(folder, reader.state)
