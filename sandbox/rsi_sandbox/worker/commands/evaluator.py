"""Scores one change to a repository, and says what was observed of it on each seed."""

import contextlib
import time

from rsi_sandbox.worker.commands import metric
from rsi_sandbox.worker.commands.builds import Builds, Change
from rsi_sandbox.worker.commands.curves import Curve
from rsi_sandbox.worker.commands.scores import Scored, Scorer
from rsi_sandbox.worker.commands.stages import shortened
from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.common.observations import MAX_FILES_OBSERVED, Fields, failure_of, output_of
from rsi_sandbox.worker.harnesses import registry

_MAX_BYTES_READ = 1 << 20


def evaluate(scorer: Scorer, builds: Builds, job: Fields) -> Fields:
    """Does a `jobs.ChangeJob`, and returns the fields of an `Outcome`."""
    change = Change(*(job[name] for name in Change._fields))
    observations: list[Fields] = []
    outcome: Fields = {}
    seed = job["seeds"][0]
    began = time.perf_counter()
    try:
        builds.prepare(seed, is_asked_for=not change.files)
        began = time.perf_counter()
        build = builds.build(change, seed)
        if change.only == "check":
            return {}
        for seed in job["seeds"]:
            name = builds.commands["metric"]
            curve = Curve(name, job["unit"], job["bars"], job["sign"]) if job["bars"] else None
            scored = scorer.score(build, change, seed, job["unit"], curve)
            observations.append(_observation(builds, scored, seed))
            outcome["output"] = _shown(scored)
    except ProgramFailure as failure:
        cost = _cost(len(observations) + 1, began)
        return {"observations": failure_of(failure, seed), **cost}
    if change.files and not builds.has_checked(change):
        outcome["check_seconds_saved"] = builds.stages.start["check"].seconds
    return outcome | {"observations": observations, **_cost(len(observations), began)}


def _cost(runs: int, began: float) -> Fields:
    return {"episodes": runs, "steps": runs, "seconds": time.perf_counter() - began}


def _observation(builds: Builds, scored: Scored, seed: int) -> Fields:
    run = scored.run
    own_text = registry.users_text(scored.harnesses, run.output)
    readings = metric.read_every_metric(run.output)
    if scored.harnesses:  # The numbers in a harness's own text are no metrics.
        readings = {name: each for name, each in readings.items() if name in own_text}
    for guarded in builds.commands["guarded"]:  # These may be anywhere in a long output.
        with contextlib.suppress(metric.NoMetric):
            readings[guarded] = metric.read_metric(run.output, guarded)
    if scored.reading:
        readings[builds.commands["metric"]] = scored.reading
    readings |= {name: metric.Reading(each, "s", "") for name, each in scored.benchmarks.items()}
    harnesses = scored.harnesses if scored.benchmarks else []
    return {
        "seed": seed,
        "score": scored.score,
        "metrics": {name: reading.value for name, reading in readings.items()},
        "units": {name: reading.unit for name, reading in readings.items() if reading.unit},
        "harness": " and ".join(each.name for each in harnesses),
        "benchmarks": list(scored.benchmarks),
        "seconds": run.seconds,
        "peak_memory_mb": round(run.memory_mb, 1),
        "outputs": _outputs(builds, scored, own_text),
        "own_seeds": builds.own_seeds(),
        "curve": _curve(builds, scored),
        "stopped_at": scored.stopped_at,
    }


def _curve(builds: Builds, scored: Scored) -> list[float]:
    if scored.reading is None:
        return []
    curve = Curve(builds.commands["metric"], scored.reading.unit)
    curve.take(scored.run.output)
    return curve.values if len(curve.values) > 1 else []


def _shown(scored: Scored) -> str:
    """Returns the output as a prompt shows it, with the metric's line however early that came."""
    shown = shortened(scored.run.output)
    if scored.reading and scored.reading.line not in shown[-2000:]:
        return f"{shown}\n{scored.reading.line}"
    return shown


def _outputs(builds: Builds, scored: Scored, own_text: str) -> Fields:
    measured = [name for name in (builds.commands["metric"], *builds.commands["guarded"]) if name]
    results = output_of(metric.without_measurements(own_text, measured).encode())
    outputs = {"printed": output_of(scored.run.output.encode()) | {"results": results["digest"]}}
    for path in builds.workspace.written_files()[:MAX_FILES_OBSERVED]:
        outputs[f"./{path}"] = output_of(builds.workspace.read_written(path, _MAX_BYTES_READ))
    return outputs
