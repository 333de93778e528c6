"""Turns what each learner hands over into a training run's candidates, results and warnings."""

import math
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rsi_engine.config.study import StudyJob
from rsi_engine.files import parsing
from rsi_engine.runs import events
from rsi_engine.runs.state.study_state import STEPS
from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.training.studies import export
from rsi_engine.training.studies.learners import Result
from rsi_engine.training.studies.reporting import results
from rsi_engine.util.files import write_file

_CLEAR_GAIN = 3  # A gain counts if it is this many standard errors.
_MAX_SEEDS_NAMED = 12


def of(
    job: StudyJob, env: EnvSpec, learners: Sequence[Result], random: Array, folder: Path
) -> Iterator[events.Event]:
    """Yields the report's events, and writes each final policy into `folder`.

    If no seed has learnt anything, the last event ends the run with that as its reason.
    """
    by_seed = dict(zip(job.study.seeds, learners, strict=True))
    for place, (seed, learner) in enumerate(by_seed.items()):
        origin = f"{job.study.name} on {env.env_id}, seed {seed}"
        final = export.as_program(env, learner.final, f"{origin}, for {learner.steps:,} steps")
        write_file(folder / f"final-seed-{seed}.py", final.encode())
        best = export.as_program(env, learner.best, origin)
        yield from _candidate(job, place, best, learner)
    yield from results(job.study.name, _metrics(learners, random), published={})
    for text in _warnings(by_seed, random):
        yield events.Noticed(text=text, level="warning")
    if len(_idle_seeds(by_seed, random)) == len(learners):
        yield events.Stopped(status="finished", reason="nothing was learnt")


def _metrics(learners: Sequence[Result], random: Array) -> dict[str, Array]:
    """Returns the results to report, without any that some seed has no value for."""
    heldout = np.array([each.heldout.mean() for each in learners])
    metrics = {
        "heldout": heldout,
        "confirmed": np.array([each.confirmed for each in learners]),
        "last training return": np.array([each.last_return for each in learners]),
        "heldout, median seed": np.median(heldout),
        "heldout, worst seed": heldout.min(),
        "heldout, final policy": np.array([each.final_heldout.mean() for each in learners]),
        "heldout, random policy": random.mean(),
        "step of the best": np.array([each.best_step for each in learners]),
        STEPS: np.array([each.steps for each in learners]),
    }
    return {name: values for name, values in metrics.items() if np.isfinite(values).all()}


def _candidate(job: StudyJob, place: int, code: str, learner: Result) -> Iterator[events.Event]:
    """Reports a learner's best policy as a scored candidate. `place` counts among the seeds."""
    id = f"c{job.candidates + place}"
    scores = learner.search.tolist()
    heldout = learner.heldout.tolist()
    name = f"seed {job.study.seeds[place]}"
    description = f"the best policy, at step {learner.best_step:,}"
    steps = learner.steps
    if job.reported_steps:  # Earlier reports have already counted those.
        steps -= job.reported_steps[place]
    yield events.Asked(candidate=id, operator=job.study.name)
    yield events.Written(candidate=id, code=code, name=name, description=description, steps=steps)
    yield events.Scored(
        candidate=id,
        score=statistics.fmean(scores),
        scores=tuple(scores),
        fingerprint=parsing.digest(code),
        episodes=len(scores),
        steps=int(learner.search_lengths.sum()),
    )
    mean = statistics.fmean(heldout)
    yield events.Measured(candidate=id, panel="heldout", score=mean, scores=tuple(heldout))


def _warnings(learners: dict[int, Result], random: Array) -> Iterator[str]:
    idle = _idle_seeds(learners, random)
    chance = f"no better than a random policy ({random.mean():.4g})"
    if len(idle) == len(learners):
        advice = "Try more --steps or the other --algo, and check the rewards."
        yield f"Nothing was learnt: every seed's best policy is {chance}. {advice}"
    elif idle:
        yield f"The best policy of {_named(idle)} is {chance}."
    collapsed = [
        seed for seed, each in learners.items() if seed not in idle and _has_collapsed(each, random)
    ]
    if collapsed:
        yield (
            f"Learning collapsed for {_named(collapsed)}: the final policy lost over half of the "
            "best one's gain. The best one is kept. A lower --lr may be steadier."
        )


def _idle_seeds(learners: dict[int, Result], random: Array) -> list[int]:
    """Lists the seeds whose best policy is not clearly better than a random one."""
    return [seed for seed, each in learners.items() if not _is_above(each.heldout, random)]


def _has_collapsed(learner: Result, random: Array) -> bool:
    """Says whether the final policy has clearly lost over half of what the best one gained."""
    halfway = (learner.heldout.mean() + random.mean()) / 2
    is_worse = _is_above(learner.heldout, learner.final_heldout)
    return is_worse and bool(learner.final_heldout.mean() < halfway)


def _is_above(returns: Array, others: Array) -> bool:
    """Says whether one policy is clearly better than another that played the same seeds."""
    gains = returns - others
    return bool(gains.mean() > _CLEAR_GAIN * gains.std() / math.sqrt(len(gains)))


def _named(seeds: list[int]) -> str:
    if len(seeds) > _MAX_SEEDS_NAMED:
        return f"{len(seeds)} seeds"
    if len(seeds) == 1:
        return f"seed {seeds[0]}"
    return f"seeds {', '.join(map(str, seeds))}"
