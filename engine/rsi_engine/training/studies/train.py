"""Carries out `rsi-tui train`: shares the seeds among the cores, and gathers what they report."""

import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from rsi_engine.config.study import StudyJob
from rsi_engine.config.training import settings_of
from rsi_engine.runs import events, upgrades
from rsi_engine.runs.state.study_state import RETURN_CHARTS
from rsi_engine.training.algorithms import scoring
from rsi_engine.training.algorithms.stage import Stage, StateDict
from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.environments.processes import Local, Remote, finished
from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.training.studies import training_report
from rsi_engine.training.studies.learners import LearnerGroup, Progress, Schedule
from rsi_engine.training.studies.reporting import curve_point, reference_lines, results
from rsi_engine.training.studies.session import Session, StopRequested
from rsi_engine.training.studies.tensorboard import TensorBoardLog
from rsi_engine.util.machine import cores

_STAGE = "train"
_POINT = "point"


def run(session: Session, job: StudyJob) -> None:
    """Trains from the latest checkpoint until a limit or a stop, and reports the policies."""
    saved = upgrades.training_checkpoint(
        session.saved_arrays(_STAGE), session.finished_value(_STAGE)
    )
    if saved.final_metrics:
        session.emit(*results(job.study.name, saved.final_metrics, published={}))
        return
    if session.folder.task.exists():
        os.chdir(session.folder.task)  # An environment may open its data by a relative path.
    stage = _TrainingStage(session, job, saved)
    try:
        session.follow(_STAGE, stage)
    except StopRequested:
        if not session.is_out_of_time:
            stage.report()
            raise
    stage.report()


class _TrainingStage(Stage):
    """Runs groups of learners side by side, and emits a curve's point once all have passed it."""

    def __init__(self, session: Session, job: StudyJob, saved: upgrades.TrainingCheckpoint) -> None:
        self._session = session
        self._job = job
        seeds = job.study.seeds
        is_cpu = session.device.type == "cpu"
        usable_cores = max(1, cores() // job.study.threads)
        if saved.groups:
            count = saved.groups
        elif is_cpu:
            count = min(usable_cores, len(seeds))
        else:
            count = 1  # A GPU is fed best by one process.
        self._env = EnvSpec(
            job.env_id,
            job.evaluation.env_args,
            job.evaluation.max_steps,
            cores=max(1, usable_cores // count),
        )
        worker = Remote if is_cpu and count > 1 else Local
        self._groups: dict[Local | Remote, Array] = {}  # Each has the indices of its seeds.
        for places in np.array_split(np.arange(len(seeds)), count):
            own_seeds = [seeds[place] for place in places]
            self._groups[worker(LearnerGroup, job, self._env, own_seeds, session.device)] = places
        settings = settings_of(job.study.name, job.study.settings)
        self._schedule = Schedule(settings.steps, job.steps)
        self._progress = dict.fromkeys(self._groups, Progress([], 0, False))
        self._busy: list[Local | Remote] = []
        self._waiting: dict[int, dict[str, Array]] = {}  # Points that some learner has yet to pass.
        self._logged_steps = saved.logged_steps

    def state_dict(self) -> StateDict:
        arrays = {"groups": np.array(len(self._groups)), "logged": np.array(self._logged_steps)}
        for number, saved in enumerate(self._call_all("save")):
            arrays |= {_prefix(number) + key: array for key, array in saved.items()}
        for point, charts in self._waiting.items():
            arrays |= {f"{_POINT}/{point}/{chart}": values for chart, values in charts.items()}
        return arrays

    def load(self, saved: Mapping[str, Tensor]) -> None:
        arrays = {key: tensor.numpy() for key, tensor in saved.items()}
        for number, group in enumerate(self._groups):
            prefix = _prefix(number)
            own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            group.send("load", own)
            group.receive()
        for key, values in arrays.items():
            if key.startswith(f"{_POINT}/"):
                _, point, chart = key.split("/")
                self._waiting.setdefault(int(point), {})[chart] = values

    def run(self) -> Iterator[list[events.Event]]:
        warnings = [text for texts in self._call_all("warnings") for text in texts]
        if self._env.note:
            warnings.append(self._env.note)
        self._random = scoring.random_returns(self._env, self._job.evaluation.heldout_seeds or ())
        levels = {"random": float(self._random.mean()), "solved": self._env.solved_at}
        known = {name: y for name, y in levels.items() if y is not None and math.isfinite(y)}
        lines = [line for chart in RETURN_CHARTS for line in reference_lines(chart, known)]
        yield [*lines, *(events.Noticed(text=text, level="warning") for text in warnings)]
        log = TensorBoardLog(
            self._session.folder.tensorboard, self._job.study.seeds, self._logged_steps
        )
        while self._waiting or not all(each.is_done for each in self._progress.values()):
            for group, progress in self._progress.items():
                if not progress.is_done and group not in self._busy:
                    group.send("advance")
                    self._busy.append(group)
            self._receive(finished(self._busy) if self._busy else [])
            points = list(self._passed_points())
            log.add(points)
            yield points

    def report(self) -> None:
        """Scores the policies as they stand, and hands them over as the run's candidates."""
        if self._logged_steps:
            self._session.emit(events.Noticed(text="Scoring each seed's best and final policy."))
            each = [result for group in self._call_all("results") for result in group]
            folder = self._session.folder.results
            self._session.emit(
                *training_report.of(self._job, self._env, each, self._random, folder)
            )

    def _call_all(self, method: str) -> list[Any]:
        self._receive(list(self._busy))
        for group in self._groups:
            group.send(method)
        return [group.receive() for group in self._groups]

    def _receive(self, groups: list[Local | Remote]) -> None:
        for group in groups:
            self._busy.remove(group)
            progress = group.receive()
            self._progress[group] = progress
            for point, chart, learner, value in progress.records:
                charts = self._waiting.setdefault(point, {})
                if chart not in charts:
                    charts[chart] = np.full(len(self._job.study.seeds), np.nan)
                charts[chart][self._groups[group][learner]] = value

    def _passed_points(self) -> Iterator[events.Event]:
        unfinished = [each.points for each in self._progress.values() if not each.is_done]
        for point in sorted(p for p in self._waiting if p < min(unfinished, default=math.inf)):
            steps = self._schedule.steps_at(point)
            self._logged_steps = steps
            for chart, values in self._waiting.pop(point).items():
                done = steps / self._job.steps
                yield from curve_point(chart, "steps", self._job.study.name, steps, values, done)


def _prefix(group: int) -> str:
    """Returns what a group's keys in a checkpoint start with. The first group's have no prefix."""
    return f"group {group}: " if group else ""
