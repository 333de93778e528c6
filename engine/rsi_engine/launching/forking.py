"""Plans a fork: a new search that starts from an earlier one's best programs and settings."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from rsi_engine.config.budget import AMOUNTS
from rsi_engine.config.options import given_only, options_of
from rsi_engine.config.origin import InheritedProgram, Origin
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.requirements import Requirements
from rsi_engine.config.spec import Budget, Evaluation, Models, Spec
from rsi_engine.files import parsing
from rsi_engine.launching.changes import changed_spec
from rsi_engine.launching.config_files import with_config
from rsi_engine.launching.options import Methods
from rsi_engine.launching.planning import Base, Plan, make_plan
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.reader import open_reader
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.runs.upgrades import has_usable_weights
from rsi_engine.search.algorithms.registry import SEARCHES
from rsi_engine.tasks.base import LoadedTask
from rsi_engine.tasks.fingerprint import scorer_fingerprint
from rsi_engine.tasks.registry import TASK_KINDS, task_of
from rsi_engine.util.errors import UsageError

_BEST = 8
_EARLIER_LEADERS = 4
_MACHINE = ("sandbox", "image", "base_image", "cluster", "in_process", "unconfined")
_SETTINGS_FILES = (".toml", ".yaml", ".yml", "instruction.md")
_REPOSITORY_KEYS = {"metric", *(option.key for option in options_of(RepositoryOptions))}


async def plan_fork(folder: RunFolder, task: str | None, options: Mapping[str, Any]) -> Plan:
    """Plans a fork of the run in `folder`. `task` and `options` replace what that run had."""
    state, first_budget = await _read_search(folder)
    given, external_config = with_config(given_only(options))
    spec = changed_spec(state.spec, given)

    repository = state.task.repository
    if repository and (task or given.keys() & _REPOSITORY_KEYS):
        task = task or repository.root
        given = _repository_options(state) | given
    if not task and (external_config or given.keys() & {"program", "data"}):
        raise UsageError("With --program, --data or another tool's config, name the --task too.")
    given = _stored_file_options(folder, spec) | given | {"config": external_config}

    dollars = first_budget.dollars or state.budget.dollars
    if given.keys() & {*AMOUNTS, "generations"}:
        # A new limit replaces all the old ones, except the one on dollars.
        budget = Budget(dollars=dollars)
        spec = _without_generations(spec)
    else:
        budget = replace(first_budget, dollars=dollars, target=None)

    loaded = None if task else _stored_task(folder, state)
    is_reloaded = loaded is None or bool(loaded.defaults)
    fields = _inherited_fields(spec, budget, is_reloaded=is_reloaded)
    fields[Requirements] = asdict(state.task.requirements)
    plan = make_plan(task or "", given, base=Base(fields, loaded, spec.chosen))
    if plan.task.suffix != state.task.suffix:
        raise UsageError(
            f"This run's programs are {state.task.suffix} files, and {task} needs "
            f"{plan.task.suffix}."
        )
    return _with_inherited_programs(plan, folder, state)


async def _read_search(folder: RunFolder) -> tuple[SearchState, Budget]:
    """Returns a search's state, and the budget that it had before any resume added to it."""
    async with open_reader(folder) as reader:
        await reader.catch_up()
        started = await reader.database.first_event()
        state = reader.state
    if not isinstance(state, SearchState) or state.task.change:
        advice = "To evolve a trained policy, give it to `rsi-tui run` as --program."
        raise UsageError(f"Only a search can be forked. {advice}")
    return state, started.spec.budget


def _stored_file_options(folder: RunFolder, spec: Spec) -> dict[str, Any]:
    """Returns the options that point at the run's own prompts and controller weights."""
    options = {}
    if any(folder.prompts.glob("*")):
        options["prompts"] = folder.prompts
    if spec.controller == "dqn" and has_usable_weights(folder.controller):
        options["controller_weights"] = folder.controller
    return options


def _with_inherited_programs(plan: Plan, folder: RunFolder, state: SearchState) -> Plan:
    programs = tuple(
        InheritedProgram(each.id, _fitted(str(each.code), state, plan), each.title[:200])
        for each in _worth_keeping(state)
    )
    has_outside_code = (
        plan.task.has_outside_code
        or state.task.has_outside_code
        or any(each.order.model or each.request for each in state.candidates.values())
    )
    task = replace(plan.task, has_outside_code=has_outside_code, prefers_new=False)
    origin = Origin(state.id, str(folder.path), programs)
    return dataclasses.replace(plan, task=task, origin=origin)


