"""Asks either version to run trials. `calls.replaying.main` explains the tasks."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from rsi_sandbox.worker.comparing.differences import Seen
from rsi_sandbox.worker.comparing.lines import Probe, probes_in
from rsi_sandbox.worker.comparing.recording import Case, Recording, size_of
from rsi_sandbox.worker.comparing.sides import Message, Side

Trial = dict[str, Any]

HASH_SEED = 1
_TIME_FACTOR = 5
_SPARE_SECONDS = 20
_WALL_FACTOR = 4  # On a busy machine, work may take this much longer by the clock.
_START_UP_SECONDS = 60
_CASES_TO_LEARN_FROM = 150
_BYTES_TO_LEARN_FROM = 6 << 20


@dataclass
class Replayed:
    """Holds what one process saw: of each given trial by its number, and of those it made up."""

    seen: dict[int, list[Seen]] = field(default_factory=lambda: defaultdict(list))
    made_up: list[tuple[Trial, Seen]] = field(default_factory=list)
    timings: list[Message] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    imported: list[int] = field(default_factory=list)  # The probes that ran during imports.
    constants: list[Any] = field(default_factory=list)


class Replays:
    """Holds the two versions, and the time that is left for comparing them."""

    def __init__(
        self, start: Side, candidate: Side, recording: Recording, began: float, run_seconds: float
    ) -> None:
        """`run_seconds` is how long the start takes for one run of the check and the command."""
        self.start = start
        self.candidate = candidate
        self.recording = recording
        self.run_seconds = run_seconds
        self.usual_hits: set[int] = set()  # The start's probes that recorded calls reach.
        self.slowest_start_up = 0.0
        self._constants: dict[Side, list[Any]] = {}
        self._deadline = began + _TIME_FACTOR * run_seconds + _SPARE_SECONDS

    def seconds_left(self) -> float:
        """Returns the time that is left."""
        return self._deadline - time.monotonic()

    def has_time_for(self, processes: int, seconds: float = 0.0) -> bool:
        """Says whether so many more processes can start, and work for so long in all."""
        return self.seconds_left() > processes * self.slowest_start_up + seconds

    def run(
        self,
        side: Side,
        task: str,
        trials: list[Trial],
        seconds: float,
        hash_seed: int = HASH_SEED,
        **settings: Any,
    ) -> Replayed:
        """Runs a task, which starts no trial once it has worked for `seconds`."""
        other = self.candidate if side is self.start else self.start
        cases = [trial["case"] for trial in trials]
        request = {
            "task": task,
            "trials": trials,
            "seconds": seconds,
            "is_start": side is self.start,
            "context": self.recording.context,
            "imports": self._imports(cases),
            "recorded": self._like(cases) if task in ("shrink", "time") else [],
            "constants": self._constants.get(other, []),
            "usual_hits": sorted(self.usual_hits),
            "repeats": 1,
            "fresh_count": 0,
            "fresh_seconds": 0,
            **settings,
        }
        longest = max((trial["limit"] for trial in trials), default=0)
        limit = (
            _WALL_FACTOR * (seconds + 2 * request["fresh_seconds"] + longest) + _START_UP_SECONDS
        )
        began = time.monotonic()
        lines = side.replay(request, limit, hash_seed)
        worked = sum(line.get("worked", 0) for line in lines)
        if worked:
            self.slowest_start_up = max(self.slowest_start_up, time.monotonic() - began - worked)
        replayed = _gathered(lines)
        self._constants[side] = replayed.constants
        return replayed

    def _imports(self, cases: list[Case]) -> list[tuple[str, str | None]]:
        steps = [step for case in cases for step in case]
        if any(step["how"] == "snippet" for step in steps):  # It may use any recorded name.
            steps += [each.case[0] for each in self.recording.cases]
        return list(dict.fromkeys((name, file) for step in steps for name, file in step["imports"]))

    def _like(self, cases: list[Case]) -> list[Case]:
        """Returns recorded cases of the same functions, from which to learn the callers' habits."""
        chosen = []
        for name in {step["name"] for case in cases for step in case}:
            recorded = (each.case for each in self.recording.cases)
            similar = [case for case in recorded if any(step["name"] == name for step in case)]
            bytes_left = _BYTES_TO_LEARN_FROM
            for case in sorted(similar[:_CASES_TO_LEARN_FROM], key=size_of):
                if bytes_left > 0:
                    chosen.append(case)
                    bytes_left -= size_of(case)
        return chosen


def _gathered(lines: list[Message]) -> Replayed:
    replayed = Replayed(probes=probes_in(lines))
    for line in lines:
        if "probes" in line:
            replayed.imported = line["imported"]
            replayed.constants = line["constants"]
        elif "number" in line:
            replayed.seen[line["number"]].append(line["seen"])
        elif "trial" in line:
            replayed.made_up.append((line["trial"], line["seen"]))
        elif "timing" in line:
            replayed.timings.append(line["timing"])
    return replayed
