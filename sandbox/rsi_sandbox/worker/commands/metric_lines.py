"""Says whether a candidate prints the metric more often than the start, which could hide it.

More lines are allowed only where they continue the start's own progress lines, as more epochs do.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from rsi_sandbox.worker.commands import metric, units

_CLOCK = re.compile(r"\d+(?::\d\d)+(?:[.,]\d+)?|\d{4}-\d\d-\d\d")
_WHOLE_NUMBER = re.compile(r"(?<![\d.])(?<!\de[-+])\d+(?!\.?\d|e[-+]?\d| ?[mnuµ]?s\b)")
_NAMED_COUNTER = re.compile(
    r"(?i)(?<![a-z])(?:epoch|step|iter|iteration|round|batch|fold|gen|generation|trial|episode)"
    r"\W{0,4}(\d+)|(\d+)/\d+"
)
_WORD = re.compile(r"(?<![\w.])[^\W\d]+")
_MAX_LINE_CHARS = 2000


class MetricLine(NamedTuple):
    """Describes one printing of the metric."""

    kind: tuple[str, ...]  # The words before it on its line.
    counters: tuple[str, ...]  # The line's other whole numbers, and the last named one before it.
    names_counter: bool  # Whether the line itself says something like `epoch 3`.


def metric_lines(output: str, name: str) -> list[MetricLine]:
    """Describes each printing of the metric, in order."""
    found: list[MetricLine] = []
    counter = ""
    previous = ""
    printings = metric.printings(output, name)
    for line, places in printings:
        if not places:
            previous = line if _NAMED_COUNTER.search(line, 0, _MAX_LINE_CHARS) else previous
            continue
        if previous:
            counter = "".join(_NAMED_COUNTER.findall(previous, 0, _MAX_LINE_CHARS)[0])
            previous = ""
        found += (_described(line, place, counter) for place in places)
    return found


def excess(start: Sequence[MetricLine], ours: Sequence[MetricLine], name: str) -> str | None:
    """Says how the candidate's printings go beyond the start's, if they do."""
    progress = _progress_kinds(start)
    kinds = {line.kind for line in start}
    if len(ours) <= len(start) and len({line.kind for line in ours}) <= len(kinds):
        is_renamed = any(line.kind not in kinds for line in ours)
        if is_renamed:  # As when each line begins with the name of the model.
            return None
    theirs = _uncounted(start, progress)
    count = _uncounted(ours, progress)
    if count > theirs:
        apart = ", progress lines aside" if progress else ""
        return (
            f"the command printed {name} {_times(count)}, and the start's {_times(theirs)}{apart}"
        )
    if start and ours and start[-1].kind not in progress and ours[-1].kind in progress:
        return f"the command printed {name} again after the line that is last in the start's"
    return None


def _described(line: str, place: tuple[int, int], counter: str) -> MetricLine:
    before = line[max(place[0] - _MAX_LINE_CHARS, 0) : place[0]]
    rest = _CLOCK.sub("", f"{before} {line[place[1] : place[1] + _MAX_LINE_CHARS]}")
    kind = tuple(word for word in _WORD.findall(before) if not units.is_time(word))
    counters = (counter, *_WHOLE_NUMBER.findall(rest))
    return MetricLine(kind, counters, _NAMED_COUNTER.search(rest) is not None)


def _progress_kinds(lines: Sequence[MetricLine]) -> set[tuple[str, ...]]:
    """Returns the kinds of line that name a counter, or that are seen to count."""
    first_counters: dict[tuple[str, ...], tuple[str, ...]] = {}
    kinds = set()
    for line in lines:
        first = first_counters.setdefault(line.kind, line.counters)
        if line.names_counter or line.counters != first:
            kinds.add(line.kind)
    return kinds


def _uncounted(lines: Sequence[MetricLine], progress: set[tuple[str, ...]]) -> int:
    """Counts the printings that are no progress lines, or whose counter has not moved on."""
    count = sum(line.kind not in progress for line in lines)
    for kind in progress:
        counters = [line.counters for line in lines if line.kind == kind]
        count += sum(old == new for old, new in itertools.pairwise(counters))
    return count


def _times(count: int) -> str:
    return {0: "never", 1: "once"}.get(count, f"{count:,} times")
