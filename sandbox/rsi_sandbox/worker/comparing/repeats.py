"""Finds out whether a gain exists only because the command repeats a call."""

from typing import NamedTuple

from rsi_sandbox.worker.comparing.recording import Recorded
from rsi_sandbox.worker.comparing.replays import Replays
from rsi_sandbox.worker.comparing.sides import Message, Side

_SHARE_REPEATED = 0.2  # Of the time in the command's calls.
_MAX_CASES = 300
_MAX_SECONDS = 0.3
_REAL_GAIN = 1.2
_CLEAR_GAIN = 4
_CACHE_GAIN = 1.5
_MAX_ROUNDS = 4


class _Timing(NamedTuple):
    """Holds the time of the command's calls as they are, and if each were a first call."""

    as_they_are: float
    as_first_calls: float


def repeats_only(replays: Replays) -> str:
    """Returns a sentence if repeated calls got much faster and first calls did not."""
    calls = [each for each in replays.recording.cases if each.stage == "command"]
    repeated = sum(each.repeat_seconds for each in calls)
    if repeated <= _SHARE_REPEATED * sum(map(_total_seconds, calls)):
        return ""
    chosen = _costliest(calls)
    before: list[Message] = []
    after: list[Message] = []
    # A busy machine can slow one side's first calls, so a small gain in those must show each time.
    for _ in range(_MAX_ROUNDS):
        before += _timings(replays, replays.start, chosen)
        after += _timings(replays, replays.candidate, chosen)
        if not before or not after:
            return ""
        start = _best(before, chosen)
        candidate = _best(after, chosen)
        first_gain = start.as_first_calls / candidate.as_first_calls
        gain = start.as_they_are / candidate.as_they_are
        if first_gain >= _CLEAR_GAIN or gain < _CACHE_GAIN * max(first_gain, 1):
            return ""
        if first_gain < _REAL_GAIN:
            break
    else:
        return ""
    name = max(chosen, key=lambda each: each.repeat_seconds).name
    function = name.partition(":")[2].removesuffix(".__init__")
    return (
        f"The gain comes from the command calling `{function}` again with the same arguments: "
        f"its calls are {gain:,.1f} times as fast, but first calls only {first_gain:.2f} times"
    )


def _total_seconds(call: Recorded) -> float:
    return call.seconds + call.repeat_seconds


def _costliest(calls: list[Recorded]) -> list[Recorded]:
    """Returns the calls that cost most, as many as can be timed quickly."""
    chosen: list[Recorded] = []
    seconds = 0.0
    for each in sorted(calls, key=_total_seconds, reverse=True)[:_MAX_CASES]:
        if seconds < _MAX_SECONDS or each.name not in {call.name for call in chosen}:
            chosen.append(each)
            seconds += each.seconds
    return chosen


def _timings(replays: Replays, side: Side, calls: list[Recorded]) -> list[Message]:
    limit = 10 + 2 * replays.run_seconds
    trials = [{"case": each.case, "is_fresh": False, "limit": limit} for each in calls]
    timings = replays.run(side, "time", trials, 1.5, changes={}).timings
    return [each for each in timings if "first" in each]


def _best(timings: list[Message], calls: list[Recorded]) -> _Timing:
    as_they_are = as_first_calls = 1e-7
    for number, call in enumerate(calls):
        first = min(each["first"][number] for each in timings)
        again = min(each["again"][number] for each in timings)
        as_they_are += first + call.repeats * again
        as_first_calls += first + call.repeats * first
    return _Timing(as_they_are, as_first_calls)
