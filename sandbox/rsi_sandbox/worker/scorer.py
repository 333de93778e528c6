"""Runs one slot's trusted process, which receives the task and then scores the host's requests."""

import base64
import importlib.util
import json
import mmap
import os
import platform
import socket
import sys
from time import perf_counter
from typing import Any

from rsi_sandbox.worker.common.capture import Capture
from rsi_sandbox.worker.common.channel import MAX_OUTPUT_BYTES
from rsi_sandbox.worker.common.errors import ProgramFailure, TaskError, clean_text
from rsi_sandbox.worker.common.observations import Watched, failure_of, observations_of
from rsi_sandbox.worker.common.settings import WorkerSettings
from rsi_sandbox.worker.evaluators.base import ProgramResult, Request, TaskEvaluator
from rsi_sandbox.worker.evaluators.in_process import InProcessEvaluator
from rsi_sandbox.worker.guests import runtime
from rsi_sandbox.worker.guests.probe import ProbeGuest
from rsi_sandbox.worker.isolation import linux
from rsi_sandbox.worker.isolation.pool import GuestPool
from rsi_sandbox.worker.solving.burst import run_burst
from rsi_sandbox.worker.task_kinds import create_evaluator

_LIBRARIES = ("numpy", "scipy", "sklearn", "control", "cvxpy", "torch", "gymnasium")
Outcomes = list[dict[str, Any]]


def serve(host: socket.socket, settings: WorkerSettings, slot: int) -> None:
    linux.die_with_parent()
    cores = sorted(os.sched_getaffinity(0)) if linux.IS_LINUX else []
    if settings.slots == len(cores):
        os.sched_setaffinity(0, {cores[slot]})  # With a slot for every core, each keeps its own.
    runtime.progress = memoryview(mmap.mmap(-1, 16)).cast("d")
    (settings.root / f"slot{slot}").mkdir(exist_ok=True)
    if not settings.in_process:  # Fork before the task is read, so that no guest has a copy.
        guests = GuestPool(settings, slot, runtime.main, runtime.progress)
    requests = host.makefile("rb")

    def reply(message: object) -> None:
        host.sendall(json.dumps(message, allow_nan=False).encode() + b"\n")

    task = json.loads(requests.readline())
    os.chdir(settings.task_folder)
    sys.path.insert(0, str(settings.task_folder))
    capture = Capture(settings.root / f"slot{slot}")
    try:
        with capture.listening():
            evaluator = create_evaluator(task)
    except TaskError as error:
        reply({"error": clean_text(error)})
        requests.read()
        return
    if settings.in_process:
        evaluator = InProcessEvaluator(evaluator)
        guests = GuestPool(settings, slot, runtime.main, runtime.progress)
    abilities = {
        "task": evaluator.description,
        "note": evaluator.note,
        "can_solve": bool(evaluator.solvable(guests.connect)),
    }
    reply(abilities | _describe_sandbox(guests, settings))

    guests.timeout = task["timeout"]
    guests.call_timeout = task["call_timeout"]
    printed_on_import = capture.text
    for line in requests:
        with capture.listening():
            outcomes = _do(evaluator, guests, json.loads(line))
        outcomes[0]["scorer_output"] = printed_on_import + capture.text
        printed_on_import = ""
        reply(outcomes)


def _describe_sandbox(guests: GuestPool, settings: WorkerSettings) -> dict[str, Any]:
    with guests.connect([""], 1) as channel:
        runtime.start_guest(channel, ProbeGuest, settings)
        stopped = json.loads(channel.exchange(b"probe"))
    guests.take_watched()  # No program has run.
    libraries = [name for name in _LIBRARIES if importlib.util.find_spec(name)]
    return {"stopped": stopped, "python": platform.python_version(), "libraries": libraries}


def _do(evaluator: TaskEvaluator, guests: GuestPool, job: dict[str, Any]) -> Outcomes:
    """Does a `jobs.ProgramJob` or a `jobs.SolveJob`, and returns the fields of its outcomes."""
    if job.pop("type") == "SolveJob":
        return _solve(evaluator, guests, job)
    return _score(evaluator, guests, Request(**job))


def _score(evaluator: TaskEvaluator, guests: GuestPool, request: Request) -> Outcomes:
    """Score the programs together. If that fails, score each alone, so only the faulty fail."""
    programs = request.programs
    if len(programs) == 1 or evaluator.can_batch:
        outcomes = _score_batch(evaluator, guests, request)
        if len(programs) == 1 or "failure" not in outcomes[0]["observations"][0]:
            return outcomes
    alone = (
        request._replace(programs=[program], own_seeds=request.own_seeds[place : place + 1])
        for place, program in enumerate(programs)
    )
    return [_score_batch(evaluator, guests, each)[0] for each in alone]


def _score_batch(evaluator: TaskEvaluator, guests: GuestPool, request: Request) -> Outcomes:
    began = perf_counter()
    seeds = request.seeds
    results = [ProgramResult() for _ in request.programs]
    failed = None
    try:
        evaluator.evaluate(guests.connect, request, results)
    except ProgramFailure as failure:
        failed = failure_of(failure, seeds[failure.episode % len(seeds)])
    watched = guests.take_watched()
    seconds = (perf_counter() - began) / len(results)
    return [
        {
            "observations": failed or observations_of(seeds, each.scores, each.metrics, watched),
            "feedback": each.feedback,
            "output": _printed(watched),
            "recording": each.recording,
            "episodes": each.episodes,
            "steps": each.steps,
            "seconds": seconds,
        }
        for each in results
    ]


def _solve(evaluator: TaskEvaluator, guests: GuestPool, job: dict[str, Any]) -> Outcomes:
    began = perf_counter()
    task = evaluator.solvable(guests.connect)
    assert task
    outcome: dict[str, Any] = {}
    try:
        solved = run_burst(task, job, job["seeds"])
        outcome["episodes"] = outcome["steps"] = solved.pop("evaluations")
        outcome["recording"] = base64.b64encode(json.dumps(solved).encode()).decode()
    except ProgramFailure as failure:
        outcome["observations"] = failure_of(failure, job["seeds"][0])
    outcome["output"] = _printed(guests.take_watched())
    outcome["seconds"] = perf_counter() - began
    return [outcome]


def _printed(watched: list[Watched]) -> str:
    printed = b"".join(each.printed for each in watched)
    return printed[:MAX_OUTPUT_BYTES].decode(errors="replace")
