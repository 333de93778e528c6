"""Declares the commands that start a run, and plans what they ask for.

Each command's callback only makes a plan. The command line and the app's new-run form both start
runs from these declarations, so they accept the same flags and give the same errors.
"""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from rsi_engine.config.labs import LABS, settings_by_lab
from rsi_engine.config.options import Option, options_of
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.requirements import Requirements
from rsi_engine.config.spec import Budget, Evaluation, Models, Spec
from rsi_engine.config.study import Study
from rsi_engine.config.training import ALGORITHMS, AlgorithmChoice, ConfigFile, Limits
from rsi_engine.launching import study_planning, verify_planning
from rsi_engine.launching.forking import plan_fork
from rsi_engine.launching.options import Files, Methods
from rsi_engine.launching.planning import Plan, make_plan
from rsi_engine.launching.space_review import SpaceReview, review_space
from rsi_engine.runs.storage.run_index import find_run
from rsi_engine.search.algorithms.registry import SEARCH_SETTINGS
from rsi_engine.util.errors import UsageError, describe_os_error
from rsi_engine.util.files import user_path
from rsi_tui.options import flags

_LAB_LIST = "\b\nLabs:" + "".join(f"\n  {name:<12}{lab.description}" for name, lab in LABS.items())
_ENVIRONMENT = [o for o in options_of(Evaluation) if o.key in study_planning.TRAINING_EVALUATION]


def _shared_flags(callback: flags.F) -> flags.F:
    about = "The run's folder: new or empty. Default: under ./runs."
    out = click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help=about)
    return out(flags.as_json(flags.no_ui()(callback)))


def _with_sections(sections: dict[str, list[Option]]) -> Callable[[click.Command], click.Command]:
    def add(command: click.Command) -> click.Command:
        for title, options in reversed(sections.items()):
            command = flags.section(title, options)(command)
        return command

    return add


_search_flags = _with_sections(
    {
        "A repository": options_of(RepositoryOptions),
        "What must hold": options_of(Requirements),
        "Search": [*options_of(Methods), *options_of(Spec)],
        "Budget (the first limit reached ends the run)": options_of(Budget),
        "Models": options_of(Models),
        "Scoring": options_of(Evaluation),
        "Files": options_of(Files),
        "Each search's own settings": flags.merge_options(SEARCH_SETTINGS),
    }
)


@_search_flags
@click.command(cls=flags.SectionedCommand)
@click.argument("task")
@_shared_flags
async def run(task: str, **options: Any) -> Plan:
    """Evolve a program. TASK is a Gymnasium id, a built-in task, a folder or a repository."""
    return await asyncio.to_thread(make_plan, task, options)


@_with_sections(verify_planning.SECTIONS)
@click.command(cls=flags.SectionedCommand)
@click.argument("folder", metavar="[DIR]", default=".")
@_shared_flags
async def verify(folder: str, **options: Any) -> Plan:
    """Judge a change to a repository: is it better, and still right?

    It exits 0 if the change is improved, 3 if no gain is shown, and 4 if it is refused.
    Your files and your git index are left as they are.
    """
    return await asyncio.to_thread(verify_planning.plan_verification, folder, options)


@_search_flags
@click.command(cls=flags.SectionedCommand)
@click.argument("run")
@click.option("--task", metavar="TASK", help="Score on this task. Default: RUN's own copy.")
@_shared_flags
async def fork(run: str, task: str | None, **options: Any) -> Plan:
    """Start a new run from RUN's best programs, which are scored anew.

    It has RUN's settings, but for the flags given here. RUN is left as it is.
    """
    return await plan_fork(await find_run(run), task, options)


@flags.section("Learners", [*options_of(AlgorithmChoice), *options_of(Study)])
@flags.section("Ending early", options_of(Limits))
@flags.section("Environment", _ENVIRONMENT)
@flags.section("Files", options_of(ConfigFile))
@flags.section(
    "Each algorithm's own settings (well-known environments change some defaults)",
    flags.merge_options(ALGORITHMS),
)
@click.command(cls=flags.SectionedCommand)
@click.argument("env")
@_shared_flags
async def train(env: str, **options: Any) -> Plan:
    """Train a neural network for each seed, 0-7 by default. ENV is a Gymnasium id or file."""
    return await asyncio.to_thread(study_planning.plan_training, env, options)


@flags.section("Learners", options_of(Study))
@flags.section("Each lab's own settings", flags.merge_options(settings_by_lab()))
@click.command(cls=flags.SectionedCommand, epilog=_LAB_LIST)
@click.argument("name", shell_complete=flags.completer(LABS))
@_shared_flags
async def lab(name: str, **options: Any) -> Plan:
    """Repeat a published experiment, and see which of its claims hold."""
    return await study_planning.plan_lab(name, options)


async def plan_parsed(command: click.Command, parsed: dict[str, Any]) -> tuple[Plan, Path | None]:
    """Returns the plan and the `--out` folder, given the values that click parsed for a command."""
    assert command.callback
    options = _own_options(parsed)
    try:
        return await command.callback(**options), parsed["out"] and user_path(parsed["out"])
    except OSError as error:
        raise UsageError(describe_os_error(error)) from error


async def plan_command_line(words: Sequence[str]) -> tuple[Plan, Path | None]:
    """Returns the plan and the `--out` folder for words such as `run CartPole-v1 --minutes 1`."""
    command = {"run": run, "verify": verify, "train": train, "lab": lab}[words[0]]
    return await plan_parsed(command, _parsed(command, words))


async def review_command_line(words: Sequence[str]) -> SpaceReview:
    """Returns the settings that could be tuned, for words such as `run . --command make`."""
    options = _own_options(_parsed(run, words))
    try:
        return await asyncio.to_thread(review_space, options.pop("task"), options)
    except OSError as error:
        raise UsageError(describe_os_error(error)) from error


def _parsed(command: click.Command, words: Sequence[str]) -> dict[str, Any]:
    try:
        return command.make_context(words[0], [*words[1:]], help_option_names=[]).params
    except click.ClickException as error:
        raise UsageError(error.format_message()) from None


def _own_options(parsed: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in parsed.items() if key not in ("out", "as_json")}
