"""What the commands share: flags made from the engine's settings, and a way to await."""

import asyncio
import dataclasses
import functools
import signal
from collections.abc import Callable, Coroutine, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from rsi_engine.config.options import Option, options_by_owner
from rsi_tui import terminal

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class ViewerClosed(Exception):
    """Whoever read our output has gone. A run goes on without them."""


class Flag(click.Option):
    section = "Options"


class Sectioned(click.Command):
    """Lists its flags under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", Flag.section), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def section(title: str, options: Iterable[Option]) -> Callable[[click.Command], click.Command]:
    """Values stay text, and None if not given: the engine converts them and names the errors."""

    def add(command: click.Command) -> click.Command:
        place = sum(isinstance(parameter, click.Argument) for parameter in command.params)
        command.params[place:place] = [_flag(option, title) for option in options]
        return command

    return add


def merged(owners: Mapping[str, type[msgspec.Struct]]) -> list[Option]:
    """One flag for each name. Its help says who has it, and their defaults."""
    options = []
    for own in options_by_owner(owners).values():
        sharing: dict[str, list[str]] = {}
        for name, option in own.items():
            has_default = not (option.default in (None, ()) or option.is_switch)
            sharing.setdefault(f": {_shown(option.default)}" * has_default, []).append(name)
        who = "; ".join(", ".join(names) + default for default, names in sharing.items())
        first = next(iter(own.values()))
        default = False if first.is_switch else None
        options.append(dataclasses.replace(first, default=default, owners=who))
    return options


def _shown(default: object) -> str:
    if isinstance(default, tuple):
        return ",".join(map(str, default))
    return f"{default:g}" if isinstance(default, float) else str(default)


def _flag(option: Option, title: str) -> Flag:
    about, choices = option.about, option.choices
    is_worth_saying = not (option.default in (None, ()) or option.is_switch)
    flag = Flag(
        [option.flag, option.key],
        default=None,
        is_flag=option.is_switch or None,
        multiple=about.repeatable,
        metavar=None if option.is_switch else about.metavar or "NAME",
        help=about.help
        + (f" One of {', '.join(choices)}." if choices else "")
        + (f" Default: {_shown(option.default)}." if is_worth_saying else "")
        + (" Repeatable." if about.repeatable else "")
        + (f" [{option.owners}]" if option.owners else ""),
        shell_complete=lambda _context, _flag, typed: [c for c in choices if c.startswith(typed)],
    )
    flag.section = title
    return flag


def _note_no_ui(context: click.Context, _: click.Parameter, given: bool) -> None:
    if given:
        context.meta["no_ui"] = True


def no_ui(*, hidden: bool = False) -> Callable[[F], F]:
    return click.option(
        "--no-ui",
        is_flag=True,
        expose_value=False,
        hidden=hidden,
        callback=_note_no_ui,
        help="Print lines instead of opening the app.",
    )


out = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The run's folder: new or empty. Default: under ./runs.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Put JSON alone on stdout.")


def wants_app() -> bool:
    return terminal.is_interactive() and not click.get_current_context().meta.get("no_ui")


def on_stop_signals(act: Callable[[], object]) -> Callable[[], int]:
    """Takes over SIGINT and SIGTERM. What it returns gives the exit code, or 0 if none came."""
    received: list[int] = []

    def note(number: int) -> None:
        received.append(128 + number)
        act()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, note, number)
    return lambda: next(iter(received), 0)


def awaited(command: Callable[..., Coroutine[Any, Any, T]]) -> Callable[..., T | int]:
    """SIGINT and SIGTERM cancel it, so that it cleans up, and then set the exit code."""

    async def until_signalled(work: Coroutine[Any, Any, T]) -> T | int:
        task = asyncio.create_task(work)
        exit_code = on_stop_signals(task.cancel)
        try:
            return await task
        except asyncio.CancelledError:
            return exit_code()
        except BrokenPipeError:
            raise ViewerClosed from None

    @functools.wraps(command)
    def call(*args: Any, **kwargs: Any) -> T | int:
        return asyncio.run(until_signalled(command(*args, **kwargs)))

    return call
