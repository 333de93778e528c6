"""Does the work of `rsi-tui init` for a folder that holds a project."""

import itertools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rsi_engine.config.options import convert_known, given_only
from rsi_engine.config.spec import Models
from rsi_engine.files.repository.protection import is_source
from rsi_engine.launching import project_file, repository_planning
from rsi_engine.launching.initialising import drafting
from rsi_engine.launching.initialising.finding import Found, find
from rsi_engine.launching.initialising.projects.base import Recipe
from rsi_engine.launching.initialising.projects.registry import PROJECTS
from rsi_engine.launching.initialising.settings_text import settings_text
from rsi_engine.launching.initialising.trials import Measured
from rsi_engine.launching.planning import Base, Plan, make_plan
from rsi_engine.models.agents.agent import checked_command
from rsi_engine.models.transport.providers import routes_for
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.errors import RunError, UsageError
from rsi_engine.util.files import write_file
from rsi_sandbox.protocol import Notify

Accept = Callable[[str, drafting.Draft], bool]
"""Shows the user a draft that is to go at a path, and says whether they want it."""

_MARKS = ("pyproject.toml", "Cargo.toml", "go.mod", "Makefile", "makefile", project_file.NAME)
_MAX_FAILURES_SHOWN = 4
_MAX_LINES_SHOWN = 8
_MAX_FILES_SEEN = 5000
_BY_HAND = f'Or write {project_file.NAME} yourself, with `command = "…"` and `check = "…"`.'


def holds_project(folder: Path) -> bool:
    """Says whether a folder has code of the user's, which is not a task's."""
    if not os.path.isdir(folder) or (folder / "task.toml").exists():  # noqa: PTH112 (long names)
        return False
    if any((folder / name).exists() for name in _MARKS):
        return True
    paths = itertools.islice(folder.glob("[!.]*/**/*"), _MAX_FILES_SEEN)
    return any(is_source(path.name) for path in itertools.chain(folder.glob("*"), paths))


async def initialise(
    folder: Path, options: Mapping[str, Any], notify: Notify, accept: Accept
) -> str:
    """Writes the folder's `rsi.toml`, and returns its text. `options` are the command's flags."""
    path = folder / project_file.NAME
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already. Edit it, or delete it to start again.")
    given = given_only(options)
    models = _models(given)
    plan = _plan(folder, given)
    found = await _find_best(plan, notify)
    if found.has_failing_tests or (found.failures and not (found.check or found.benchmarks)):
        raise RunError(_why_not(found, f"{found.project.preparation}, and try again. {_BY_HAND}"))
    if not found.benchmarks:
        found.benchmarks.append(await _new_benchmark(plan, found, models, notify, accept))
    text = settings_text(found, plan.task.description)
    write_file(path, text.encode())
    return text


def _models(given: dict[str, Any]) -> Models:
    """Takes the models' options out of `given`, and checks them before any time is spent."""
    fields = convert_known(Models, given)
    if "agent" in fields:
        fields["agent"] = checked_command(fields["agent"])
    models = Models(**fields)
    routes_for(models)
    return models


def _plan(folder: Path, given: dict[str, Any]) -> Plan:
    given["command"] = "true"
    loaded = repository_planning.load_if_repository(str(folder), given, None, is_search=False)
    return make_plan(str(folder), given, with_models=False, base=Base(task=loaded))


async def _find_best(plan: Plan, notify: Notify) -> Found:
    """Tries each kind of project that the repository is, until one has a benchmark."""
    task = RepositoryTask(plan.task, plan.files.__getitem__)
    root = Path(task.repository.root)
    projects = [kind(root, task.snapshot, plan.task.description) for kind in PROJECTS]
    tried: list[Found] = []
    for project in filter(lambda each: each.is_recognised(), projects):
        notify(f"Looking for {project.name} tests and benchmarks")
        found = await find(plan, project, notify)
        # A makefile's benchmark goes with the language's own tests, which are the quicker.
        with_tests = next((each for each in [*tried, found] if each.check), None)
        if found.benchmarks and with_tests:
            with_tests.benchmarks = found.benchmarks
            return with_tests
        if found.benchmarks and not any(each.has_failing_tests for each in tried):
            return found
        tried.append(found)
    if not tried:
        raise RunError(
            f"{root} is no Python, Rust, Go or make project. Write {project_file.NAME} there, with "
            '`command = "…"` for its benchmark and `check = "…"` for its tests.'
        )
    return next((each for each in tried if each.check), tried[0])


async def _new_benchmark(
    plan: Plan, found: Found, models: Models, notify: Notify, accept: Accept
) -> Measured:
    assert plan.task.repository
    recipe = found.project.recipe()
    if recipe and recipe.path in found.project.snapshot.sizes:
        notify(f"Trying {recipe.path}")
        try:
            return await drafting.try_benchmark(plan, recipe, notify)
        except drafting.Unfit as unfit:
            raise RunError(f"{recipe.path} cannot be used: {unfit}") from None
    if not (recipe and models.proposers):
        raise RunError(_why_not(found, _what_to_write(found, recipe)))
    if not plan.task.description:
        raise UsageError(
            "No benchmark works here. For one to be drafted, say of what: --goal TEXT."
        )
    draft = await drafting.draft(plan, recipe, models, notify)
    if not accept(recipe.path, draft):
        raise RunError(
            f"The draft was not accepted, so nothing was written. To use it after all, copy "
            f"{draft.kept_at} to {recipe.path}, and run init again."
        )
    write_file(Path(plan.task.repository.root, recipe.path), draft.text.encode())
    return draft.measured


def _what_to_write(found: Found, recipe: Recipe | None) -> str:
    place = f"{recipe.path}, {recipe.kind}" if recipe else "a program that `make bench` runs"
    lines = [f"Write {place}, and run init again:", *(f"- {rule}" for rule in drafting.RULES)]
    if found.failures:
        lines.insert(0, f"If one of those should work: {found.project.preparation}.")
    if recipe:
        lines.append(
            'Or have it drafted: add --goal "what should be faster" and --model or --agent.'
        )
    return "\n".join(lines)


def _why_not(found: Found, advice: str) -> str:
    what = "Its tests fail in the sandbox" if found.has_failing_tests else "No benchmark was found"
    if found.failures and not found.has_failing_tests:
        what = "No benchmark works in the sandbox"
    causes = [f"- {each}" for each in found.failures[:_MAX_FAILURES_SHOWN]]
    last_lines = found.first_output.strip().splitlines()[-_MAX_LINES_SHOWN:]
    causes[1:1] = [f"  | {line}" for line in last_lines]
    return "\n".join([f"{what}, so nothing was written.", *causes, advice])
