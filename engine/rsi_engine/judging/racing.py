"""Stops scoring a program early once it is behind its parent."""

import itertools

from rsi_engine.judging.gains import exact_gain
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.scoring.evaluator import Evaluator, joined
from rsi_sandbox.outcomes import Outcome

_STAGES = (2, 8)
"""A raced program must keep up with its parent on the first 2 seeds, and then on the first 8."""


async def race(evaluator: Evaluator, code: str, parent: Candidate) -> Outcome:
    """Scores on the search's seeds, but stops with fewer scores if the parent is ahead."""
    state = evaluator.state
    seeds = state.search_seeds
    assert parent.result and state.leader
    stages = [size for size in _STAGES if len(seeds) >= max(2 * size, _STAGES[-1])]
    parts: list[Outcome] = []
    for first, last in itertools.pairwise([0, *stages, len(seeds)]):
        parts.append(await evaluator.score(code, seeds[first:last]))
        so_far = joined(parts)
        if so_far.failure:
            break
        lead = exact_gain(parent.result.scores[:last], so_far.scores, state.task.sign).size
        # A tie with the best is worth scoring in full. A tie with any other program is not.
        if lead < 0 or (lead == 0 and parent.fitness < state.leader.fitness):
            break
    return so_far
