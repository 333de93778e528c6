"""From a command's words to its plan, through the command's own flags. The new-run form uses it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import click

from rsi_engine.runner import study_planning
from rsi_engine.runner.planning import Plan, make_plan
from rsi_engine.util.errors import UsageError
from rsi_tui.cli import running, studying

_COMMANDS = {"run": running.run, "train": studying.train, "lab": studying.lab}


async def plan_of(words: Sequence[str]) -> tuple[Plan, Path | None]:
    """The plan, and its `--out`. `words` start with the command's name."""
    command = _COMMANDS[words[0]]
    try:
        options = command.make_context(words[0], [*words[1:]], help_option_names=[]).params
    except click.ClickException as error:
        raise UsageError(error.format_message()) from None
    out, _ = options.pop("out"), options.pop("as_json")
    subject = options.pop(
        str(next(p.name for p in command.params if isinstance(p, click.Argument)))
    )
    if words[0] == "lab":
        plan = await study_planning.plan_lab(subject, options)
    else:
        planner = make_plan if words[0] == "run" else study_planning.plan_training
        plan = await asyncio.to_thread(planner, subject, options)
    return plan, out and out.expanduser()
