"""Runs the `rsi-tui` command: finds the subcommand, and turns errors into exit codes."""

import importlib
import io
import os
import signal
import sys
from pathlib import Path

import click

from rsi_engine.util.errors import RunError, UsageError, describe_os_error, suggest
from rsi_engine.util.files import require_utf8
from rsi_tui.cli import signals, terminal
from rsi_tui.options import flags

_EXAMPLES = """\b
Examples:
  rsi-tui run CartPole-v1 --minutes 1
  rsi-tui run LunarLander-v3 --model openrouter/openai/gpt-oss-120b --dollars 2
  rsi-tui run . --command "python bench.py" --check "pytest -q" --model anthropic/claude-sonnet-5-5
  rsi-tui verify --base main --command "python bench.py" --check "pytest -q"
  rsi-tui resume
"""
_COMMANDS = {
    "run": "run_commands.run",
    "verify": "run_commands.verify",
    "resume": "run_commands.resume",
    "fork": "run_commands.fork",
    "stop": "run_commands.stop",
    "list": "inspect_commands.list_",
    "show": "inspect_commands.show",
    "compare": "inspect_commands.compare",
    "export": "inspect_commands.export",
    "apply": "apply_command.apply",
    "eval": "score_commands.eval_",
    "replay": "score_commands.replay",
    "train": "run_commands.train",
    "lab": "run_commands.lab",
    "tasks": "setup_commands.tasks",
    "init": "init_command.init",
    "doctor": "setup_commands.doctor",
}


class _LazyGroup(click.Group):
    """Imports a subcommand's module only when that subcommand is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"There is no command {cmd_name!r}. {suggest(cmd_name, _COMMANDS)}")
        if cmd_name not in self.commands:
            module, _, name = _COMMANDS[cmd_name].partition(".")
            command = getattr(importlib.import_module(f"rsi_tui.cli.{module}"), name)
            if not any(parameter.name == "no_ui" for parameter in command.params):
                flags.no_ui(hidden=True)(command)  # So that a script can pass it to any command.
            self.add_command(command)
        return self.commands[cmd_name]


@click.group(
    "rsi-tui",
    cls=_LazyGroup,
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
        from rsi_tui.cli.run_commands import pick_run

        context.exit(signals.run_async(pick_run)() or 0)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # A terminal that is not UTF-8 still gets text.
    sys.exit(_run_command())


def _check_arguments() -> None:
    try:
        require_utf8(str(Path.cwd()), *sys.argv[1:])
    except FileNotFoundError:
        raise UsageError("The current folder no longer exists. Change to another.") from None


def _run_command() -> int:
    try:
        _check_arguments()
        return int(root.main(prog_name="rsi-tui", standalone_mode=False) or 0)
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        advice = f" See `{context.command_path} --help`." if context else ""
        terminal.notice(f"Error: {error.format_message()}{advice}", "red")
        return error.exit_code
    except RunError as error:
        terminal.notice(f"Error: {error}", "red")
        return error.exit_code
    except OSError as error:
        terminal.notice(f"Error: {describe_os_error(error)}", "red")
        return 1
    except click.Abort:
        return 128 + signal.SIGINT
    except signals.OutputClosed:  # Python flushes stdout as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
