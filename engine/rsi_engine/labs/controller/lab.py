"""Compares controllers, which pick a search's operators, on the same tasks with the same budget.

With `--train`, several designs of DQN are fitted on the training families, and the one that does
best on other tasks of those families is kept. Only then are the held-out families run.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence

import msgspec
import numpy as np

from rsi_engine.config.labs import ControllerSettings
from rsi_engine.controllers.dqn import SHIPPED_WEIGHTS, Weights, read_weights
from rsi_engine.core import events
from rsi_engine.labs.controller import synthetic_tasks, training
from rsi_engine.labs.controller.parallel import SimulationStage
from rsi_engine.labs.controller.simulation import EPISODES, POINTS, Simulation
from rsi_engine.rl.envs import Array
from rsi_engine.rl.reporting import claims_positive, curve_point, limitation, result, save_report
from rsi_engine.rl.session import Session
from rsi_engine.rl.stage import ProgressSpan, StageResult
from rsi_engine.util.files import write_file
from rsi_engine.util.tables import write_csv

TRAINING_SEEDS, VALIDATION_SEEDS = range(10**6, 10**6 + 40), range(2 * 10**6, 2 * 10**6 + 8)
_BASELINES, _SINGLE_OPERATORS = ("mix", "uniform", "bandit"), ("tune", "mutate")
_ARMS = ("dqn", *_BASELINES, *_SINGLE_OPERATORS)
_CHART = "share of the best gain"
_Axes = tuple[Sequence[int], Collection[str], Sequence[str | Weights]]  # Seeds, families and arms.


def run(session: Session, seeds: Sequence[int], settings: ControllerSettings) -> None:
    """Compares the shipped DQN, or a newly trained one, with the other controllers."""
    session.emit()  # This opens the run before the first slow simulation.
    if settings.train:
        weights, validation = _train(session, settings)
    else:
        weights, validation = read_weights(SHIPPED_WEIGHTS), []
    span = (0.4 if settings.train else 0.0, 1.0)
    families = synthetic_tasks.HELDOUT
    best = _compare(session, "held-out", (seeds, families, [weights, *_ARMS[1:]]), span)

    def conclude() -> StageResult:
        summary = [*_results(best), *validation, *_limitations(seeds, weights)]
        keys = itertools.product(seeds, families, _ARMS)
        rows = [(*key, score) for key, score in zip(keys, best[..., -1].flat, strict=True)]
        header = ("seed", "task", "arm", "best_score")
        write_csv(session.results_folder / "heldout_results.csv", header, rows)
        save_report(session.results_folder, settings, seeds, summary)
        return StageResult(None, summary)

    session.run_function("report", conclude)


def _train(session: Session, settings: ControllerSettings) -> tuple[Weights, list[events.Event]]:
    """Fits every design. Returns the one that validates best, and the results of them all."""
    families = synthetic_tasks.TRAINING
    pairs = itertools.product(TRAINING_SEEDS, families)
    runs = [Simulation(family, seed, "random intervals") for seed, family in pairs]
    to_rows = training.transitions
    rows = session.run_stage("exploring", SimulationStage, "training", runs, (0, 0.2), to_rows)

    def fit() -> StageResult:
        own = [row for run in settings.from_runs for row in to_rows(training.read_stored_run(run))]
        text = f"Fitted on {len(rows):,} choices in puzzles, and {len(own):,} in stored runs."
        fitted = training.fit_designs(session, rows + own)
        return StageResult(msgspec.to_builtins(fitted), [events.Noticed(text=text)])

    designs = msgspec.convert(session.run_function("fitting", fit), list[Weights])
    best = _compare(session, "validation", (VALIDATION_SEEDS, families, designs), (0.2, 0.4))
    shares = _shares_of_best_gain(best)[..., -1].mean(1).T
    chosen = designs[int(shares.mean(1).argmax())]
    write_file(session.results_folder / "controller.json", msgspec.json.encode(chosen))
    judged = zip(designs, shares, strict=True)
    return chosen, [result(f"design: {d.design}", "in validation", values) for d, values in judged]


def _compare(session: Session, stage: str, axes: _Axes, span: ProgressSpan) -> Array:
    """Runs every arm on every task. Returns the best scores, shaped (seed, family, arm, point)."""
    simulations = [Simulation(family, seed, arm) for seed, family, arm in itertools.product(*axes)]
    best = session.run_stage(stage, SimulationStage, stage, simulations, span)
    return np.reshape(best, (*map(len, axes), -1))


def _shares_of_best_gain(best: Array) -> Array:
    """Divides each gain over the start by the largest that any arm made on the same task."""
    gains = best[..., 1:] - best[..., :1]
    largest = gains.max((2, 3), keepdims=True)
    return np.asarray(np.divide(gains, largest, out=np.ones_like(gains), where=largest > 0))


def _results(best: Array) -> Iterator[events.Event]:
    shares = _shares_of_best_gain(best)
    curves = dict(zip(_ARMS, shares.mean(1).swapaxes(0, 1), strict=True))
    for point, arm in itertools.product(range(POINTS), _ARMS):
        spent = EPISODES * (point + 1) / POINTS
        yield from curve_point(_CHART, "evaluations", arm, spent, curves[arm][:, point], 1.0)
    final = {arm: curve[:, -1] for arm, curve in curves.items()}
    for arm_index, arm in enumerate(_ARMS):
        yield result(arm, _CHART, final[arm])
        for family_index, family in enumerate(synthetic_tasks.HELDOUT):
            yield result(arm, f"on {family}", shares[:, family_index, arm_index, -1])
    single = max(_SINGLE_OPERATORS, key=lambda arm: final[arm].mean())
    names = {arm: arm for arm in _BASELINES} | {single: f"the best single operator, {single}"}
    leads = {f"dqn beats {name}": final["dqn"] - final[arm] for arm, name in names.items()}
    yield from claims_positive(leads, lambda lead: f"{lead:+.3f}")


def _limitations(seeds: Sequence[int], weights: Weights) -> Iterator[events.Event]:
    yield limitation(
        f"Each arm ran the elite search for {EPISODES} evaluations, on {len(seeds)} puzzles from "
        f"each of {len(synthetic_tasks.HELDOUT)} families that the DQN never saw. Its design "
        f"is: {weights.design}. Tests are Wilcoxon's, paired by seed, with Holm's correction."
    )
    yield limitation(
        "The puzzles are small and free of noise, and only the free operators took part. This "
        "shows nothing about a model's operators, Gymnasium tasks or long runs. splice is no arm, "
        "since alone it has nothing to work on."
    )
