"""Does a `TrialJob`, which runs a command that the sandbox was not started with."""

from rsi_sandbox.worker.commands import evaluator
from rsi_sandbox.worker.commands.builds import Builds, Change
from rsi_sandbox.worker.commands.scores import Scorer
from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.common.observations import Fields, failure_of

_MAX_OUTPUT_CHARS = 200_000


def try_command(temporary: str, builds: Builds, job: Fields) -> Fields:
    """Returns the fields of an `Outcome`. A check has no score, and keeps more of its output."""
    seed = job["seeds"][0]
    try:
        builds.prepare(seed, is_asked_for=True)
    except ProgramFailure as failure:
        return {"observations": failure_of(failure, seed)}
    trial = builds.with_command(job["stage"], job["command"], job["seconds"])
    if job["stage"] == "command":
        scoring = Change({})._asdict() | {
            "seeds": job["seeds"],
            "unit": None,
            "bars": (),
            "sign": 1,
        }
        return evaluator.evaluate(Scorer(trial, temporary), trial, scoring)
    builds.workspace.restore(builds.unbuilt({}))
    run, _ = trial.run_freely(job["command"], seed, trial.stages.limits("check"))
    outcome: Fields = {"output": run.output[-_MAX_OUTPUT_CHARS:], "seconds": run.seconds}
    try:
        trial.stages.judge("check", run, counts_tests=False)
    except ProgramFailure as failure:
        outcome["observations"] = failure_of(failure, seed)
    return outcome
