"""Builds click flags from the engine's settings, and defines the flags that commands share."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import click
import msgspec

from rsi_engine.config.options import Option, options_by_owner

F = TypeVar("F", bound=Callable[..., Any])

as_json = click.option("--json", "as_json", is_flag=True, help="Put JSON alone on stdout.")


class Flag(click.Option):
    """Adds to a click option the heading under which `--help` lists it."""

    section = "Options"


class SectionedCommand(click.Command):
    """Lists a command's flags under headings in `--help`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", Flag.section), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def section(title: str, options: Iterable[Option]) -> Callable[[click.Command], click.Command]:
    """Adds flags under a heading. Their values stay text, for the engine to convert and check."""

    def add(command: click.Command) -> click.Command:
        place = sum(isinstance(parameter, click.Argument) for parameter in command.params)
        command.params[place:place] = [_make_flag(option, title) for option in options]
        return command

    return add


def merge_options(owners: Mapping[str, type[msgspec.Struct]]) -> list[Option]:
    """Makes one option of those that share a name. Its help lists each owner and its default."""
    merged = []
    for by_owner in options_by_owner(owners).values():
        by_default: dict[str, list[str]] = {}
        for owner, option in by_owner.items():
            shown = _default_text(option)
            by_default.setdefault("" if shown is None else f": {shown}", []).append(owner)
        groups = (", ".join(names) + suffix for suffix, names in by_default.items())
        first = next(iter(by_owner.values()))
        default = False if first.is_switch else None
        merged.append(dataclasses.replace(first, default=default, owners="; ".join(groups)))
    return merged


def completer(choices: Iterable[str]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda _context, _parameter, typed: [c for c in choices if c.startswith(typed)]


def no_ui(*, hidden: bool = False) -> Callable[[F], F]:
    """Adds `--no-ui`. It is noted in `context.meta`, so it works before or after a subcommand."""

    def note(context: click.Context, _: click.Parameter, given: bool) -> None:
        if given:
            context.meta["no_ui"] = True

    about = "Print lines instead of opening the app."
    return click.option(
        "--no-ui", is_flag=True, expose_value=False, hidden=hidden, callback=note, help=about
    )


def _default_text(option: Option) -> str | None:
    if option.default in (None, ()) or option.is_switch:
        return None
    if isinstance(option.default, tuple):
        return ",".join(map(str, option.default))
    return f"{option.default:g}" if isinstance(option.default, float) else str(option.default)


def _only_metric(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str | None:
    """Refuses a second `--metric`, which would otherwise replace the first without a word."""
    if len(given) > 1:
        example = f"--guard '{given[1]}>=1x'"
        raise click.UsageError(f"A run has one --metric. To hold another, use a guard: {example}.")
    return given[0] if given else None


def _make_flag(option: Option, title: str) -> Flag:
    about = option.about
    choices = option.choices
    default = _default_text(option)
    flag = Flag(
        [option.flag, option.key],
        default=None,
        is_flag=option.is_switch or None,
        multiple=about.repeatable or option.key == "metric",
        callback=_only_metric if option.key == "metric" else None,
        metavar=None if option.is_switch else about.metavar or "NAME",
        help=about.help
        + (f" One of {', '.join(choices)}." if choices else "")
        + ("" if default is None else f" Default: {default}.")
        + (" Repeatable." if about.repeatable else "")
        + (f" [{option.owners}]" if option.owners else ""),
        shell_complete=completer(choices),
    )
    flag.section = title
    return flag
