"""Scores a program on an OpenEvolve or ShinkaEvolve task, whose own evaluator runs in a guest."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

from rsi_sandbox.worker.common.channel import Connect
from rsi_sandbox.worker.common.errors import malformed_reply
from rsi_sandbox.worker.evaluators import base
from rsi_sandbox.worker.evaluators.base import ProgramResult, Request
from rsi_sandbox.worker.guests.external import ExternalGuest
from rsi_sandbox.worker.guests.runtime import start_guest


class ExternalEvaluator(base.TaskEvaluator):
    """Starts a guest for each seed. It can check only that the reported score is well formed."""

    can_batch = False

    def __init__(self, task: dict[str, Any], guest: type[ExternalGuest]) -> None:
        super().__init__(task, guest)
        self._folder, self._source = Path.cwd(), Path(guest.script).read_text(errors="replace")
        Path(".bin").mkdir(exist_ok=True)
        for command in ("python", "python3"):
            with contextlib.suppress(FileExistsError):  # Another slot's scorer was first.
                Path(".bin", command).symlink_to(sys.executable)

    def evaluate(self, connect: Connect, request: Request, results: list[ProgramResult]) -> None:
        [program], [result] = request.programs, results
        seed_results = []
        for episode, seed in enumerate(request.seeds):
            result.count_call()
            with base.at_episode(episode):
                seed_results.append(base.parse_seed_result(self._run(connect, program, seed)))
        result.aggregate(seed_results)

    def _run(self, connect: Connect, program: str, seed: int) -> dict[str, Any]:
        # The evaluator's source is passed too, so that the libraries it imports are preloaded.
        with connect([program + self._source], 1) as channel:
            start_guest(channel, self.guest, self.task, self._folder, program, seed)
            reply = channel.exchange(b"go")
        try:
            return {**json.loads(reply)}
        except (ValueError, TypeError, RecursionError):
            raise malformed_reply() from None
