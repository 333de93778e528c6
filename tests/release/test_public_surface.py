"""Checks that every public name in `surface.txt` still exists, and that none is added unlisted."""

import dataclasses
import inspect
import json
import typing
from pathlib import Path

import click
import msgspec

import rsi_engine
import rsi_sandbox
from rsi_engine.config.labs import LABS
from rsi_engine.config.options import options_of
from rsi_engine.config.spec import Evaluation
from rsi_engine.launching.options import Methods
from rsi_engine.proposing.operators.registry import OPERATORS
from rsi_engine.runs import events
from rsi_engine.tasks import builtin
from rsi_tui.cli.main import root
from support import stored
from support.cli import rsi

PINNED = Path(__file__).with_name("surface.txt")


def python_names():
    for package in (rsi_engine, rsi_sandbox):
        for name in package.__all__:
            thing, place = getattr(package, name), f"python {package.__name__}.{name}"
            yield place
            if dataclasses.is_dataclass(thing):
                yield from (f"{place}.{field.name}" for field in dataclasses.fields(thing))
            elif inspect.isfunction(thing):
                yield from arguments(place, thing)
            else:
                for method, function in vars(thing).items():
                    if inspect.isfunction(function):
                        yield from arguments(f"{place}.{method}", function)


def arguments(place, function):
    yield f"{place} is {'async' if inspect.iscoroutinefunction(function) else 'sync'}"
    for number, each in enumerate(inspect.signature(function).parameters.values()):
        position = f" at {number}" * (each.kind is each.POSITIONAL_OR_KEYWORD)
        yield f"{place}({each.replace(annotation=each.empty)}{position})"


def command_line():
    context = click.Context(root)
    for name in root.list_commands(context):
        yield f"command {name}"
        for parameter in root.get_command(context, name).params:
            yield from (f"command {name} {word}" for word in parameter.opts)
    for option in (*options_of(Methods), *options_of(Evaluation)):
        yield from (f"choice {option.flag} {choice}" for choice in option.choices)
    yield from (f"choice --operators {name}" for name in OPERATORS)
    yield from (f"choice lab {name}" for name in LABS)
    yield from (f"choice task {entry.name}" for entry in builtin.catalog())


def keys(place, value):
    for item in value if isinstance(value, list) else ():
        yield from keys(f"{place}[]", item)
    for key, item in value.items() if isinstance(value, dict) else ():
        is_a_name = place.endswith(("operators", "models", "settings", "metrics"))
        yield (inner := f"{place}.{'*' if is_a_name else key}")
        yield from keys(inner, item)


def json_fields():
    for name in ("model", "codelab", "shinka", "sample"):
        stored.unpack(name)
    stored.unpack("noisy", "2")
    stored.unpack("short", "3")
    runs = ["runs/shinka", "runs/sample"]
    for words in (
        ["show", "runs/model"],
        ["show", "runs/codelab"],
        ["show", "runs/noisy"],
        ["show", "runs/short"],
        ["list"],
        ["compare", *runs],
        ["export", runs[0]],
    ):
        yield from keys(f"json {words[0]}", json.loads(rsi(*words, "--json").stdout))
    for kind in typing.get_args(events.Event):
        tag = kind.__struct_config__.tag
        yield from (f"event {tag}.{field.encode_name}" for field in msgspec.structs.fields(kind))


def test_nothing_public_has_gone_and_nothing_came_by_accident():
    today = {*python_names(), *command_line(), *json_fields()}
    pinned = set(PINNED.read_text().splitlines())
    assert not pinned - today, "these were promised"
    new = "\n".join(sorted(today - pinned))
    assert not new, f"Each of these is a promise. If it is meant, add it to {PINNED.name}:\n{new}"
