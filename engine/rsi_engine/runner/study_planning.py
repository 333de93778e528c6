"""Turns what a user asked for into a checked plan for a training run or a lab."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from rsi_engine.config.labs import LABS, settings_by_lab
from rsi_engine.config.options import convert_known, given_only, misplaced
from rsi_engine.config.spec import Spec
from rsi_engine.config.study import Study
from rsi_engine.config.task import TaskSpec
from rsi_engine.config.training import ALGORITHMS, AlgorithmChoice
from rsi_engine.core.search_state import SearchState
from rsi_engine.runner.planning import Plan, make_plan
from rsi_engine.storage.reader import read_state
from rsi_engine.storage.run_index import find_run
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import UsageError, suggest

TRAINING_EVALUATION = ("heldout_seeds", "max_steps", "env_arg")
_PUBLISHED_SEEDS = 6
_LEARNERS, _MAX_LEARNERS = 8, 1000


def plan_training(typed_env: str, options: Mapping[str, Any]) -> Plan:
    given = given_only(options)
    algorithm = AlgorithmChoice(**convert_known(AlgorithmChoice, given)).algo
    settings = ALGORITHMS[algorithm](**convert_known(ALGORITHMS[algorithm], given))
    study = _study("train", algorithm, _LEARNERS, given, msgspec.to_builtins(settings))
    plan = make_plan(typed_env, {key: given.pop(key, None) for key in TRAINING_EVALUATION})
    for key in given:
        raise misplaced(key, ALGORITHMS, "--algo")
    if not task_of(plan.task).is_policy or plan.task.program:
        raise UsageError(f"train needs a Gymnasium id, and {typed_env} is a task for `run`.")
    if not plan.spec.evaluation.heldout_seeds:
        raise UsageError("train needs some --heldout-seeds, to score its agents on.")
    return Plan(Spec(evaluation=plan.spec.evaluation), plan.task, plan.files, study=study)


async def plan_lab(name: str, options: Mapping[str, Any]) -> Plan:
    if name not in LABS:
        raise UsageError(f"There is no lab {name!r}. {suggest(name, LABS)}")
    given, settings = given_only(options), {}
    if kind := LABS[name].settings:
        settings = msgspec.to_builtins(kind(**convert_known(kind, given)))
    if typed := settings.get("from_runs"):
        settings |= {"train": True, "from_runs": [str(await _search_run(run)) for run in typed]}
    count = _PUBLISHED_SEEDS if settings.get("published") else LABS[name].default_seed_count
    study = _study("lab", name, count, given, settings)
    for key in given:
        raise misplaced(key, settings_by_lab(), "lab")
    return Plan(Spec(), TaskSpec(name=f"lab {name}", kind="function"), study=study)


async def _search_run(typed: str) -> Path:
    folder = await find_run(typed)
    if not isinstance(await read_state(folder), SearchState):
        raise UsageError(f"{typed} is not a search, so it holds no choices to learn from.")
    return folder.path


def _study(kind: Any, name: str, count: int, given: dict[str, Any], settings: Any) -> Study:
    own = {"seeds": tuple(range(count)), **convert_known(Study, given)}
    study = Study(kind=kind, name=name, settings=settings, **own)
    if not 0 < len(study.seeds) <= _MAX_LEARNERS:
        raise UsageError(f"--seeds must name from 1 to {_MAX_LEARNERS:,} seeds.")
    return study
