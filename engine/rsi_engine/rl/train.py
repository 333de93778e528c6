"""`rsi-tui train`: one learner for each seed, whose best weights end up as programs."""

import math
import statistics
from collections.abc import Iterator

import msgspec
import numpy as np

from rsi_engine.config.spec import Evaluation
from rsi_engine.config.study import ALGORITHMS, DqnSettings, Study
from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.programs import parsing
from rsi_engine.rl import agents
from rsi_engine.rl.dqn import Variant
from rsi_engine.rl.dqn_trainer import DqnTrainer
from rsi_engine.rl.envs import Array, World
from rsi_engine.rl.policy_gradients import GradientTrainer
from rsi_engine.rl.reporting import concluded, observed
from rsi_engine.rl.session import Saved, Session, StageResult

TRAINING, GREEDY = "return while training", "return when greedy"
_POINTS, _FEWEST_STEPS_A_POINT = 100, 250
_CHECKS, _FEWEST_STEPS_A_CHECK = 25, 2000


def run(session: Session, study: Study, world: World, evaluation: Evaluation) -> None:
    metrics = session.stage("train", lambda: _Training(session, study, world, evaluation))
    session.tell(*(concluded(study.name, metric, values) for metric, values in metrics.items()))


class _Training:
    """Curves have a point at every so many steps. Learners may reach a point at different times."""

    def __init__(
        self, session: Session, study: Study, world: World, evaluation: Evaluation
    ) -> None:
        self._study, self._world, self._evaluation = study, world, evaluation
        settings = msgspec.convert(study.settings, ALGORITHMS[study.name])
        self._trainer: DqnTrainer | GradientTrainer
        if isinstance(settings, DqnSettings):
            variant = Variant(
                not settings.no_replay, settings.target, settings.double, settings.dueling
            )
            learners = [(seed, variant) for seed in study.seeds]
            self._trainer = DqnTrainer(world, learners, settings, session.device, session.notify)
        else:
            self._trainer = GradientTrainer(world, study.seeds, settings, session.device)
        self._keeper = agents.Keeper(world, study.seeds, self._trainer.network)
        count = max(1, min(_POINTS, settings.steps // _FEWEST_STEPS_A_POINT))
        self._marks = np.array([settings.steps * n // count for n in range(1, count + 1)])
        checks = max(1, min(_CHECKS, settings.steps // _FEWEST_STEPS_A_CHECK))
        self._is_check = (count - 1 - np.arange(count)) % (count // checks) == 0
        self._curves = np.full((2, count, len(study.seeds)), np.nan)
        self._reached = np.zeros(len(study.seeds), np.int64)

    def saved(self) -> Saved:
        own: Saved = {
            "best": self._keeper.weights,
            "best scores": self._keeper.scores,
            "curves": self._curves,
            "reached": self._reached,
        }
        return {**self._trainer.saved(), **own}

    def restore(self) -> None:
        self._trainer.restore()

    def run(self) -> Iterator[list[Event]]:
        lines = {"random": agents.random_return(self._world, 20), "solved": self._world.solved_at}
        yield [
            events.Referenced(chart=chart, name=name, value=value)
            for chart in (TRAINING, GREEDY)
            for name, value in lines.items()
            if value is not None and math.isfinite(value)
        ]
        trainer = self._trainer
        while (point := self._reached.min()) < len(self._marks):
            if isinstance(trainer, DqnTrainer):
                yield from ([] for _ in trainer.advance(int(self._marks[point])))
                yield self._note(np.full(len(trainer.seeds), trainer.steps), trainer.scores())
            else:
                trainer.advance()
                yield self._note(trainer.steps_of_each, trainer.scores)

    def _note(self, steps: Array, scores: Array) -> list[Event]:
        told, reached = self._reached.min(), np.searchsorted(self._marks, steps, side="right")
        points = np.arange(len(self._marks))[:, None]
        is_new = (self._reached <= points) & (points < reached)
        self._curves[0] = np.where(is_new, scores, self._curves[0])
        is_due = is_new & self._is_check[:, None]
        # By point, so that a learner's episodes do not depend on who is checked with it.
        for point in np.flatnonzero(is_due.any(1)).tolist():
            learners = np.flatnonzero(is_due[point])
            self._curves[1, point, learners] = self._keeper.check(learners, point)
        self._reached[:] = reached
        return [
            event
            for point in range(told, reached.min())
            for chart, curve in zip((TRAINING, GREEDY), self._curves, strict=True)
            for event in observed(
                chart,
                "steps",
                self._study.name,
                self._marks[point],
                curve[point],
                (point + 1) / len(self._marks),
            )
        ]

    def outcome(self) -> StageResult:
        study, layers, news = self._study, self._keeper.layers, list[Event]()
        panel, heldout = self._evaluation.seeds or (), self._evaluation.heldout_seeds or ()
        returns, lengths = agents.play(self._world, layers, [[*panel, *heldout]] * len(study.seeds))
        for learner, seed in enumerate(study.seeds):
            id, origin = f"c{learner}", f"{study.name} on {self._world.env_id}, seed {seed}"
            code = agents.as_program(self._world, layers, learner, origin)
            scores, unseen = (
                tuple(part.tolist()) for part in np.split(returns[learner], [len(panel)])
            )
            news += [
                events.Asked(candidate=id, operator=study.name),
                events.Written(
                    candidate=id, code=code, name=f"seed {seed}", steps=int(self._marks[-1])
                ),
                events.Scored(
                    candidate=id,
                    score=statistics.fmean(scores),
                    scores=scores,
                    fingerprint=parsing.digest(code),
                    episodes=len(panel),
                    steps=int(lengths[learner, : len(panel)].sum()),
                ),
                events.Measured(
                    candidate=id, panel="heldout", score=statistics.fmean(unseen), scores=unseen
                ),
            ]
        metrics = {
            "heldout": returns[:, len(panel) :].mean(1).tolist(),
            "confirmed": self._keeper.scores.tolist(),
        }
        if np.isfinite(last := self._curves[0, -1]).all():
            metrics["last training return"] = last.tolist()
        return StageResult(news, metrics)
