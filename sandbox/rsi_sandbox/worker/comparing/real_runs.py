"""Compares calls that cannot be replayed, by watching both versions' own command or check."""

from collections import Counter
from typing import NamedTuple

from rsi_sandbox.worker.comparing import wording
from rsi_sandbox.worker.comparing.differences import Seen, differences, is_noise
from rsi_sandbox.worker.comparing.lines import Probe, probes_in
from rsi_sandbox.worker.comparing.replays import HASH_SEED, Replays
from rsi_sandbox.worker.comparing.sides import Message, Side
from rsi_sandbox.worker.comparing.tally import Tally

_SLOWDOWN = 2
_SPARE_SECONDS = 5


class Watched(NamedTuple):
    """Holds a counterexample's text, if any, and how many calls of each function were paired."""

    text: str | None
    counts: Counter[str]
    probes: list[Probe]


def compare_real_runs(
    replays: Replays, stage: str, names: list[str], tolerance: float | None, tally: Tally
) -> Watched:
    """Compares the calls of the named functions that both versions made with equal arguments."""
    before = _start_run(replays, stage, names, HASH_SEED)
    lines = _watch(replays, replays.candidate, stage, names, HASH_SEED)
    after = _calls(lines)
    keys = [key for key in before if key in after]
    watched = Watched(None, Counter(map(_name, keys)), probes_in(lines))
    found = {key: differences(before[key], after[key], tolerance) for key in keys}
    for key in keys:
        if not found[key]:
            tally.agree(before[key], after[key], is_fresh=False)
    differing = [key for key in keys if found[key]]
    if not differing:
        return watched
    # A call may depend on what cannot be seen, so one unsteady call discounts its whole function.
    again = _start_run(replays, stage, names, HASH_SEED + 1)
    unsteady = set()
    for key in differing:
        noise = differences(before[key], again[key], 0.0) if key in again else None
        if noise is None or is_noise(found[key][0], noise):
            unsteady.add(_name(key))
    for key in differing:
        if _name(key) not in unsteady:
            text = wording.sentence(before[key], after[key], found[key][0])
            return watched._replace(text=f"In the {stage}, {text}")
    tally.skip("varies", len(differing))
    return watched


def _start_run(replays: Replays, stage: str, names: list[str], hash_seed: int) -> dict[str, Seen]:
    kept = replays.recording.watched
    key = stage, tuple(names), hash_seed
    if key not in kept:
        kept[key] = _calls(_watch(replays, replays.start, stage, names, hash_seed))
    return kept[key]


def _watch(
    replays: Replays, side: Side, stage: str, names: list[str], hash_seed: int
) -> list[Message]:
    request = {"task": "watch", "names": names, "seed": replays.recording.seed + hash_seed - 1}
    seconds = _SLOWDOWN * replays.run_seconds + _SPARE_SECONDS
    return side.run_stage(stage, request, seconds, hash_seed)


def _calls(lines: list[Message]) -> dict[str, Seen]:
    """Returns each call by its function, its number and its arguments, if no other has those."""
    calls: dict[str, Seen] = {}
    ambiguous = set()
    for line in lines:
        if "key" in line and calls.setdefault(line["key"], line["seen"]) != line["seen"]:
            ambiguous.add(line["key"])
    return {key: seen for key, seen in calls.items() if key not in ambiguous}


def _name(key: str) -> str:
    return key.partition(" ")[0]
