"""The scorer's side of another tool's task folder. It can check a verdict's form, and no more."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

from rsi_sandbox.worker import foreign_guest, guest
from rsi_sandbox.worker.link import Connect, garbled
from rsi_sandbox.worker.referee import Match, Tally, at_episode, read_result


class ForeignReferee:
    plays_together = False

    def __init__(self, task: dict[str, Any]) -> None:
        self._task, self._folder = task, Path.cwd()
        name = "evaluator.py" if task["kind"] == "openevolve" else "evaluate.py"
        self._source = Path(name).read_text(errors="replace")
        Path(".bin").mkdir(exist_ok=True)
        for command in ("python", "python3"):
            with contextlib.suppress(FileExistsError):  # Another slot's scorer was first.
                Path(".bin", command).symlink_to(sys.executable)

    def describe(self) -> dict[str, Any]:
        return {}

    def play(self, connect: Connect, match: Match, tallies: list[Tally]) -> None:
        [program], [tally] = match.programs, tallies

        def judge(seed: int) -> dict[str, Any]:
            opening = guest.opening(
                foreign_guest.evaluator,
                task=self._task,
                folder=self._folder,
                program=program,
                seed=seed,
            )
            # The evaluator's imports count too, in choosing what is loaded ahead.
            with connect([program + self._source], 1) as link:
                link.exchange(opening)
                reply = link.exchange(b"go")
            try:
                verdict = json.loads(reply)
                return {**verdict.pop("metrics"), **verdict}
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
                raise garbled() from None

        results = []
        for episode, seed in enumerate(match.seeds):
            tally.begin_episode()
            with at_episode(episode):
                results.append(read_result(judge(seed)))
        tally.sum_up(results)
