"""Turns what a user asked for into a checked plan for a search. Nothing is started or spent."""

import math
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rsi_engine.config.options import convert_known, given_only, misplaced, options_of
from rsi_engine.config.origin import Origin
from rsi_engine.config.requirements import Requirements
from rsi_engine.config.seeds import format_seeds
from rsi_engine.config.spec import AGENT, Budget, Evaluation, Models, Spec
from rsi_engine.config.study import Study
from rsi_engine.config.task import TaskSpec
from rsi_engine.files import parsing
from rsi_engine.launching import project_file, repository_planning, space_planning
from rsi_engine.launching.config_files import with_config
from rsi_engine.launching.options import ALL_KEYS, PATH_KEYS, Methods
from rsi_engine.models.agents import agent
from rsi_engine.models.transport.providers import check_dollars
from rsi_engine.proposing.operators.registry import FREE_OPERATORS, MODEL_OPERATORS, calls_models
from rsi_engine.proposing.prompts.loading import read_overrides
from rsi_engine.scoring.videos import check_recordable
from rsi_engine.search.algorithms.registry import SEARCH_SETTINGS, SEARCHES
from rsi_engine.search.controllers.registry import CONTROLLERS
from rsi_engine.tasks.base import LoadedTask, Task
from rsi_engine.tasks.loading import load_task
from rsi_engine.tasks.registry import task_of
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import user_path
from rsi_engine.util.machine import cores

MIN_CONFIRM = 4


@dataclass(frozen=True)
class Plan:
    """Holds everything that is stored in a new run's folder."""

    spec: Spec
    task: TaskSpec
    files: dict[str, bytes] = field(default_factory=dict)
    prompts: dict[str, bytes] = field(default_factory=dict)
    study: Study | None = None
    controller_weights: bytes = b""
    """The run keeps these, so that an upgrade does not change its controller."""
    origin: Origin | None = None


class Base(NamedTuple):
    """Holds what a fork keeps: values by struct and field, and the task unless it is read anew."""

    fields: Mapping[Any, dict[str, Any]] = {}
    task: LoadedTask | None = None
    chosen: tuple[str, ...] = ()


def make_plan(
    typed: str,
    options: Mapping[str, Any],
    *,
    code: str | None = None,
    with_models: bool = True,
    base: Base = Base(),  # noqa: B008 (it is never changed)
) -> Plan:
    """Plans a search. `options` are the flags in `snake_case`, and None means "not given".

    `code` replaces the starting program. `with_models=False` ignores the models of a config file.
    """
    given, external_config = with_config(given_only(options))
    is_reading_folder = typed and base.task is None
    in_project = project_file.read_options(typed) if is_reading_folder else {}
    used_from_project = [key for key in in_project if key not in given]
    given = in_project | given
    paths = {key: user_path(given.pop(key)) for key in PATH_KEYS if key in given}
    chosen = _chosen_fields(given, base)
    env_args = base.fields.get(Evaluation, {}).get("env_args", {}) | _own_env_args(given)
    loaded = _load(typed, given, paths, external_config, env_args, base, is_search=with_models)
    values = _Values(given, loaded, base)
    if env_args:
        chosen = tuple(dict.fromkeys([*chosen, "env_args"]))
    spec = _make_spec(values, loaded, env_args, chosen, with_models=with_models)
    requirements = Requirements(**values.take(Requirements))
    params = space_planning.take_params(given)
    _refuse_left_over(given)

    task = msgspec.structs.replace(
        loaded.task, metric=spec.evaluation.metric, requirements=requirements
    )
    if used_from_project:
        note = f"From {project_file.NAME}: {', '.join(used_from_project)}."
        task = msgspec.structs.replace(task, notes=(note, *task.notes))
    if code is not None:
        task = msgspec.structs.replace(task, program=code, has_outside_code=True)
    behaviour = task_of(task, loaded.files.__getitem__)
    _check_task(behaviour, spec, loaded.files)
    if with_models:
        task, spec = space_planning.with_space(task, spec, loaded.files, params)
        check_search(spec, task_of(task, loaded.files.__getitem__))
    overrides = read_overrides(paths["prompts"]) if "prompts" in paths else {}
    if "new.md" in overrides and "edit.md" not in overrides:  # Or it would hardly be used.
        task = msgspec.structs.replace(task, prefers_new=True)
    controller = pkgutil.resolve_name(CONTROLLERS[spec.controller])
    weights = controller.weights_to_store(paths.get("controller_weights"))
    return Plan(spec, task, loaded.files, overrides, controller_weights=weights)


