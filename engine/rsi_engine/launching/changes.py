"""Works out a search's new settings, when a resume or a fork is given other flags."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from rsi_engine.config.options import Option, convert_known, given_only, options_of
from rsi_engine.config.spec import Evaluation, Models, Spec
from rsi_engine.launching.options import Methods
from rsi_engine.launching.planning import check_search
from rsi_engine.models.agents import agent
from rsi_engine.models.transport.providers import PROVIDERS
from rsi_engine.proposing.operators.registry import MODEL_OPERATORS
from rsi_engine.runs import commands
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import UsageError

_CHANGEABLE_KEYS = ("operators", "controller", "concurrency", "confirm", "unconfined")
_SEARCH_OPTIONS = [*options_of(Methods), *options_of(Spec), *options_of(Evaluation)]
CHANGEABLE = [
    *(option for option in _SEARCH_OPTIONS if option.key in _CHANGEABLE_KEYS),
    *options_of(Models),
]
"""These options leave a run's scores comparable, so they may change on the way."""
_RESET_WORDS = {"model": "none", "agent": "none", "base_url": "none", "operators": "default"}
"""The word that a user gives to put each of these options back to its default."""


def plan_change(
    folder: RunFolder, state: SearchState, options: Mapping[str, Any]
) -> commands.Change | None:
    """Checks the new settings as a new run's would be. Returns None if they are the old ones."""
    spec = changed_spec(state.spec, given_only(options))
    before = _texts_by_flag(state.spec)
    after = _texts_by_flag(spec)
    changes = [
        f"{flag} {before[flag]} → {after[flag]}" for flag in after if after[flag] != before[flag]
    ]
    if not changes:
        return None
    task = task_of(state.task, folder.read_task_file)
    budget = replace(state.budget, dollars=None)
    check_search(replace(spec, budget=budget), task)
    return commands.Change(spec, ", ".join(changes))


def changed_spec(old: Spec, given: dict[str, Any]) -> Spec:
    """Takes the changeable options out of `given`, and applies them."""
    new_values, reset_keys = _take_changeable(given)
    keeps_operators = "operators" not in new_values and "operators" not in reset_keys

    defaults = {o.name: o.default for o in options_of(Models) if o.key in reset_keys}
    models = _changed_models(old.models, defaults | convert_known(Models, new_values))
    fields = convert_known(Methods, new_values) | convert_known(Spec, new_values)
    evaluation = replace(old.evaluation, **convert_known(Evaluation, new_values))
    spec = replace(old, models=models, evaluation=evaluation, **fields)

    has_new_models = models.proposers != old.models.proposers
    is_outdated = keeps_operators and has_new_models and not _operators_fit_models(spec)
    if is_outdated or "operators" in reset_keys:
        return replace(spec, operators={})
    return spec


def _take_changeable(given: dict[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """Takes the changeable options out of `given`. Returns the new values and the keys to reset."""
    new_values = {}
    reset_keys = set()
    for option in CHANGEABLE:
        if option.key not in given:
            continue
        value = given.pop(option.key)
        if option.key in _RESET_WORDS and _as_text(value).lower() == _RESET_WORDS[option.key]:
            reset_keys.add(option.key)
        else:
            new_values[option.key] = value
    return new_values, reset_keys


def _operators_fit_models(spec: Spec) -> bool:
    """Says whether the operators neither leave a model idle, nor need one that is not there."""
    needs_model = bool(spec.operators.keys() & MODEL_OPERATORS)
    return needs_model == bool(spec.models.proposers)


def _changed_models(old: Models, fields: dict[str, Any]) -> Models:
    """Applies the new fields, and clears the old ones that they make meaningless."""
    if fields.get("agent"):
        fields["agent"] = agent.checked_command(fields["agent"])
    new = replace(old, **fields)
    if "base_url" not in fields:
        _check_server_is_clear(old, new)
    cleared: dict[str, Any] = {}
    if not new.names:
        cleared["base_url"] = None
        cleared["reasoning_effort"] = None
    if (new.names, new.base_url, new.agent) != (old.names, old.base_url, old.agent):
        cleared["prices"] = ()  # They were the old models', or the old server's.
    return replace(old, **(cleared | fields))


def _check_server_is_clear(old: Models, new: Models) -> None:
    """Raises if a new model could be meant for the run's own server or for its provider's."""
    for name in new.names:
        provider = name.partition("/")[0]
        if old.base_url and name not in old.names and provider in PROVIDERS:
            raise UsageError(
                f"The run's models are at {old.base_url}. To use {name} there, give that "
                "--base-url again. To use its own provider, add --base-url none."
            )


def _texts_by_flag(spec: Spec) -> dict[str, str]:
    """Returns the value of each changeable option, as a user would type it."""
    texts = {}
    for option in CHANGEABLE:
        text = _as_text(_value_of(option, spec))
        texts[option.flag] = text or _RESET_WORDS.get(option.key, "unset")
    return texts


def _value_of(option: Option, spec: Spec) -> Any:
    for part in (spec, spec.models):
        if hasattr(part, option.name):
            return getattr(part, option.name)
    return getattr(spec.evaluation, option.name)


def _as_text(value: Any) -> str:
    match msgspec.to_builtins(value):
        case None:
            return ""
        case float(number):
            return f"{number:g}"
        case dict(weights):
            return ",".join(_weighted(name, weight) for name, weight in weights.items())
        case list(items) | tuple(items):
            return ",".join(_as_text(item) for item in items)
        case other:
            return str(other).strip()


def _weighted(name: str, weight: float) -> str:
    return name if weight == 1 else f"{name}:{weight:g}"
