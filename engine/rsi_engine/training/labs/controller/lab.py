"""Compares who says when `tune` restarts: a DQN, hand-written rules or a Luby schedule.

With `--train`, several designs of DQN are fitted on the training tasks, and the one that does best
on other seeds of those tasks is kept. Only then are the held-out tasks run.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from rsi_engine.config.labs import ControllerSettings
from rsi_engine.runs import events
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.search.controllers.dqn import SHIPPED_WEIGHTS, Weights, read_weights
from rsi_engine.training.algorithms.stage import ProgressSpan, StageResult
from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.training.labs.controller import tasks, training, trial
from rsi_engine.training.labs.controller.parallel import TrialStage
from rsi_engine.training.labs.controller.tasks import LabTask
from rsi_engine.training.labs.controller.trial import POINTS, Trial
from rsi_engine.training.studies.reporting import (
    claims_positive,
    curve_point,
    limitation,
    result,
    save_report,
)
from rsi_engine.training.studies.session import Session
from rsi_engine.util.files import write_file
from rsi_engine.util.tables import write_csv

TRAINING_SEEDS = range(10**6, 10**6 + 9)
VALIDATION_SEEDS = range(2 * 10**6, 2 * 10**6 + 1)
_RIVALS = {"rules": "mix", "luby": "luby"}  # Maps an arm to its controller.
_CHART = "share of the best gain"
_SPANS = {"collecting": (0.0, 0.35), "validation": (0.35, 0.5)}
_Gains = dict[str, dict[str, Array]]  # By task and then by arm, each shaped (seed, point).


def run(session: Session, seeds: Sequence[int], settings: ControllerSettings) -> None:
    """Compares the shipped DQN, or a newly trained one, with the other controllers."""
    session.emit()  # This opens the run before the first slow search.
    validation: list[events.Event] = []
    if settings.train:
        weights, validation = _train(session, settings)
        span = (_SPANS["validation"][1], 1.0)
    else:
        weights = read_weights(SHIPPED_WEIGHTS)
        span = (0.0, 1.0)

    arms: dict[str, str | Weights] = {"dqn": weights, **_RIVALS}
    gains = _compare(session, "held-out", tasks.HELDOUT, arms, seeds, span)

    def conclude() -> StageResult:
        summary = [*_results(_shares(gains)), *validation, *_limitations(seeds, weights)]
        _write_table(session.folder.results / "heldout_results.csv", gains, seeds)
        save_report(session.folder.results, settings, seeds, summary)
        return StageResult(None, summary)

    session.run_function("report", conclude)


def _write_table(path: Path, gains: _Gains, seeds: Sequence[int]) -> None:
    rows = []
    for task, by_arm in gains.items():
        for arm, curves in by_arm.items():
            for seed, score in zip(seeds, curves[:, -1], strict=True):
                rows.append((seed, task, arm, score))
    write_csv(path, ("seed", "task", "arm", "best_score"), rows)


def _train(session: Session, settings: ControllerSettings) -> tuple[Weights, list[events.Event]]:
    """Fits every design. Returns the one that validates best, and the results of them all."""
    rows = _collect_choices(session)
    fitted = session.run_function("fitting designs", _fit, session, rows, settings.from_runs)
    designs = {each.design: each for each in msgspec.convert(fitted, list[Weights])}
    span = _SPANS["validation"]
    gains = _compare(session, "validation", tasks.TRAINING, designs, VALIDATION_SEEDS, span)
    shares = _shares(gains)
    final = {name: _pooled(shares, name)[:, -1] for name in designs}
    chosen = designs[max(final, key=lambda name: final[name].mean())]
    write_file(session.folder.results / "controller.json", msgspec.json.encode(chosen))
    return chosen, [result(f"design: {name}", "in validation", final[name]) for name in final]


def _collect_choices(session: Session) -> list[list[float]]:
    """Searches the training tasks with some random moves, and returns a row for each move."""
    pairs = itertools.product(TRAINING_SEEDS, tasks.TRAINING.values())
    trials = [Trial(task, seed, training.exploring_weights(seed)) for seed, task in pairs]
    span = _SPANS["collecting"]
    rows = session.run_stage(
        "collecting", TrialStage, "training", trials, span, training.transitions
    )
    return list(rows)


def _fit(session: Session, rows: list[list[float]], stored_runs: Sequence[str]) -> StageResult:
    """Fits every design to the lab's choices, and to those in the user's stored runs."""
    stored_rows = []
    for path in stored_runs:
        stored_rows += training.transitions(trial.read(RunFolder(Path(path))))
    fitted = training.fit_designs(session, rows + stored_rows)
    text = f"Fitted on {len(rows):,} choices in the lab, and {len(stored_rows):,} in stored runs."
    return StageResult(msgspec.to_builtins(fitted), [events.Noticed(text=text)])


def _compare(
    session: Session,
    stage: str,
    by_name: Mapping[str, LabTask],
    arms: Mapping[str, str | Weights],
    seeds: Sequence[int],
    span: ProgressSpan,
) -> _Gains:
    """Runs every arm on every task."""
    places = list(itertools.product(by_name, arms))
    trials = [Trial(by_name[name], seed, arms[arm]) for seed in seeds for name, arm in places]
    played = session.run_stage(f"{stage} trials", TrialStage, stage, trials, span)
    curves = np.reshape(played, (len(seeds), len(places), POINTS))
    gains = _Gains()
    for place, (name, arm) in enumerate(places):
        gains.setdefault(name, {})[arm] = curves[:, place]
    return gains


def _shares(gains: _Gains) -> _Gains:
    """Divides each gain by the largest that any search ended with on the same task."""
    shares = _Gains()
    for task, by_arm in gains.items():
        largest = max(curves[:, -1].max() for curves in by_arm.values())
        divisor = largest if largest > 0 else 1
        shares[task] = {arm: curves / divisor for arm, curves in by_arm.items()}
    return shares


def _pooled(shares: _Gains, arm: str) -> Array:
    """Joins one arm's curves from every task."""
    return np.concatenate([by_arm[arm] for by_arm in shares.values()])


def _results(shares: _Gains) -> Iterator[events.Event]:
    pooled = {arm: _pooled(shares, arm) for arm in ("dqn", *_RIVALS)}
    for point, arm in itertools.product(range(POINTS), pooled):
        used = 100 * (point + 1) / POINTS
        yield from curve_point(_CHART, "% of the budget", arm, used, pooled[arm][:, point], 1.0)
    for arm, curves in pooled.items():
        yield result(arm, _CHART, curves[:, -1])
    for task, by_arm in shares.items():
        for arm, curves in by_arm.items():
            yield result(arm, f"on {task}", curves[:, -1])
    dqn = pooled.pop("dqn")[:, -1]
    leads = {f"dqn beats {arm}": dqn - curves[:, -1] for arm, curves in pooled.items()}
    yield from claims_positive(leads, lambda lead: f"{lead:+.3f}")


def _limitations(seeds: Sequence[int], weights: Weights) -> Iterator[events.Event]:
    yield limitation(
        f"Each arm ran tune alone for the same number of evaluations, with {len(seeds)} seeds on "
        f"each of {len(tasks.HELDOUT)} tasks that the DQN never saw. Its design is: "
        f"{weights.design}. Tests are Wilcoxon's, paired by task and seed, with Holm's correction."
    )
    yield limitation("Each search takes seconds, so this shows nothing about long runs.")