class _Values:
    """Gives each setting its value: the user's, or else a fork's, or else the task's."""

    def __init__(self, given: dict[str, Any], loaded: LoadedTask, base: Base) -> None:
        self._given = given
        self._defaults = dict(loaded.defaults)
        if "model" in given:  # The user's own model must not go to the config's server.
            self._defaults.pop("base_url", None)
        self._inherited = {kind: dict(fields) for kind, fields in base.fields.items()}
        evaluation = self._inherited.get(Evaluation, {})
        evaluation.pop("env_args", None)
        if loaded.task.instances and loaded.defaults:  # Its seeds only number its instances.
            evaluation.pop("seeds", None)
            evaluation.pop("heldout_seeds", None)

    def take(self, kind: type[msgspec.Struct]) -> dict[str, Any]:
        """Returns the values of a struct's fields, and removes its options from those given."""
        defaults = convert_known(kind, self._defaults)
        return defaults | self._inherited.get(kind, {}) | convert_known(kind, self._given)


def _chosen_fields(given: dict[str, Any], base: Base) -> tuple[str, ...]:
    """Names the fields of `Evaluation` that the user has set, now or for the run that is forked."""
    options = (each for each in options_of(Evaluation) if each.key != "env_arg")
    names = [option.name for option in options if option.key in given]
    return tuple(dict.fromkeys([*base.chosen, *names]))


def _own_env_args(given: dict[str, Any]) -> dict[str, Any]:
    converted = convert_known(Evaluation, {"env_arg": given.pop("env_arg", {})})
    return dict(converted["env_args"])


def _load(
    typed: str,
    given: dict[str, Any],
    paths: dict[str, Path],
    external_config: Path | None,
    env_args: dict[str, Any],
    base: Base,
    *,
    is_search: bool,
) -> LoadedTask:
    program = paths.get("program")
    data = paths.get("data")
    if "command" in given and (data or external_config):
        raise UsageError("A repository takes neither --data nor another tool's config.")
    loaded = repository_planning.load_if_repository(typed, given, program, is_search=is_search)
    loaded = loaded or base.task or load_task(typed, program, data, external_config, env_args)
    has_seeds = "seeds" in given or given.get("heldout_seeds", "none") != "none"
    if loaded.task.instances and has_seeds:
        raise UsageError("This task lists its instances in task.toml, so it takes no seeds.")
    return loaded


def _make_spec(
    values: _Values,
    loaded: LoadedTask,
    env_args: dict[str, Any],
    chosen: tuple[str, ...],
    *,
    with_models: bool,
) -> Spec:
    own = values.take(Methods) | values.take(Spec)
    evaluation = Evaluation(**values.take(Evaluation), env_args=env_args)
    _check_evaluation(evaluation)
    if not evaluation.cluster:
        own.setdefault("concurrency", cores())
    search = SEARCHES[own.get("search", Spec().search)]
    settings = search.Settings(**values.take(search.Settings))
    budget = Budget(**values.take(Budget))
    if budget == Budget() and not getattr(settings, "generations", None):
        budget = Budget(proposals=loaded.default_proposals)
    models = Models(**values.take(Models))
    if not with_models:
        models = Models()
    elif models.agent:
        models = msgspec.structs.replace(models, agent=agent.checked_command(models.agent))
    return Spec(
        **own,
        chosen=chosen,
        search_settings=msgspec.to_builtins(settings),
        budget=search.budget(settings, budget),
        evaluation=task_of(loaded.task).with_limits(evaluation),
        models=models,
    )


