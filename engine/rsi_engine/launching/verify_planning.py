"""Turns the options of `rsi-tui verify` into a checked plan. Nothing is started."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from rsi_engine.config.change import ChangeOptions
from rsi_engine.config.options import Option, convert_known, given_only, options_of
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.requirements import Requirements
from rsi_engine.config.spec import Budget, Evaluation, Spec
from rsi_engine.launching import project_file, repository_planning
from rsi_engine.launching.config_files import with_config
from rsi_engine.launching.options import Files
from rsi_engine.launching.planning import MIN_CONFIRM, Base, Plan, make_plan
from rsi_engine.tasks.repository.change_loading import base_and_head, load_change
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import user_path

_HELP = {
    "command": "What is measured. The score is its harness's result, its time or its --metric.",
    "edit": "Files that count as the change. Default: source files, but no tests or benchmarks.",
    "holdout": "Run in place of --command, three times for each side.",
    "metric": "Score by this number, which --command prints, or by this benchmark.",
    "seeds": "The seeds of the first scores, in RSI_SEED. Default: 0.",
    "heldout_seeds": "The seeds of --holdout. Default: 1000-1002.",
    "timeout": "Time for one command. Default: 5 times the base's, plus 30 s.",
    "memory": "Memory for one command. Default: 4 times the base's, plus 2 GB.",
    "confirm": "The most runs in the test, half for each side. Default: 100 s of them, 30 to 320.",
    "seed": "The randomness of the test's seeds and turns.",
    "config": "Any of these options, as TOML, YAML or JSON.",
}
_UNUSED = (
    "goal",
    "param",
    "call_timeout",
    "max_steps",
    "env_arg",
    "in_process",
    "concurrency",
    "record",
    "stop_early",
)


def _for_verify(options: list[Option]) -> list[Option]:
    """Keeps the options that judging a change uses, with help that speaks of no search."""
    kept = []
    for option in options:
        if option.key not in _UNUSED:
            about = dataclasses.replace(option.about, help=_HELP.get(option.key, option.about.help))
            kept.append(dataclasses.replace(option, about=about))
    return kept


SECTIONS = {
    "The change (default: the working tree against HEAD)": options_of(ChangeOptions),
    "The repository": _for_verify(options_of(RepositoryOptions)),
    "What must hold": options_of(Requirements),
    "Measuring": _for_verify([*options_of(Evaluation), *options_of(Spec)]),
    "Files": _for_verify([each for each in options_of(Files) if each.key == "config"]),
}
"""Holds every option of `rsi-tui verify`, under its heading in `--help`."""
_KEYS = [option.key for options in SECTIONS.values() for option in options]


def plan_verification(folder: str, options: Mapping[str, Any]) -> Plan:
    """Plans the judging of one change. `options` are the flags in `snake_case`."""
    given = given_only(options)
    for key in given:
        if key not in _KEYS:
            raise UsageError(f"verify has no option {key!r}. {suggest(key, _KEYS)}")
    if "patch" in given:
        given["patch"] = str(given["patch"])
    given, _ = with_config(given, ChangeOptions)
    change = ChangeOptions(**convert_known(ChangeOptions, given))
    given = project_file.read_options(folder, _base_commit(folder, change)) | given
    # One file may serve `run` too, so its settings for a search are passed over.
    given = {key: value for key, value in given.items() if key in _KEYS}
    if "command" not in given:
        raise UsageError(
            'verify needs the --command to measure, such as "python bench.py". '
            "`rsi-tui init .` looks for one."
        )
    on_disk = repository_planning.load_if_repository(folder, given, None, is_search=False)
    assert on_disk
    base = Base(task=load_change(on_disk, change))
    plan = make_plan(folder, given, with_models=False, base=base)
    if plan.spec.confirm == 0:
        raise UsageError(f"--confirm must be at least {MIN_CONFIRM}: a test needs two pairs.")
    return dataclasses.replace(plan, spec=replace(plan.spec, budget=Budget()))


def _base_commit(folder: str, change: ChangeOptions) -> str | None:
    """Returns the commit whose `rsi.toml` counts, so that a change cannot set its own test."""
    with contextlib.suppress(UsageError):  # Loading the change will say what is wrong.
        if change.patch is None:
            return base_and_head(user_path(folder), change)[0]
    return None
