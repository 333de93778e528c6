"""Records the start's command and check, and keeps a bounded sample of their calls."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from rsi_sandbox.worker.comparing.sides import Message, Side

Case = list[dict[str, Any]]

_MAX_CASES = 12_000
_MAX_BYTES = 64 << 20
_SLOWDOWN = 2
_SPARE_SECONDS = 5


@dataclass
class Recorded:
    """Holds one case. `repeats` estimates how often the command made the same call again."""

    case: Case
    key: str
    raised: str | None
    seconds: float
    stage: str
    repeats: float = 0.0
    repeat_seconds: float = 0.0

    @property
    def name(self) -> str:
        """Returns the name of the function that the case ends by calling."""
        return str(self.case[-1]["name"])


@dataclass
class Recording:
    """Holds what the start was seen to do. `unrecordable` counts calls by stage and function."""

    seed: int
    cases: list[Recorded] = field(default_factory=list)
    context: Message = field(default_factory=dict)
    unrecordable: dict[str, Counter[str]] = field(default_factory=dict)
    unfinished: int = 0  # How many stages failed or were cut short while they were recorded.
    examples: list[str] = field(default_factory=list)
    watched: dict[tuple[str, tuple[str, ...], int], dict[str, Any]] = field(default_factory=dict)
    """Keeps the start's real runs, by stage, functions watched and hash seed."""


def record(start: Side, stage_seconds: dict[str, float], seed: int, hash_seed: int) -> Recording:
    """Runs each stage once. A stage that recording slows too much is cut short."""
    recording = Recording(seed)
    cases: dict[str, Recorded] = {}
    for stage, seconds in stage_seconds.items():
        limit = _SLOWDOWN * seconds + _SPARE_SECONDS
        unrecordable = recording.unrecordable[stage] = Counter()
        for line in start.run_stage(stage, {"task": "record", "seed": seed}, limit, hash_seed):
            key = line.get("key") or line.get("again")
            if "python" in line:
                _add_context(recording.context, line)
            elif "unrecordable" in line:
                unrecordable[line["unrecordable"]] += 1
            elif key not in cases and "case" in line:
                cases[line["key"]] = Recorded(**line, stage=stage)
            elif key in cases and stage == "command":
                times = line.get("times", 1)
                cases[key].repeats += times
                cases[key].repeat_seconds += times * line["seconds"]
        recording.unfinished += not start.has_finished
    recording.cases = _sample(list(cases.values()))
    return recording


def size_of(case: Case) -> int:
    """Measures a case, so that the smallest of several can be chosen."""
    return sum(100 + len(step["data"]) for step in case)


def _add_context(context: Message, new: Message) -> None:
    """Keeps the first process's context, with the folders that any other imports from."""
    if not context:
        context.update(new)
    elif new["python"] == context["python"]:
        context["path"] = list(dict.fromkeys([*context["path"], *new["path"]]))


def _sample(cases: list[Recorded]) -> list[Recorded]:
    """Takes from each function in turn, so that a replay that is cut short has met them all."""
    by_function = defaultdict(list)
    for each in sorted(cases, key=lambda each: each.key):
        by_function[each.stage, each.name].append(each)
    turns = itertools.zip_longest(*(by_function[name] for name in sorted(by_function)))
    sample = []
    bytes_left = _MAX_BYTES
    for each in filter(None, itertools.chain.from_iterable(turns)):
        size = size_of(each.case)
        if size <= bytes_left:
            sample.append(each)
            bytes_left -= size
    return sample[:_MAX_CASES]
