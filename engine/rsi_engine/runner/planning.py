"""Turns what a user asked for into a checked plan for a search. Nothing is started or spent."""

import math
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.config.options import check_file, convert_known, given_only, misplaced
from rsi_engine.config.seeds import format_seeds
from rsi_engine.config.spec import Budget, Evaluation, Models, Spec
from rsi_engine.config.study import Study
from rsi_engine.config.task import TaskSpec
from rsi_engine.controllers.registry import CONTROLLERS
from rsi_engine.evaluation.videos import check_recordable
from rsi_engine.llm.prompts import read_overrides
from rsi_engine.llm.providers import check_dollars
from rsi_engine.operators.registry import FREE_OPERATORS, MODEL_OPERATORS
from rsi_engine.programs import parsing
from rsi_engine.runner.options import ALL_KEYS, PATH_KEYS, Methods
from rsi_engine.searches.registry import SEARCH_SETTINGS, SEARCHES
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.external import is_external_config
from rsi_engine.tasks.loading import load_task
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import read_table
from rsi_engine.util.machine import cores

_DEFAULT_TIMEOUT = 60.0
_DEFAULT_MEMORY_MB = 1024
_MIN_CONFIRM = 4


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


def make_plan(
    typed: str, options: Mapping[str, Any], *, code: str | None = None, with_models: bool = True
) -> Plan:
    """Plans a search. `options` are the flags in `snake_case`, and None means "not given".

    `code` replaces the starting program. `with_models=False` ignores the models of a config file.
    """
    given, external_config = _with_config(given_only(options))
    paths = {key: Path(given.pop(key)).expanduser() for key in PATH_KEYS if key in given}
    program, prompts, data, weights = map(paths.get, PATH_KEYS)
    env_args = convert_known(Evaluation, {"env_arg": given.pop("env_arg", {})})["env_args"]
    loaded = load_task(typed, program, data, external_config, env_args)
    defaults = dict(loaded.defaults)
    if loaded.task.instances and ("seeds" in given or given.get("heldout_seeds", "none") != "none"):
        raise UsageError("This task lists its instances in task.toml, so it takes no seeds.")
    if "model" in given:  # The user's own model must not go to the config's server.
        defaults.pop("base_url", None)

    def converted(kind: type[msgspec.Struct]) -> dict[str, Any]:
        return convert_known(kind, defaults) | convert_known(kind, given)

    own = converted(Methods) | converted(Spec)
    evaluation = _complete(Evaluation(**converted(Evaluation), env_args=env_args))
    if not evaluation.cluster:
        own.setdefault("concurrency", cores())
    search = SEARCHES[own.get("search", Spec().search)]
    settings = search.Settings(**converted(search.Settings))
    budget = Budget(**converted(Budget))
    if budget == Budget() and not getattr(settings, "generations", None):
        budget = Budget(proposals=loaded.default_proposals)
    models = Models(**converted(Models))
    spec = Spec(
        **own,
        search_settings=msgspec.to_builtins(settings),
        budget=search.budget(settings, budget),
        evaluation=evaluation,
        models=models if with_models else Models(),
    )
    for key in given:
        if key in ALL_KEYS:  # Only another search's own settings can be left over.
            raise misplaced(key, SEARCH_SETTINGS, "--search")
        raise UsageError(f"There is no option {key!r}. {suggest(key, ALL_KEYS)}")
    task = msgspec.structs.replace(loaded.task, metric=spec.evaluation.metric)
    if code is not None:
        task = msgspec.structs.replace(task, program=code, has_outside_code=True)
    if with_models:
        _check_models(spec, task)
        names_free = bool(spec.operators.keys() & FREE_OPERATORS)
        search.check(settings, spec, names_free_operators=names_free)
    _check_task(task_of(task), spec, loaded.files)
    overrides = read_overrides(prompts) if prompts else {}
    stored = pkgutil.resolve_name(CONTROLLERS[spec.controller]).weights_to_store(weights)
    return Plan(spec, task, loaded.files, overrides, controller_weights=stored)


def _with_config(given: dict[str, Any]) -> tuple[dict[str, Any], Path | None]:
    """Adds the options in our own `--config` file, or returns the path of another tool's."""
    if "config" not in given:
        return given, None
    path = Path(given.pop("config")).expanduser()
    table = given_only(read_table(path))
    if is_external_config(table):
        return given, path
    for key in table:
        if key == "out":
            raise UsageError(f"{path} cannot hold out, since each run needs its own. Use --out.")
        if key not in ALL_KEYS:
            raise UsageError(f"{path} has an unknown key {key!r}. {suggest(key, ALL_KEYS)}")
    # Paths in a file are relative to that file.
    paths = {k: path.parent / Path(str(table[k])).expanduser() for k in PATH_KEYS if k in table}
    check_file(table, path, Methods, Spec, Evaluation, Models)
    return table | paths | given, None


def _complete(evaluation: Evaluation) -> Evaluation:
    """Checks the scoring settings together, and fills in the limits that nobody gave."""
    if not evaluation.seeds:
        raise UsageError("--seeds needs at least one seed.")
    if shared := sorted(set(evaluation.seeds) & set(evaluation.heldout_seeds or ())):
        raise UsageError(
            f"--seeds and --heldout-seeds overlap on {format_seeds(shared)}. "
            "Held-out seeds must be ones that the search never sees."
        )
    if evaluation.image and evaluation.base_image:
        raise UsageError("Give --image or --base-image, not both.")
    if (evaluation.image or evaluation.base_image) and evaluation.sandbox == "local":
        raise UsageError("An image needs Docker, so it cannot go with --sandbox local.")
    timeout = evaluation.timeout or _DEFAULT_TIMEOUT
    return msgspec.structs.replace(
        evaluation,
        timeout=timeout,
        call_timeout=min(evaluation.call_timeout or timeout, timeout),
        memory=evaluation.memory or _DEFAULT_MEMORY_MB,
    )


def _check_models(spec: Spec, task: TaskSpec) -> None:
    models = spec.models
    if task.language != "python" and (not models.names or spec.operators.keys() & FREE_OPERATORS):
        raise UsageError(f"The free operators edit Python only. Evolve {task.suffix} with --model.")
    if not models.names:
        if needy := [name for name in spec.operators if name in MODEL_OPERATORS]:
            raise UsageError(f"The operator {needy[0]} needs a model. Add --model NAME.")
        if models.base_url:
            raise UsageError("--base-url needs --model NAME, the name to send to that server.")
    if len(models.prices) not in (0, 1, len(models.names)):
        raise UsageError("Give --price once for all models, or once for each, in their order.")
    check_dollars(models, spec.budget)


def _check_task(task: Task, spec: Spec, files: dict[str, bytes]) -> None:
    if spec.record:
        check_recordable(task, files)
    task.check(spec.evaluation)
    if spec.confirm and spec.confirm < _MIN_CONFIRM:
        raise UsageError(
            f"--confirm must be 0, or at least {_MIN_CONFIRM}: a test needs two pairs."
        )
    if spec.confirm and spec.confirm >= (spec.budget.episodes or math.inf):
        raise UsageError("--confirm comes out of --episodes, so it must be the smaller.")
    try:
        parsing.editable_spans(task.spec.program or "")
    except parsing.InvalidProgram as problem:
        raise UsageError(f"In the program, {problem.message}.") from None
