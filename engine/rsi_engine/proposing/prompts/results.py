"""Puts what a search has found out into words. It reads only scores that the search may see.

Each function looks at a fixed number of candidates, so a prompt costs the same late in a run.
"""

import math
from collections.abc import Sequence

from rsi_engine.files.excerpts import on_one_line
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState

_MAX_ATTEMPTS = 10
_MAX_CHILDREN_SCANNED = 60
_MAX_LINE_CHARS = 160
_MAX_SCORES = 40
_MAX_METRICS = 20
_WORST_CASES = 3
_NOTABLE_SECONDS = 0.05
_SAME_RESULTS = (
    "A change is refused unless it gives exactly the original's results, on inputs that no test "
    "has too: the same output, values, types and exceptions, and the same effect on arguments. A "
    "cache that only helps when a call is repeated is refused, and so is added code that "
    "nothing runs."
)
_SAME_MEASUREMENT = (
    "A change is refused if it alters a seed or a doctest, makes a test skip, or changes where the "
    "score is printed or what it is computed on."
)


def attempts(parent: Candidate) -> list[str]:
    """Lists the latest changes that were tried on a program, a line each, with how they did."""
    latest = parent.children[-_MAX_CHILDREN_SCANNED:]
    ended = [each for each in latest if each.status != "pending" and each.title]
    by_model = [each for each in ended if each.order.model][-_MAX_ATTEMPTS:]
    free = [each for each in ended if not each.order.model and each.result][-2:]
    return [
        f"{_short(each.title)} ({_result(each, parent)})"
        for each in sorted([*by_model, *free], key=lambda each: each.number)
    ]


def measurements(state: SearchState, program: Candidate, with_seeds: bool) -> list[str]:
    """Returns a sentence each on a program's scores by seed, its worst cases, metrics and time."""
    result = program.result
    if result is None:
        return []
    lines = []
    if with_seeds and len(set(result.scores)) > 1:
        lines.append(_scores_by_seed(state, result.scores))
        lines.append(_worst_cases(state, result.scores))
    public = [name for name in result.metrics if not name.startswith(("_", "private"))]
    if public:
        listed = (f"{_short(name)} = {result.metrics[name]:.6g}" for name in public[:_MAX_METRICS])
        lines.append(f"Metrics: {', '.join(listed)}")
    seconds = result.seconds / len(result.scores)
    if seconds >= _NOTABLE_SECONDS:
        lines.append(f"Time: about {_rough(seconds)} s for each evaluation")
    return lines


def _scores_by_seed(state: SearchState, scores: tuple[float, ...]) -> str:
    listed = [f"{score:.6g}" for score in scores[:_MAX_SCORES]]
    if len(scores) > _MAX_SCORES:
        listed.append(f"and {len(scores) - _MAX_SCORES:,} more")
    unit = "instance" if state.task.instances else "seed"
    return f"Scores by {unit}: {', '.join(listed)}"


def _worst_cases(state: SearchState, scores: tuple[float, ...]) -> str:
    task = state.task
    pairs = zip(scores, state.search_seeds, strict=True)
    worst = sorted(pairs, key=lambda pair: task.sign * pair[0])[:_WORST_CASES]
    unit = "" if task.instances else "seed "
    listed = (f"{unit}{task.name_of(seed)} ({score:.6g})" for score, seed in worst)
    return f"Worst cases: {', '.join(listed)}"


def demands(state: SearchState, style_tools: Sequence[str]) -> list[str]:
    """Returns a sentence for each thing that the judge will hold a program to, beyond its score."""
    sentences = [
        f"A change is refused unless it keeps `{guard}`"
        + (", where x is the original's value." if guard.unit == "x" else ".")
        for guard in state.task.requirements.guards
    ]
    if state.required and state.required.results == "same":
        sentences.append(_SAME_RESULTS)
    if state.task.repository:
        sentences.append(_SAME_MEASUREMENT)
    if style_tools:
        sentences.append(f"It must give {' and '.join(style_tools)} nothing new to report.")
    return sentences


def noise(state: SearchState) -> str:
    """Says how large a difference between two scores is only luck, or nothing if none is."""
    deviation = state.evidence.noise.deviation if state.evidence.noise else 0
    if not deviation:
        return ""
    luck = 2 * deviation * math.sqrt(2 / len(state.search_seeds))
    return (
        f"Scores are noisy: single scores of the starting program vary by about "
        f"{_rough(deviation)}, so a difference of less than about {_rough(luck)} between two "
        "programs may be luck."
    )


def _result(child: Candidate, parent: Candidate) -> str:
    if child.score is None:
        return f"{child.status}: {_short(child.error or '')}"
    if child.fitness == parent.fitness:
        return f"scored {child.score:.6g}, the same"
    change = "better" if child.fitness > parent.fitness else "worse"
    return f"scored {child.score:.6g}, {change}"


def _rough(number: float) -> str:
    return f"{float(f'{number:.2g}'):g}"


def _short(text: str) -> str:
    return on_one_line(text, _MAX_LINE_CHARS)
