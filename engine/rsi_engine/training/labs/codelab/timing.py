"""Checks and times CodeLab's programs in the sandbox, one workload at a time."""

import asyncio
import json
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rsi_engine.config.spec import Evaluation, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.runs import events
from rsi_engine.scoring.sandbox import open_sandbox
from rsi_engine.tasks.base import SHIPPED
from rsi_engine.training.algorithms.stage import ProgressSpan, Stage, StageResult, StateDict
from rsi_engine.training.labs.codelab.suites import Workload
from rsi_engine.util.errors import RunError
from rsi_sandbox.jobs import ProgramJob

Sources = Callable[[str], list[str]]  # Given a workload's job, it returns the programs to time.
_TIMEOUT = 300.0


class TimingMethod(NamedTuple):
    """Says where programs run, how often each is timed, and whether their turns are shuffled."""

    sandbox: str
    repeats: int
    interleaved: bool


class TimingStage(Stage):
    """Times the programs `sources(job)` on each workload. A wrong one gets an infinite time."""

    def __init__(
        self, workloads: list[Workload], sources: Sources, method: TimingMethod, span: ProgressSpan
    ) -> None:
        self._workloads = workloads
        self._sources = sources
        self._span = span
        plan = {
            "workloads": workloads,
            "repeats": method.repeats,
            "interleaved": method.interleaved,
        }
        scripts = {"evaluate.py": "codelab/evaluate.py", "reference.py": "knn/reference.py"}
        self._files = {name: (SHIPPED / path).read_bytes() for name, path in scripts.items()}
        self._files["plan.json"] = json.dumps(plan).encode()
        limits = Evaluation(
            sandbox=method.sandbox, timeout=_TIMEOUT, call_timeout=_TIMEOUT, memory=2048
        )
        self._spec = Spec(concurrency=1, evaluation=limits)
        self._seconds = np.full((len(workloads), len(sources(workloads[0].job))), np.nan)

    def state_dict(self) -> StateDict:
        return {"seconds": self._seconds}

    def run(self) -> Iterator[list[events.Event]]:
        notices: list[str] = []
        harness = (SHIPPED / "codelab/program.py").read_text("utf-8")
        task = TaskSpec(name="codelab", kind="function")
        context = open_sandbox(self._spec, task, self._files, notices.append)
        with asyncio.Runner() as runner:
            sandbox = runner.run(context.__aenter__())
            try:
                untimed = np.flatnonzero(np.isnan(self._seconds[:, 0]))
                for number in untimed.tolist():
                    workload = self._workloads[number]
                    sources = self._sources(workload.job)
                    program = harness.replace("SOURCES = []", f"SOURCES = {sources!r}")
                    [outcome] = runner.run(
                        sandbox.evaluate(ProgramJob((program,), seeds=(number,)))
                    )
                    if outcome.failure:
                        raise RunError(f"Cannot time {workload.name}: {outcome.failure.message}.")
                    times = [outcome.metrics.get(str(n), math.inf) for n in range(len(sources))]
                    self._seconds[number] = times
                    exact = f"{len(outcome.metrics)} of {len(sources)} are exact"
                    notices.append(f"Timed {workload.name} ({sandbox.report.backend}): {exact}.")
                    done = float(np.interp(number + 1, (0, len(self._workloads)), self._span))
                    yield [events.Noticed(text=text, done=done) for text in notices]
                    notices.clear()
            finally:
                runner.run(context.__aexit__(None, None, None))

    def result(self) -> StageResult:
        return StageResult(self._seconds.tolist())
