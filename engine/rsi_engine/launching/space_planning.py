"""Settles the space that a run will tune, so that it can be stored with the run."""

import math
from typing import Any

from msgspec.structs import replace

from rsi_engine.config.options import convert_known
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.spec import Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.registry import task_of
from rsi_engine.tasks.repository.loading import check_editable
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.tasks.repository.tunables import only_tunes, tunes_beside_a_model
from rsi_engine.tuning.choosing import Chooser
from rsi_engine.tuning.locating import parameters_in
from rsi_engine.tuning.notes import describe_settings
from rsi_engine.tuning.specs import parse_spec
from rsi_engine.util.errors import UsageError

_TRIALS_IN_A_GENERATION = 50
_TRIALS_FOR_EACH_SLOT = 10
_MOST_TO_TRY_ALL = 1000


def take_params(given: dict[str, Any]) -> tuple[str, ...]:
    """Takes out of `given` the `--param` of a task that is no repository."""
    if "param" not in given:
        return ()
    return tuple(convert_known(RepositoryOptions, {"param": given.pop("param")})["param"])


def with_space(
    task: TaskSpec, spec: Spec, files: dict[str, bytes], params: tuple[str, ...]
) -> tuple[TaskSpec, Spec]:
    """Returns the task with its space, and the settings as that space needs them."""
    behaviour = task_of(task, files.__getitem__)
    if isinstance(behaviour, RepositoryTask):
        task = _with_space_of_repository(behaviour, spec)
    else:
        task = _with_space_of_one_file(behaviour, params)
    is_declared = task.space.is_declared
    if is_declared and spec.operators and "tune" not in spec.operators:
        raise UsageError("--param says what `tune` sets, and --operators leaves `tune` out.")
    if is_declared and not (task.repository or spec.operators or spec.models.proposers):
        spec = replace(spec, operators={"tune": 1.0})
    if (is_declared or task.repository) and only_tunes(spec) and "splice" not in spec.operators:
        return _for_trials_alone(task, spec)
    return task, spec


def _with_space_of_repository(behaviour: RepositoryTask, spec: Spec) -> TaskSpec:
    task = behaviour.spec
    repository = behaviour.repository
    tunables = behaviour.tunables
    if not (only_tunes(spec) or tunes_beside_a_model(task) or "tune" in spec.operators):
        return task
    may_unlock = tunables.may_unlock(spec)
    if not may_unlock:
        check_editable(repository, behaviour.snapshot, behaviour.protection)
    space = tunables.chooser(may_unlock=may_unlock).space(repository.params)
    if may_unlock and repository.params:
        # A path with a slash before it is a pattern, which leaves the scorer protected.
        globs = [param for param in repository.params if parse_spec(param).is_glob]
        names = [param for param in repository.params if param not in globs]
        named = tunables.chooser(may_unlock=True).space(names).settings if names else ()
        exact = {each.path for each in named}
        paths = dict.fromkeys(each.path for each in space.settings)
        edit = tuple(path if path in exact else f"/{path}" for path in paths)
        repository = replace(repository, edit=edit)
    elif may_unlock:
        tunables.notes(spec)  # Its error says more than that no file may change.
    return replace(task, space=space, repository=repository)


def _with_space_of_one_file(behaviour: Task, params: tuple[str, ...]) -> TaskSpec:
    task = behaviour.spec
    if params and task.program is None:
        raise UsageError("--param needs a program to find the setting in. Give one with --program.")
    if params and task.language != "python":
        raise UsageError(f"In a task of one file, --param tunes Python only, not {task.suffix}.")
    has_constants_only = behaviour.is_policy or task.language != "python"
    if not params and (task.space.is_declared or has_constants_only):  # A fork keeps its space.
        return task
    files = behaviour.file_set(task.program or "")
    space = Chooser(parameters_in(files, files.editable)).space(params)
    notes = describe_settings(space.settings) if params else []
    return replace(task, space=space, notes=(*task.notes, *notes))


def _for_trials_alone(task: TaskSpec, spec: Spec) -> tuple[TaskSpec, Spec]:
    """Fits the settings to a search that makes nothing but trials of one space."""
    settings = spec.search_settings
    if spec.search == "elite" and settings.get("generations") is None:
        # A generation's end waits for its slowest trial, and the sampler has no use for one.
        for_slots = _TRIALS_FOR_EACH_SLOT * (spec.concurrency or 1)
        population = max(settings["population"], _TRIALS_IN_A_GENERATION, for_slots)
        spec = replace(spec, search_settings=settings | {"population": population})
    space = task.space.settings
    untried = math.prod(each.domain.size for each in space)
    untried -= all(each.domain.holds(each.start) for each in space)
    if space and untried < (spec.budget.proposals or _MOST_TO_TRY_ALL):
        spec = replace(spec, budget=replace(spec.budget, proposals=int(untried)))
        note = f"The space has only {int(untried):,} more to try, so the search ends with those."
        task = replace(task, notes=(*task.notes, note))
    return task, spec
