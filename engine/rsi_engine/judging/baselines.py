"""Measures what random actions and the best constant action earn, as baselines for a policy.

The constant is picked on fresh seeds by successive halving. A small discrete space has all of its
actions tried. Any other gets a spread of them, so a better constant may exist.
"""

import asyncio
import math

from rsi_engine.judging import constant_policies
from rsi_engine.judging.constant_policies import Action
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_sandbox.outcomes import mean_of
from rsi_sandbox.protocol import Environment, Space

_MIN_ACTIONS = 18  # A discrete space of up to this size always has each of its actions tried.
_EPISODES_PER_ACTION = 10
_MAX_SEEDS_IN_A_ROUND = 50


async def measure(
    writer: EventWriter[SearchState], evaluator: Evaluator, environment: Environment
) -> None:
    """Picks a constant action on fresh seeds, and scores both baselines on held-out ones."""
    space = environment.action
    assert space
    with writer.live.doing(START, "being compared with random and constant actions"):
        best = await _best_constant(evaluator, space)
        code = constant_policies.constant_policy(space, best[0]) if best else None
        random_scores, constant_scores = await asyncio.gather(
            _heldout_scores(evaluator, constant_policies.RANDOM_POLICY),
            _heldout_scores(evaluator, code),
        )
    baselined = events.Baselined(
        random=random_scores,
        constant=constant_scores,
        action=constant_policies.action_code(space, best[0]) if best else None,
        fresh_score=best[1] if best else None,
        threshold=environment.reward_threshold,
    )
    writer.log(baselined)


async def _heldout_scores(evaluator: Evaluator, code: str | None) -> tuple[float, ...]:
    seeds = evaluator.state.spec.evaluation.heldout_seeds
    if not (code and seeds):
        return ()
    outcome = await evaluator.score(code, seeds, "final")
    return outcome.scores


async def _best_constant(evaluator: Evaluator, space: Space) -> tuple[Action, float] | None:
    """Picks an action by successive halving, and returns its mean too. All of them may fail."""
    state = evaluator.state
    rng = state.rng("constant action")
    episodes = state.costs.episodes_for_constants()
    most = max(episodes // _EPISODES_PER_ACTION, _MIN_ACTIONS)
    rivals = constant_policies.constant_actions(space, most, rng)
    scores: dict[Action, list[float]] = {action: [] for action in rivals}
    rounds = max(math.ceil(math.log2(len(rivals))), 1)
    for _ in range(rounds):
        count = min(max(episodes // rounds // len(rivals), 1), _MAX_SEEDS_IN_A_ROUND)
        codes = [constant_policies.constant_policy(space, action) for action in rivals]
        outcomes = await evaluator.score_variants(codes, state.draw_seeds(rng, count))
        sound = []
        for action, outcome in zip(rivals, outcomes, strict=True):
            if outcome.scores:
                scores[action] += outcome.scores
                sound.append(action)
        if not sound:
            return None
        sound.sort(key=lambda action: -state.task.sign * mean_of(scores[action]))
        rivals = sound[: math.ceil(len(rivals) / 2)]
    return rivals[0], mean_of(scores[rivals[0]])
