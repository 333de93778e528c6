"""From what a user asked for to a checked plan for a run. Nothing is started or spent here."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rsi_engine.config.options import About, convert_known, options_by_owner, options_of
from rsi_engine.config.seeds import format_seeds
from rsi_engine.config.spec import MODEL_OPERATORS, Budget, Evaluation, Models, Spec
from rsi_engine.config.study import Study
from rsi_engine.evaluation.videos import check_recordable
from rsi_engine.llm.prompts import read_overrides
from rsi_engine.llm.providers import check_dollars
from rsi_engine.programs import parsing
from rsi_engine.searches.registry import SEARCH_SETTINGS, SEARCHES
from rsi_engine.tasks.base import TaskSpec, checked_settings
from rsi_engine.tasks.external import is_their_config
from rsi_engine.tasks.loading import load_task
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import read_table

_DEFAULT_TIMEOUT = 60.0
_DEFAULT_MEMORY_MB = 1024


class Files(msgspec.Struct, frozen=True, kw_only=True):
    """Read once, when a run is planned. The run keeps what it needs of them."""

    program: Annotated[str | None, About("The starting program.", "FILE")] = None
    prompts: Annotated[str | None, About("Templates that replace our prompts.", "DIR")] = None
    data: Annotated[str | None, About("A table of daily prices, for bitcoin.", "FILE")] = None
    controller_weights: Annotated[
        str | None, About("Your own for --controller dqn, from `lab controller`.", "FILE")
    ] = None
    config: Annotated[
        str | None,
        About("Any of these options, as TOML, YAML or JSON; or another tool's config.", "FILE"),
    ] = None


_PATHS = [option.key for option in options_of(Files) if option.key != "config"]


@dataclass(frozen=True)
class Plan:
    spec: Spec
    task: TaskSpec
    files: dict[str, bytes] = field(default_factory=dict)
    prompts: dict[str, bytes] = field(default_factory=dict)
    study: Study | None = None
    controller: bytes = b""
    """The weights of its DQN. The run keeps them, so that it resumes alike after an upgrade."""


def given_only(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value not in (None, ())}


def make_plan(
    typed_task: str,
    options: Mapping[str, Any],
    *,
    code: str | None = None,
    with_models: bool = True,
) -> Plan:
    """`options` are named like the flags, in `snake_case`. None means not given.

    `code` takes the starting program's place. `with_models=False` ignores any that a config names.
    """
    given, their_config = _with_config(given_only(options))
    program, prompts, data, weights = (
        Path(given.pop(key)).expanduser() if key in given else None for key in _PATHS
    )
    env_args = convert_known(Evaluation, {"env_arg": given.pop("env_arg", {})})["env_args"]
    loaded = load_task(
        typed_task, program=program, data=data, config=their_config, env_args=env_args
    )
    defaults = dict(loaded.defaults)
    if "model" in given:  # The user's own model must not go to the config's server.
        defaults.pop("base_url", None)

    def converted(kind: type[msgspec.Struct]) -> dict[str, Any]:
        return convert_known(kind, defaults) | convert_known(kind, given)

    own = converted(Spec)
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
        raise _unknown(key)
    task = msgspec.structs.replace(loaded.task, metric=spec.evaluation.metric)
    if code is not None:
        task = msgspec.structs.replace(task, program=code, has_outside_code=True)
    if with_models:
        _check_models(spec, task)
        search.check(settings, spec)
    _check_task(task, spec, loaded.files)
    overrides = read_overrides(prompts) if prompts else {}
    return Plan(spec, task, loaded.files, overrides, controller=_controller(spec, weights))


def _controller(spec: Spec, weights: Path | None) -> bytes:
    if spec.controller != "dqn":
        if weights:
            raise UsageError("--controller-weights needs --controller dqn.")
        return b""
    from rsi_engine.controllers import dqn

    return msgspec.json.encode(dqn.read_weights(weights or dqn.SHIPPED_WEIGHTS))


def _with_config(given: dict[str, Any]) -> tuple[dict[str, Any], Path | None]:
    """The options, with those of our own kind of config; and the path of another tool's kind."""
    if "config" not in given:
        return given, None
    path = Path(given.pop("config")).expanduser()
    table = given_only(read_table(path))
    if is_their_config(table):
        return given, path
    for key in table:
        if key == "out":
            raise UsageError(f"{path} cannot hold out, since each run needs its own. Use --out.")
        if key not in _all_keys():
            raise UsageError(f"{path} has an unknown key {key!r}. {suggest(key, _all_keys())}")
    # Paths in a file are relative to that file.
    paths = {
        key: path.parent / Path(str(table[key])).expanduser() for key in _PATHS if key in table
    }
    return checked_settings(table, path) | paths | given, None


def _all_keys() -> list[str]:
    general = [o.key for kind in (Spec, Budget, Evaluation, Models) for o in options_of(kind)]
    return [*general, *options_by_owner(SEARCH_SETTINGS), *_PATHS]


def _unknown(key: str) -> UsageError:
    if owners := options_by_owner(SEARCH_SETTINGS).get(key):
        flag = next(iter(owners.values())).flag
        return UsageError(f"{flag} is a setting of --search {' or '.join(owners)} only.")
    return UsageError(f"There is no option {key!r}. {suggest(key, _all_keys())}")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _complete(evaluation: Evaluation) -> Evaluation:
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
    if task.language != "python" and not (
        models.names and set(spec.operators) <= set(MODEL_OPERATORS)
    ):
        raise UsageError(f"The free operators edit Python only. Evolve {task.suffix} with --model.")
    if not models.names:
        if needy := [name for name in spec.operators if name in MODEL_OPERATORS]:
            raise UsageError(f"The operator {needy[0]} needs a model. Add --model NAME.")
        if models.base_url:
            raise UsageError("--base-url needs --model NAME, the name to send to that server.")
    if len(models.prices) not in (0, 1, len(models.names)):
        raise UsageError("Give --price once for all models, or once for each, in their order.")
    check_dollars(models, spec.budget)


def _check_task(task: TaskSpec, spec: Spec, files: dict[str, bytes]) -> None:
    if spec.record:
        check_recordable(task, files)
    if task.metric and not task.is_foreign:
        raise UsageError("--metric applies to OpenEvolve and ShinkaEvolve folders only.")
    if task.kind != "policy" and (spec.evaluation.env_args or spec.evaluation.max_steps):
        raise UsageError("--env-arg and --max-steps apply to Gymnasium environments only.")
    try:
        parsing.editable_spans(task.program or "")
    except parsing.InvalidProgram as problem:
        raise UsageError(f"In the program, {problem.message}.") from None
