"""Checks and times programs in the sandbox, one workload at a time."""

import asyncio
import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np

from rsi_engine.config.spec import Evaluation, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.evaluation.sandbox import open_sandbox
from rsi_engine.labs.codelab.suites import Workload
from rsi_engine.labs.common import Span, share_of
from rsi_engine.rl.session import Saved, StageResult
from rsi_engine.tasks.base import SHIPPED
from rsi_engine.util.errors import RunError

_LIMIT_SECONDS = 300.0


class Timing:
    """A stage. It fails closed: a program takes for ever, until it has given the exact answer."""

    def __init__(
        self,
        workloads: Sequence[Workload],
        sources: Callable[[str], list[str]],
        sandbox: Literal["auto", "docker", "local"],
        repeats: int,
        *,
        interleaved: bool,
        span: Span = (0.0, 1.0),
    ) -> None:
        """`sources` gives the programs for a job."""
        self._workloads, self._sources, self._span = workloads, sources, span
        plan = {"workloads": workloads, "repeats": repeats, "interleaved": interleaved}
        self._files = {
            "evaluate.py": (SHIPPED / "codelab/evaluate.py").read_bytes(),
            "reference.py": (SHIPPED / "knn/reference.py").read_bytes(),
            "plan.json": json.dumps(plan).encode(),
        }
        limits = Evaluation(
            sandbox=sandbox, timeout=_LIMIT_SECONDS, call_timeout=_LIMIT_SECONDS, memory=2048
        )
        self._spec = Spec(concurrency=1, evaluation=limits)
        self._seconds = np.full((len(workloads), len(sources(workloads[0].job))), np.nan)

    def saved(self) -> Saved:
        return {"seconds": self._seconds}

    def restore(self) -> None: ...

    def run(self) -> Iterator[list[Event]]:
        notices: list[str] = []
        harness = (SHIPPED / "codelab/program.py").read_text("utf-8")
        task = TaskSpec(name="codelab", kind="function")
        opening = open_sandbox(self._spec, task, self._files, notices.append)
        with asyncio.Runner() as runner:
            sandbox = runner.run(opening.__aenter__())
            try:
                for number in np.flatnonzero(np.isnan(self._seconds[:, 0])).tolist():
                    workload = self._workloads[number]
                    sources = self._sources(workload.job)
                    program = harness.replace("SOURCES = []", f"SOURCES = {sources!r}")
                    [outcome] = runner.run(sandbox.evaluate([program], [number]))
                    if outcome.failure:
                        raise RunError(f"Cannot time {workload.name}: {outcome.failure.message}.")
                    times = [outcome.metrics.get(str(n), math.inf) for n in range(len(sources))]
                    self._seconds[number] = times
                    exact = f"{len(outcome.metrics)} of {len(sources)} are exact"
                    notices.append(f"Timed {workload.name} ({sandbox.report.backend}): {exact}.")
                    done = share_of(self._span, (number + 1) / len(self._workloads))
                    yield [events.Noticed(text=text, done=done) for text in notices]
                    notices.clear()
            finally:
                runner.run(opening.__aexit__(None, None, None))

    def outcome(self) -> StageResult:
        return StageResult([], self._seconds.tolist())
