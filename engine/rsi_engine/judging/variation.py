"""Says what a verdict rests on: which data, and whether anything in it varied with the seed."""

from collections import defaultdict

from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_sandbox.outcomes import Observation


def basis_of(state: SearchState, task: Task, *, is_tested: bool) -> events.Basis:
    """Names the data that the verdict's scores come from."""
    noise = state.evidence.noise
    takes_fresh_seeds = noise is not None and noise.fresh_seeds
    if not is_tested:
        return "exact" if takes_fresh_seeds else "search data"
    if state.task.validation:
        return "validation repeats" if state.has_shown_noise else "validation instances"
    if takes_fresh_seeds and (task.is_policy or varies_with_seed(state)):
        return "fresh seeds"
    return "repeats"


def varies_with_seed(state: SearchState) -> bool:
    """Says whether the seed is known to reach the program, as against noise on every run."""
    noise = state.evidence.noise
    if noise and not noise.by_repeat and (noise.by_seed or state.evidence.seeds_differ):
        return True
    observations = _observations_of_start(state)
    if any(each.own_seeds for each in observations):
        return True
    printed = defaultdict[int, list[str]](list)
    for each in observations:
        if "printed" in each.outputs:
            printed[each.seed].append(each.outputs["printed"].results)
    repeats = [digests for digests in printed.values() if len(digests) > 1]
    is_steady = bool(repeats) and all(len(set(digests)) == 1 for digests in repeats)
    return is_steady and len({digests[0] for digests in printed.values()}) > 1


def _observations_of_start(state: SearchState) -> list[Observation]:
    result = state.candidates[START].result
    observations = list(result.observations) if result else []
    for round_ in state.evidence.rounds:
        if round_.plan.purpose == "noise" and START in round_.scores:
            observations += round_.observations(START)
    return observations
