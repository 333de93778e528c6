"""Turns what a user asked for into a checked plan for a training run or a lab."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.config.labs import LABS, settings_by_lab
from rsi_engine.config.options import check_file, convert_known, given_only, misplaced, options_of
from rsi_engine.config.spec import Budget, Evaluation, Spec
from rsi_engine.config.study import Study
from rsi_engine.config.task import TaskSpec
from rsi_engine.config.training import (
    ALGORITHMS,
    ROLLOUT_ONLY,
    AlgorithmChoice,
    DQNSettings,
    Limits,
    plain_ppo,
)
from rsi_engine.config.training_presets import preset
from rsi_engine.launching.planning import Plan, make_plan
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_index import find_run
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import read_table, user_path
from rsi_engine.util.machine import missing_torch

TRAINING_EVALUATION = ("heldout_seeds", "max_steps", "env_arg")
_TRAINING_OPTIONS = (AlgorithmChoice, Study, Limits, *ALGORITHMS.values())
_TRAINING_KEYS = {
    *TRAINING_EVALUATION,
    *(option.key for kind in _TRAINING_OPTIONS for option in options_of(kind)),
}
_PUBLISHED_SEEDS = 6
_LEARNERS = 8
_MAX_LEARNERS = 1000


def plan_training(typed_env: str, options: Mapping[str, Any]) -> Plan:
    """Checks the options of `rsi-tui train`, and plans training on this Gymnasium environment."""
    given = _with_config(given_only(options))
    _check_keys(given, "train has no option")
    algorithm = AlgorithmChoice(**convert_known(AlgorithmChoice, given)).algo
    limits = Limits(**convert_known(Limits, given))
    chosen = convert_known(ALGORITHMS[algorithm], given)
    settings = _settings(algorithm, typed_env, chosen)
    study = _study("train", algorithm, _LEARNERS, given, settings)
    if limits.minutes and "steps" not in chosen:
        study = msgspec.structs.replace(study, is_open_ended=True)

    plan = make_plan(typed_env, {key: given.pop(key, None) for key in TRAINING_EVALUATION})
    if given:
        raise misplaced(next(iter(given)), ALGORITHMS, "--algo")
    if not task_of(plan.task).is_policy or plan.task.program:
        raise UsageError(f"train needs a Gymnasium id, and {typed_env} is a task for `run`.")
    if not plan.spec.evaluation.heldout_seeds:
        raise UsageError("train needs some --heldout-seeds, to score its agents on.")
    budget = Budget(minutes=limits.minutes, target=limits.until)
    spec = Spec(evaluation=plan.spec.evaluation, budget=budget)
    return Plan(spec, plan.task, plan.files, study=study)


def _with_config(given: dict[str, Any]) -> dict[str, Any]:
    """Adds the options in the `--config` file, if there is one. Flags come before them."""
    if "config" not in given:
        return given
    path = user_path(given.pop("config"))
    table = given_only(read_table(path))
    _check_keys(table, f"{path} has an unknown key")
    check_file(table, path, *_TRAINING_OPTIONS, Evaluation)
    return table | given


def _check_keys(options: Mapping[str, Any], complaint: str) -> None:
    for key in options:
        if key not in _TRAINING_KEYS:
            raise UsageError(f"{complaint} {key!r}. {suggest(key, _TRAINING_KEYS)}")


def _settings(algorithm: str, env_id: str, chosen: dict[str, Any]) -> dict[str, Any]:
    """Returns every hyperparameter: the user's, or else the environment's, or the general one."""
    if algorithm == "ppo" and chosen.get("batch_episodes"):
        return _whole_episode_ppo_settings(chosen)
    settings = ALGORITHMS[algorithm](**(preset(algorithm, env_id) | chosen))
    if isinstance(settings, DQNSettings):
        settings = _checked_dqn(settings, chosen)
    return dict(msgspec.to_builtins(settings))


def _whole_episode_ppo_settings(chosen: dict[str, Any]) -> dict[str, Any]:
    for key in chosen:
        if key in ROLLOUT_ONLY:
            flag = "--" + key.replace("_", "-")
            raise UsageError(f"{flag} is for rollouts, so it cannot go with --batch-episodes.")
    settings = msgspec.to_builtins(plain_ppo(**chosen))
    return {key: value for key, value in settings.items() if key not in ROLLOUT_ONLY}


def _checked_dqn(settings: DQNSettings, chosen: dict[str, Any]) -> DQNSettings:
    """Refuses options that contradict each other, and fits a default `n_step` to the buffer."""
    if settings.prioritised and settings.no_replay:
        raise UsageError("--prioritised samples from replay, so it cannot go with --no-replay.")
    if settings.n_step <= settings.buffer:
        return settings
    if "n_step" in chosen:
        raise UsageError("--n-step cannot be larger than --buffer.")
    return msgspec.structs.replace(settings, n_step=settings.buffer)


async def plan_lab(name: str, options: Mapping[str, Any]) -> Plan:
    """Checks the options of `rsi-tui lab`, and plans a run of the lab with this name."""
    if name not in LABS:
        raise UsageError(f"There is no lab {name!r}. {suggest(name, LABS)}")
    lab = LABS[name]
    given = given_only(options)
    settings = {}
    if lab.settings:
        settings = msgspec.to_builtins(lab.settings(**convert_known(lab.settings, given)))
    if settings.get("from_runs"):
        settings["train"] = True
        settings["from_runs"] = [str(await _search_run(run)) for run in settings["from_runs"]]
    count = _PUBLISHED_SEEDS if settings.get("published") else lab.default_seed_count
    study = _study("lab", name, count, given, settings)
    if given:
        raise misplaced(next(iter(given)), settings_by_lab(), "lab")
    return Plan(Spec(), TaskSpec(name=f"lab {name}", kind="function"), study=study)


async def _search_run(typed: str) -> Path:
    folder = await find_run(typed)
    if not isinstance(await read_state(folder), SearchState):
        raise UsageError(f"{typed} is not a search, so it holds no choices to learn from.")
    return folder.path


def _study(kind: Any, name: str, count: int, given: dict[str, Any], settings: Any) -> Study:
    """Takes a study's own options out of `given`. Without `--seeds`, it has `count` seeds."""
    fix = missing_torch()
    if fix:
        raise UsageError(f"{kind} needs torch, which is not installed. Install it: {fix}")
    own = {"seeds": tuple(range(count)), **convert_known(Study, given)}
    study = Study(kind=kind, name=name, settings=settings, **own)
    if not 0 < len(study.seeds) <= _MAX_LEARNERS:
        raise UsageError(f"--seeds must name from 1 to {_MAX_LEARNERS:,} seeds.")
    return study
