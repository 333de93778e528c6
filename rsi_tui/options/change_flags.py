"""Declares the flags that change a run on the way, for `rsi-tui resume` and for the app."""

import dataclasses
import shlex
from typing import Any

import click

from rsi_engine.config.options import given_only
from rsi_engine.launching.changes import CHANGEABLE
from rsi_engine.launching.options import ALL_KEYS
from rsi_engine.util.errors import UsageError
from rsi_tui.options import flags

section = flags.section(
    "New settings (--model, --agent and --base-url also take none, and --operators default)",
    [each if each.is_switch else dataclasses.replace(each, default=None) for each in CHANGEABLE],
)


class ChangingCommand(flags.SectionedCommand):
    """Points to `fork` when it is given a flag of `run` that a run cannot change."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            flag = error.option_name
            if flag.lstrip("-").replace("-", "_") not in (*ALL_KEYS, "task"):
                raise
            advice = f"To go on from its best programs, use: rsi-tui fork RUN {flag} …"
            raise UsageError(f"A run cannot change its {flag}. {advice}") from None


def parse(typed: str) -> dict[str, Any]:
    """Reads text such as `--model NAME --concurrency 4` as options."""
    try:
        context = section(ChangingCommand("", add_help_option=False)).make_context(
            "", shlex.split(typed)
        )
    except click.ClickException as error:
        raise UsageError(error.format_message()) from None
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    options = given_only(context.params)
    if not options:
        raise UsageError("Give a flag, such as --model NAME.")
    return options