def _refuse_left_over(given: dict[str, Any]) -> None:
    key = next(iter(given), None)
    if key in ALL_KEYS:  # Only another search's own settings can be left over.
        raise misplaced(key, SEARCH_SETTINGS, "--search")
    if key is not None:
        raise UsageError(f"There is no option {key!r}. {suggest(key, ALL_KEYS)}")


def check_search(spec: Spec, task: Task) -> None:
    """Raises `UsageError` unless the settings suit each other."""
    _check_models(spec, task.spec)
    search = SEARCHES[spec.search]
    names_free = bool(spec.operators.keys() & FREE_OPERATORS)
    settings = msgspec.convert(spec.search_settings, search.Settings)
    search.check(settings, spec, names_free_operators=names_free)
    if spec.confirm and spec.confirm < MIN_CONFIRM:
        cause = f"--confirm must be 0, or at least {MIN_CONFIRM}: a test needs two pairs."
        raise UsageError(cause)
    if spec.confirm and spec.confirm >= (spec.budget.episodes or math.inf):
        raise UsageError("--confirm comes out of --episodes, so it must be the smaller.")
    if isinstance(task, RepositoryTask):
        repository_planning.check_search(task, spec)


def _check_evaluation(evaluation: Evaluation) -> None:
    if not evaluation.seeds:
        raise UsageError("--seeds needs at least one seed.")
    shared = sorted(set(evaluation.seeds) & set(evaluation.heldout_seeds or ()))
    if shared:
        raise UsageError(
            f"--seeds and --heldout-seeds overlap on {format_seeds(shared)}. "
            "Held-out seeds must be ones that the search never sees."
        )
    if evaluation.image and evaluation.base_image:
        raise UsageError("Give --image or --base-image, not both.")
    if (evaluation.image or evaluation.base_image) and evaluation.sandbox == "local":
        raise UsageError("An image needs Docker, so it cannot go with --sandbox local.")


def _check_models(spec: Spec, task: TaskSpec) -> None:
    models = spec.models
    needs_free_operators = not models.proposers or spec.operators.keys() & FREE_OPERATORS
    if needs_free_operators and task.language != "python" and not task.repository:
        raise UsageError(f"The free operators edit Python only. Evolve {task.suffix} with --model.")
    needy = [name for name in spec.operators if name in MODEL_OPERATORS]
    if needy and not models.proposers:
        raise UsageError(f"The operator {needy[0]} needs a model. Add --model NAME.")
    if models.agent and AGENT in models.names:
        raise UsageError(f"Beside --agent, a model cannot be named {AGENT}.")
    if not models.names:
        if models.reasoning_effort:
            raise UsageError("--reasoning-effort needs --model. An agent has flags of its own.")
        if models.base_url:
            raise UsageError("--base-url needs --model NAME, the name to send to that server.")
    if len(models.prices) not in (0, 1, len(models.names), len(models.proposers)):
        raise UsageError("Give --price once for all models, or once for each, in their order.")
    check_dollars(models, spec.budget, is_called=calls_models(spec))


def _check_requirements(task: TaskSpec) -> None:
    requirements = task.requirements
    if not task.repository and (requirements.results or requirements.tolerance is not None):
        raise UsageError(
            "--results and --tolerance need --command. Here the scorer says what is right."
        )
    if requirements.results == "may-differ" and requirements.tolerance is not None:
        raise UsageError(
            "--tolerance is for results that must be the same, not --results may-differ."
        )


def _check_task(task: Task, spec: Spec, files: dict[str, bytes]) -> None:
    if spec.record:
        check_recordable(task, files)
    task.check(spec.evaluation)
    _check_requirements(task.spec)
    try:
        if task.spec.repository:
            task.fingerprint(task.spec.program or "")
        else:
            parsing.editable_spans(task.spec.program or "")
    except parsing.InvalidProgram as problem:
        raise UsageError(f"In the program, {problem.message}.") from None
