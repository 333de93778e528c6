"""Scores a program on another tool's task, whose own scorer runs in a guest."""

import contextlib
import json
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rsi_sandbox.worker.common.channel import Channel, Connect
from rsi_sandbox.worker.common.errors import ProgramFailure, malformed_reply
from rsi_sandbox.worker.common.reports import Reported
from rsi_sandbox.worker.common.serialization import UnsupportedData, decode
from rsi_sandbox.worker.evaluators import base
from rsi_sandbox.worker.evaluators.base import ProgramResult, Request
from rsi_sandbox.worker.guests import task_copy
from rsi_sandbox.worker.guests.external import CALL, MISSING, ExternalGuest
from rsi_sandbox.worker.guests.given_value import SET_VALUE
from rsi_sandbox.worker.guests.runtime import start_guest
from rsi_sandbox.worker.solving.burst import ScoreValue, Solvable

_MAX_STEPS = 4  # Each step, such as a stage of a cascade, has the whole time limit.

T = TypeVar("T")


class ExternalEvaluator(base.TaskEvaluator):
    """Starts a guest for each seed. It can check only that the reported score is well formed."""

    can_batch = False

    def __init__(self, task: dict[str, Any], guest: type[ExternalGuest]) -> None:
        super().__init__(task, guest)
        self._folder = Path.cwd()
        self._source = Path(task["script"]).read_text(errors="replace")
        Path(task_copy.COMMANDS).mkdir()
        for command in ("python", "python3"):
            Path(task_copy.COMMANDS, command).symlink_to(sys.executable)

    def evaluate(self, connect: Connect, request: Request, results: list[ProgramResult]) -> None:
        [program] = request.programs
        [result] = results
        seed_results = []
        for episode, seed in enumerate(request.seeds):
            result.count_call()
            with base.at_episode(episode), self.started(connect, program, seed) as channel:
                seed_results.append(base.parse_seed_result(self._score_seed(channel)))
        result.collect(seed_results)

    @contextlib.contextmanager
    def started(
        self, connect: Connect, program: str, seed: int, steps: int = _MAX_STEPS
    ) -> Iterator[Channel]:
        # The scorer's source is passed too, so that the libraries it imports are preloaded.
        with connect([program + self._source], steps) as channel:
            start_guest(channel, self.guest, self.task, self._folder, program, seed)
            try:
                yield channel
            except (ValueError, TypeError, LookupError, RecursionError, UnsupportedData):
                raise malformed_reply() from None

    def solvable(self, connect: Connect) -> Solvable:
        return _SolvableExternal(self, connect)

    def score(self, channel: Channel) -> Reported:
        """Has the guest run the scorer."""
        score, metrics, feedback = json.loads(channel.exchange(b"score"))
        return Reported(score, {**metrics}, str(feedback))

    def _score_seed(self, channel: Channel) -> base.SeedResult:
        try:
            score, metrics, feedback = self.score(channel)
        except ProgramFailure as failure:
            if failure.kind != "timeout":  # After a timeout, the guest is still busy.
                failure.detail = f"{failure.detail}\n{_missing(channel)}".strip()
            raise
        if not score and "timeout" not in metrics:
            feedback = f"{_missing(channel)}\n{feedback}"
        return {**metrics, "score": score, "feedback": feedback}


class _SolvableExternal(NamedTuple):
    evaluator: ExternalEvaluator
    connect: Connect

    def result_of(self, program: str, function: str, seed: int) -> Any:
        with self.evaluator.started(self.connect, program, seed) as channel:
            return decode(channel.exchange(CALL + function.encode()), finite=False)

    @contextlib.contextmanager
    def scoring_values(self, program: str, function: str, seed: int) -> Iterator[ScoreValue]:
        def score(value: Any) -> float:
            channel.exchange(SET_VALUE + pickle.dumps(value))
            reported = self.evaluator.score(channel)
            if "timeout" in reported.metrics:
                raise ProgramFailure("timeout", "a stage of the evaluator ran out of time")
            return float(reported.score)

        calls = base.ANY_NUMBER_OF_CALLS
        with self.evaluator.started(self.connect, program, seed, calls) as channel:
            yield score

    def isolated(self, function: Callable[[], T], seconds: float) -> T:
        return function()  # Its scorer runs in the guest, which is new each time.


def _missing(channel: Channel) -> str:
    with contextlib.suppress(ProgramFailure):
        return channel.exchange(MISSING)[:500].decode(errors="replace")
    return ""
