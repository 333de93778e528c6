"""The `rsi-tui` command. It starts fast: heavy libraries load only in commands that use them."""

import importlib
import io
import os
import signal
import sys

import click

from rsi_engine.util.errors import RunError, suggest
from rsi_tui import terminal
from rsi_tui.cli import flags

_EXAMPLES = """\b
Examples:
  rsi-tui run CartPole-v1 --minutes 1
  rsi-tui run LunarLander-v3 --model openrouter/openai/gpt-oss-120b --dollars 2
  rsi-tui resume
"""


_COMMANDS = {
    "run": "running.run",
    "resume": "running.resume",
    "stop": "running.stop",
    "list": "inspecting.list_",
    "show": "inspecting.show",
    "compare": "inspecting.compare",
    "export": "inspecting.export",
    "eval": "scoring.eval_",
    "replay": "scoring.replay",
    "train": "studying.train",
    "lab": "studying.lab",
    "tasks": "tasks.tasks",
    "init": "tasks.init",
    "doctor": "doctor.doctor",
}
_OPEN_THE_APP = ("run", "resume", "train", "lab")
"""The others take --no-ui too, so that a script can always pass it."""


class _Commands(click.Group):
    """Imports only the command that is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"There is no command {cmd_name!r}. {suggest(cmd_name, _COMMANDS)}")
        if cmd_name not in self.commands:
            module, _, name = _COMMANDS[cmd_name].partition(".")
            command = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            self.add_command(flags.no_ui(hidden=cmd_name not in _OPEN_THE_APP)(command))
        return self.commands[cmd_name]


@click.group(
    "rsi-tui",
    cls=_Commands,
    invoke_without_command=True,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="rsi-tui", message="%(prog)s %(version)s")
@flags.no_ui()
@click.pass_context
def root(context: click.Context) -> None:
    """Improves programs by evolution, and lets you watch. With no command: the run picker."""
    if context.invoked_subcommand is None:
        from rsi_tui.cli.running import pick

        context.exit(pick())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # A terminal that is not UTF-8 still gets text.
    sys.exit(_exit_code())


def _exit_code() -> int:
    try:
        return int(root.main(prog_name="rsi-tui", standalone_mode=False) or 0)
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        advice = f" See `{context.command_path} --help`." if context else ""
        terminal.notice(f"Error: {error.format_message()}{advice}", "red")
        return error.exit_code
    except RunError as error:
        terminal.notice(f"Error: {error}", "red")
        return error.exit_code
    except click.Abort:
        return 128 + signal.SIGINT
    except flags.ViewerClosed:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