def _stored_task(folder: RunFolder, state: SearchState) -> LoadedTask:
    """Returns the run's own copy of its task, with any edits that were made to that copy."""
    task = replace(state.task, notes=())
    kind = TASK_KINDS[task.kind]
    if task.kind != "policy" and not folder.task.is_dir():
        raise UsageError(
            f"{folder.task} is gone, and it held this run's task. Name one with --task."
        )
    files = task_of(task, folder.read_task_file).stored_files(folder.task)
    is_edited = state.engine.scorer not in ("", scorer_fingerprint(folder, state))
    if task.repository or not is_edited or not kind.recognises(folder.task):
        return LoadedTask(task, files, {})

    edited_names = _edited_file_names(folder, state)
    reloaded = kind.load(str(folder.task), None)
    # The start may have come from `--program`, so only an edited copy replaces it.
    program = task.program
    if task.file_name == reloaded.task.file_name and task.file_name in edited_names:
        program = reloaded.task.program
    # Another tool's settings may have come from `--config`, so the same holds for them.
    has_new_settings = any(name.endswith(_SETTINGS_FILES) for name in edited_names)
    if kind.is_external and not has_new_settings:
        return LoadedTask(replace(task, program=program), files, {})

    edited_task = replace(
        reloaded.task,
        program=program,
        name=task.name,
        program_path=task.program_path,
        mounted=task.mounted,
        with_keys=task.with_keys,
    )
    if not kind.is_external:
        files = reloaded.files
    return reloaded._replace(task=edited_task, files=files)


def _edited_file_names(folder: RunFolder, state: SearchState) -> set[str]:
    """Names the task's files that were written after the run's first program was scored."""
    if START not in state.candidates:
        return set()
    first = state.candidates[START].result
    if first is None:
        return set()
    return {path.name for path in folder.task.iterdir() if path.stat().st_mtime > first.time}


def _inherited_fields(
    spec: Spec, budget: Budget, *, is_reloaded: bool
) -> dict[Any, dict[str, Any]]:
    """Lists the settings to keep. A task that is read anew decides what the user did not."""
    evaluation = asdict(spec.evaluation)
    if is_reloaded:
        evaluation = {name: evaluation[name] for name in (*_MACHINE, *spec.chosen)}
    settings = SEARCHES[spec.search].Settings
    return {
        Methods: {option.name: getattr(spec, option.name) for option in options_of(Methods)},
        Spec: {option.name: getattr(spec, option.name) for option in options_of(Spec)},
        Evaluation: evaluation,
        Models: asdict(spec.models),
        Budget: asdict(budget),
        settings: asdict(msgspec.convert(spec.search_settings, settings)),
    }


def _without_generations(spec: Spec) -> Spec:
    settings = {key: value for key, value in spec.search_settings.items() if key != "generations"}
    return replace(spec, search_settings=settings)


def _repository_options(state: SearchState) -> dict[str, Any]:
    """Returns the options that would describe the run's repository task again."""
    task = state.task
    assert task.repository
    options: dict[str, Any] = {
        "edit": task.repository.edit,
        "param": task.repository.params,
        "metric": task.metric,
        "direction": task.metric and ("maximise" if task.maximise else "minimise"),
        "goal": task.description or None,
    }
    return given_only(task.repository.commands | options)


def _worth_keeping(state: SearchState) -> list[Candidate]:
    """Picks the best programs, and some earlier leaders in case the best only fool the scorer."""
    ranking = (each for each in state.leaders.ranking() if each.id != START)
    kept = list(itertools.islice(ranking, _BEST))
    history = state.leaders.history
    if not history:
        return kept
    for number in range(1, _EARLIER_LEADERS + 1):
        leader = history[len(history) * number // (_EARLIER_LEADERS + 1)]
        if leader.id != START and leader not in kept:
            kept.append(leader)
    return kept


def _fitted(code: str, state: SearchState, plan: Plan) -> str:
    """Puts a program's evolve blocks into the new task's start, whose other lines may be fixed."""
    start = plan.task.program or ""
    if plan.task.repository or not (parsing.has_blocks(start) and parsing.has_blocks(code)):
        return code
    frozen = parsing.frozen_parts(start)
    blocks = [code[first:end] for first, end in parsing.editable_spans(code)]
    if len(frozen) != len(blocks) + 1:
        raise UsageError(f"The new task and {state.id} differ in their number of evolve blocks.")
    text = frozen[0]
    for block, following in zip(blocks, frozen[1:], strict=True):
        text += block + following
    return text
