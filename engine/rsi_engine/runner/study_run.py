"""Training runs and labs: their plans, and the engine's side of the process that does them."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from rsi_engine.config.options import convert_known, options_by_owner
from rsi_engine.config.spec import Evaluation, Spec
from rsi_engine.config.study import ALGORITHMS, LAB_SETTINGS, LABS, Study, Training
from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.runner.planning import Plan, given_only, make_plan
from rsi_engine.storage.reader import read_state
from rsi_engine.storage.run_folder import write_file
from rsi_engine.storage.run_index import find_run
from rsi_engine.storage.writer import EventWriter
from rsi_engine.tasks.base import TaskSpec
from rsi_engine.util.errors import RunError, UsageError, suggest

TRAINING_EVALUATION = ("heldout_seeds", "max_steps", "env_arg")
_DEFAULT_SEEDS = {"bandit": 200, "gridworld": 20, "dqn": 16, "reinforce": 8, "ppo": 3}
_DEFAULT_SEEDS |= {"codelab": 32, "controller": 20}
_PUBLISHED_SEEDS = 6
_LEARNERS, _MOST_LEARNERS = 8, 1000
_LINE_LIMIT = 1 << 31
_POLL_SECONDS = 0.1
_decode = msgspec.json.Decoder(list[Event]).decode


class Job(Struct):
    study: Study
    env_id: str
    evaluation: Evaluation
    checkpoint: str | None


def plan_training(typed_env: str, options: Mapping[str, Any]) -> Plan:
    given = given_only(options)
    algorithm = Training(**convert_known(Training, given)).algo
    settings = ALGORITHMS[algorithm](**convert_known(ALGORITHMS[algorithm], given))
    study = _study("train", algorithm, _LEARNERS, given, msgspec.to_builtins(settings))
    plan = make_plan(typed_env, {key: given.pop(key, None) for key in TRAINING_EVALUATION})
    _refuse_others(given, ALGORITHMS, "--algo")
    if plan.task.kind != "policy" or plan.task.program:
        raise UsageError(f"train needs a Gymnasium id, and {typed_env} is a task for `run`.")
    if not plan.spec.evaluation.heldout_seeds:
        raise UsageError("train needs some --heldout-seeds, to score its agents on.")
    return Plan(Spec(evaluation=plan.spec.evaluation), plan.task, plan.files, study=study)


async def plan_lab(name: str, options: Mapping[str, Any]) -> Plan:
    if name not in LABS:
        raise UsageError(f"There is no lab {name!r}. {suggest(name, LABS)}")
    given, settings = given_only(options), {}
    if kind := LAB_SETTINGS.get(name):
        settings = msgspec.to_builtins(kind(**convert_known(kind, given)))
    if typed := settings.get("from_runs"):
        settings |= {"train": True, "from_runs": [str(await _search_run(run)) for run in typed]}
    count = _PUBLISHED_SEEDS if settings.get("published") else _DEFAULT_SEEDS[name]
    study = _study("lab", name, count, given, settings)
    _refuse_others(given, LAB_SETTINGS, "lab")
    return Plan(Spec(), TaskSpec(name=f"lab {name}", kind="function"), study=study)


async def _search_run(typed: str) -> Path:
    folder = await find_run(typed)
    if (await read_state(folder)).study:
        raise UsageError(f"{typed} is not a search, so it holds no choices to learn from.")
    return folder.path


def _refuse_others(given: dict[str, Any], owners: Mapping[str, type[Struct]], what: str) -> None:
    for key in given:
        own = options_by_owner(owners)[key]
        flag = next(iter(own.values())).flag
        raise UsageError(f"{flag} is a setting of {what} {' or '.join(own)} only.")


def _study(
    kind: Any, name: str, count: int, given: dict[str, Any], settings: dict[str, Any]
) -> Study:
    own = {"seeds": tuple(range(count)), **convert_known(Study, given)}
    study = Study(kind=kind, name=name, settings=settings, **own)
    if not 0 < len(study.seeds) <= _MOST_LEARNERS:
        raise UsageError(f"--seeds must name from 1 to {_MOST_LEARNERS:,} seeds.")
    return study


async def conduct(journal: EventWriter, study: Study) -> str:
    """Runs the study to its end. If cancelled, it waits for one last checkpoint."""
    state, settings = journal.state, journal.state.spec.evaluation
    evaluation = msgspec.structs.replace(settings, env_args=state.task.env_args | settings.env_args)
    job = Job(study, state.task.env_id, evaluation, state.findings.checkpoint)
    # A new interpreter, and never a fork: CUDA does not survive one.
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "rsi_engine.rl", msgspec.json.encode(job)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        cwd=journal.folder.path,
        env={name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")},
        limit=_LINE_LIMIT,
    )
    assert child.stdin and child.stdout
    listening, is_paused = asyncio.create_task(_listen(journal, child.stdout)), False
    try:
        while not (await asyncio.wait([listening], timeout=_POLL_SECONDS))[0]:
            if is_paused != state.paused:
                child.stdin.write(b"p" if (is_paused := state.paused) else b"g")
    except asyncio.CancelledError:
        child.stdin.write(b"s")
        await listening
        raise
    finally:
        listening.cancel()
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    if (ending := listening.result()) is None:
        raise RunError(f"The training process died. See {journal.folder.engine_log}.")
    if ending.status == "failed":
        raise ending.as_error()
    if journal.folder.results.exists():
        from rsi_engine.analysis import figures  # matplotlib takes a second to load.

        for name, figure in figures.of_study(state).items():
            write_file(journal.folder.results / f"{name}.png", figures.png(figure))
    return "trained" if study.kind == "train" else "measured"


async def _listen(journal: EventWriter, lines: asyncio.StreamReader) -> events.Stopped | None:
    while (line := await lines.readline()).endswith(b"\n"):
        # An engine may have died after logging the agents and before the last checkpoint.
        known = set(journal.state.candidates)
        for event in _decode(line):
            if isinstance(event, events.Stopped):
                return event
            if isinstance(event, events.Opened):
                event = msgspec.structs.replace(event, pid=os.getpid())
            if getattr(event, "candidate", None) not in known:
                journal.log(event)
            if isinstance(event, events.Checkpointed):
                await journal.commit()
                for path in journal.folder.checkpoints.glob("*"):
                    if int(path.name.partition(".")[0]) < int(event.file.partition(".")[0]):
                        path.unlink()
    return None
