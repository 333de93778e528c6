"""Implements `--in-process`, which runs the evaluator in the candidate's process, for speed."""

import base64
import json
import pickle
from contextlib import nullcontext

from rsi_sandbox.worker.common.channel import Connect
from rsi_sandbox.worker.common.errors import ProgramFailure, clean_text, malformed_reply
from rsi_sandbox.worker.evaluators.base import ProgramResult, Request, TaskEvaluator, numbers_in
from rsi_sandbox.worker.guests import runtime
from rsi_sandbox.worker.solving.burst import Solvable


class InProcessEvaluator(TaskEvaluator):
    """Has a guest run another evaluator, and accepts the guest's results if well formed."""

    def __init__(self, evaluator: TaskEvaluator) -> None:
        super().__init__(evaluator.task, _EvaluatingGuest)
        self.can_batch = evaluator.can_batch
        self.description = evaluator.description
        self.note = evaluator.note
        _EvaluatingGuest.inner = evaluator

    def solvable(self, connect: Connect) -> Solvable | None:
        return _EvaluatingGuest.inner.solvable(connect)

    def evaluate(self, connect: Connect, request: Request, results: list[ProgramResult]) -> None:
        programs = request.programs
        seeds = request.seeds
        with connect(programs, len(programs) * len(seeds)) as channel:
            runtime.start_guest(channel, self.guest)
            reply = channel.exchange(pickle.dumps(request))
        try:
            for result, claimed in zip(results, json.loads(reply), strict=True):
                result.scores = [float(s) for s, _ in zip(claimed["scores"], seeds, strict=True)]
                result.metrics = [
                    numbers_in(m) for m, _ in zip(claimed["metrics"], seeds, strict=True)
                ]
                result.feedback = clean_text(claimed["feedback"])
                result.recording = base64.b64encode(base64.b64decode(claimed["recording"])).decode()
                result.episodes = len(seeds)
                result.steps = min(abs(int(claimed["steps"])), 1 << 40)
                json.dumps(vars(result), allow_nan=False)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            results[:] = [ProgramResult() for _ in results]
            raise malformed_reply() from None


class _EvaluatingGuest:
    inner: TaskEvaluator  # Guests are forked after this is set, and so inherit it.

    def handle(self, message: bytes) -> bytes:
        request = pickle.loads(message)
        results = [ProgramResult() for _ in request.programs]
        try:
            self.inner.evaluate(lambda *_: nullcontext(runtime.DirectChannel()), request, results)
        except ProgramFailure as failure:
            runtime.progress[1] = failure.episode
            raise
        return json.dumps([vars(result) for result in results]).encode()
