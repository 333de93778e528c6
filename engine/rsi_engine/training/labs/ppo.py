"""Shows when PPO's clip matters, by reusing each batch for 1 to 32 updates with and without it."""

from collections.abc import Sequence
from typing import Any

from rsi_engine.config.training import ActorCriticSettings, ReinforceSettings, plain_ppo
from rsi_engine.runs import events
from rsi_engine.training.labs.cartpole import (
    NO_STEP_LIMIT,
    SCORE,
    TO_TARGET,
    random_score,
    run_arms,
)
from rsi_engine.training.studies.reporting import claim_greater, results
from rsi_engine.training.studies.session import Session

_BATCHES: dict[str, Any] = {"steps": NO_STEP_LIMIT, "batch_episodes": 16}
_ARMS = {
    "reinforce": ReinforceSettings(**_BATCHES, baseline="none"),
    "actor-critic": ActorCriticSettings(**_BATCHES, gae_lambda=1.0),
} | {
    f"{name}-{epochs}": plain_ppo(**_BATCHES, gae_lambda=1.0, epochs=epochs, clip=clip)
    for epochs in (1, 4, 16, 32)
    for name, clip in (("clipped", 0.2), ("unclipped", None))
}
_WORST = "worst seed"
_PUBLISHED = {
    "reinforce": {SCORE: 193.9, TO_TARGET: 544},
    "actor-critic": {SCORE: 195.0, TO_TARGET: 613},
    "clipped-1": {SCORE: 198.3, _WORST: 197.3},
    "unclipped-1": {SCORE: 198.3, _WORST: 197.3},
    "clipped-4": {SCORE: 199.9, _WORST: 199.7, TO_TARGET: 170},
    "unclipped-4": {SCORE: 199.4, _WORST: 198.5},
    "clipped-16": {SCORE: 194.7, _WORST: 185.0},
    "unclipped-16": {SCORE: 129.3, _WORST: 9.2},
    "clipped-32": {SCORE: 196.6, _WORST: 191.5},
    "unclipped-32": {SCORE: 70.2, _WORST: 9.4},
}


def run(session: Session, seeds: Sequence[int]) -> None:
    """Trains each arm, and tests the published claims."""
    metrics = run_arms(session, seeds, _ARMS)
    scores = {arm: metrics[arm][SCORE] for arm in _ARMS}
    for arm in _ARMS:
        shown = {SCORE: scores[arm], _WORST: [min(scores[arm])], TO_TARGET: metrics[arm][TO_TARGET]}
        session.emit(*results(arm, shown, _PUBLISHED[arm]))
    reinforce = metrics["reinforce"][TO_TARGET]
    ppo = metrics["clipped-4"][TO_TARGET]
    worst = min(scores["unclipped-16"])
    clipped = scores["clipped-32"]
    unclipped = scores["unclipped-32"]
    session.emit(
        claim_greater("PPO with 4 updates needs fewer episodes than REINFORCE", reinforce, ppo),
        events.Claimed(
            text="With one update, the clip changes nothing",
            held=scores["clipped-1"] == scores["unclipped-1"],
            evidence="each seed's score is compared exactly",
        ),
        events.Claimed(
            text="With 16 updates and no clip, some seed ends worse than random",
            held=worst < random_score(),
            evidence=f"the worst scores {worst:.1f}; clipped, {min(scores['clipped-16']):.1f}",
        ),
        claim_greater("With 32 updates, the clip raises the mean score", clipped, unclipped),
    )
