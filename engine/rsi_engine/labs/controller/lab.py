"""Who should pick the operator. Every arm gets the same puzzles and the same evaluations.

With `--train`, designs are fitted on the training families, and the one that does best on other
puzzles of those families is frozen. Only then are the held-out families played.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec
import numpy as np

from rsi_engine.config.study import ControllerSettings
from rsi_engine.controllers import dqn
from rsi_engine.controllers.dqn import Weights
from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.labs.common import Quick, Span, save_report, share_of
from rsi_engine.labs.controller import puzzles, simulation, training
from rsi_engine.labs.controller.parallel import Bouts
from rsi_engine.labs.controller.simulation import Simulation
from rsi_engine.rl.envs import Array
from rsi_engine.rl.reporting import beats, concluded, limit, observed
from rsi_engine.rl.session import Session, StageResult
from rsi_engine.util.files import write_file
from rsi_engine.util.tables import write_csv

TRAINING_SEEDS, VALIDATION_SEEDS = range(10**6, 10**6 + 40), range(2 * 10**6, 2 * 10**6 + 8)
_RIVALS, _SINGLES = ("mix", "uniform", "bandit"), ("tune", "mutate")
_CHART = "share of the best gain"


def run(session: Session, seeds: Sequence[int], settings: ControllerSettings) -> None:
    session.tell()
    if settings.train:
        weights, validated = _train(session, settings)
    else:
        weights, validated = dqn.read_weights(dqn.SHIPPED_WEIGHTS), []
    arms: dict[str, str | Weights] = {"dqn": weights, **{n: n for n in _RIVALS + _SINGLES}}
    span = (0.4 * settings.train, 1.0)
    best = _tournament(session, "held-out", puzzles.HELDOUT, seeds, arms.values(), span)

    def conclude() -> StageResult:
        news = [*_results(list(arms), best), *validated, *_limits(seeds, weights)]
        rows = (
            (seed, family, arm, best[s, f, a, -1])
            for (s, seed), (f, family), (a, arm) in itertools.product(
                enumerate(seeds), enumerate(puzzles.HELDOUT), enumerate(arms)
            )
        )
        header = ("seed", "task", "arm", "best_score")
        write_csv(session.results_folder / "heldout_results.csv", header, rows)
        save_report(session.results_folder, settings, seeds, news)
        return StageResult(news, None)

    session.stage("report", lambda: Quick(conclude))


def _train(session: Session, settings: ControllerSettings) -> tuple[Weights, list[Event]]:
    bouts = [
        Simulation(name, seed, "random intervals")
        for seed in TRAINING_SEEDS
        for name in puzzles.TRAINING
    ]
    rows = session.stage(
        "exploring",
        lambda: Bouts(bouts, _progress("training", bouts, (0, 0.2)), training.transitions),
    )

    def fit() -> StageResult:
        own = [r for run in settings.from_runs for r in training.transitions(training.stored(run))]
        text = f"Fitted on {len(rows):,} choices in puzzles, and {len(own):,} in stored runs."
        fitted = training.train(session, rows + own)
        return StageResult([events.Noticed(text=text)], msgspec.to_builtins(fitted))

    designs = msgspec.convert(session.stage("fitting", lambda: Quick(fit)), list[Weights])
    best = _tournament(
        session, "validation", puzzles.TRAINING, VALIDATION_SEEDS, designs, (0.2, 0.4)
    )
    shares = _shares(best)[..., -1].mean(1).T
    chosen = designs[int(shares.mean(1).argmax())]
    write_file(session.results_folder / "controller.json", msgspec.json.encode(chosen))
    return chosen, [
        concluded(f"design: {each.design}", "in validation", own)
        for each, own in zip(designs, shares, strict=True)
    ]


def _tournament(
    session: Session,
    name: str,
    families: Iterable[str],
    seeds: Sequence[int],
    arms: Iterable[str | Weights],
    span: Span,
) -> Array:
    """The best scores, as (seed, family, arm, point)."""
    axes = (seeds, list(families), list(arms))
    bouts = [Simulation(family, seed, arm) for seed, family, arm in itertools.product(*axes)]
    best = session.stage(name, lambda: Bouts(bouts, _progress(name, bouts, span)))
    return np.reshape(best, (*map(len, axes), -1))


def _progress(name: str, bouts: Sequence[Simulation], span: Span) -> Callable[[int], list[Event]]:
    def tell(count: int) -> list[Event]:
        text, share = f"Played {count} of {len(bouts)} {name} searches.", count / len(bouts)
        notice = events.Noticed(text=text, done=share_of(span, share))
        return [notice] if count % max(len(bouts) // 20, 1) == 0 else []

    return tell


def _shares(best: Array) -> Array:
    """Each gain over the start, as a share of the greatest that any arm made on that puzzle."""
    gains = best[..., 1:] - best[..., :1]
    most = gains.max((2, 3), keepdims=True)
    return np.asarray(np.divide(gains, most, out=np.ones_like(gains), where=most > 0))


def _results(arms: list[str], best: Array) -> Iterator[Event]:
    shares = _shares(best)
    curves = dict(zip(arms, shares.mean(1).swapaxes(0, 1), strict=True))
    for point in range(simulation.POINTS):
        spent = simulation.EPISODES * (point + 1) / simulation.POINTS
        for arm, curve in curves.items():
            yield from observed(_CHART, "evaluations", arm, spent, curve[:, point], 1.0)
    for place, arm in enumerate(arms):
        yield concluded(arm, _CHART, curves[arm][:, -1])
        for number, family in enumerate(puzzles.HELDOUT):
            yield concluded(arm, f"on {family}", shares[:, number, place, -1])
    single = max(_SINGLES, key=lambda arm: curves[arm][:, -1].mean())
    names = {arm: arm for arm in _RIVALS} | {single: f"the best single operator, {single}"}
    leads = {
        f"dqn beats {n}": curves["dqn"][:, -1] - curves[arm][:, -1] for arm, n in names.items()
    }
    yield from beats(leads, lambda lead: f"{lead:+.3f}")


def _limits(seeds: Sequence[int], weights: Weights) -> Iterator[Event]:
    yield limit(
        f"Each arm ran the elite search for {simulation.EPISODES} evaluations, on {len(seeds)} puzzles "
        f"from each of {len(puzzles.HELDOUT)} families that the DQN never saw. Its design is: "
        f"{weights.design}. Tests are Wilcoxon's, paired by seed, with Holm's correction."
    )
    yield limit(
        "The puzzles are small and free of noise, and only the free operators took part. This "
        "shows nothing about a model's operators, Gymnasium tasks or long runs. splice is no arm, "
        "since alone it has nothing to work on."
    )
