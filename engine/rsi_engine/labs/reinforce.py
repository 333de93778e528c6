"""Measures what a baseline and the batch size change in REINFORCE, on CartPole.

The published baseline also divides by the standard deviation, so `mean-only` tells the two apart.
"""

from collections.abc import Sequence

import numpy as np

from rsi_engine.config.training import ReinforceSettings
from rsi_engine.core import events
from rsi_engine.labs.cartpole import GRAD_NORM, NO_STEP_LIMIT, SCORE, run_arms
from rsi_engine.rl.reporting import claim_greater, results
from rsi_engine.rl.session import Session
from rsi_engine.util import stats

_ARMS = {
    "no-baseline": ReinforceSettings(steps=NO_STEP_LIMIT, batch_episodes=16, baseline="none"),
    "mean-only": ReinforceSettings(steps=NO_STEP_LIMIT, batch_episodes=16, baseline="mean"),
    "baseline": ReinforceSettings(steps=NO_STEP_LIMIT, batch_episodes=16),
    "batch-4": ReinforceSettings(steps=NO_STEP_LIMIT, batch_episodes=4),
    "batch-48": ReinforceSettings(steps=NO_STEP_LIMIT, batch_episodes=48),
}
_PUBLISHED = {
    "no-baseline": {SCORE: 193.9, GRAD_NORM: 1.6992},
    "baseline": {SCORE: 194.2, GRAD_NORM: 0.0478},
    "batch-4": {SCORE: 200.0},
    "batch-48": {SCORE: 173.04},
}
_SMALL_CHANGE = 10  # In points of score, out of 200.


def run(session: Session, seeds: Sequence[int]) -> None:
    """Trains each arm, and tests the published claims."""
    metrics = run_arms(session, seeds, _ARMS)
    for arm in _ARMS:
        session.emit(*results(arm, metrics[arm], _PUBLISHED.get(arm, {})))
    log_norms = {arm: np.log(metrics[arm][GRAD_NORM]) for arm in _ARMS}
    raw, centred, scaled = log_norms["no-baseline"], log_norms["mean-only"], log_norms["baseline"]
    changes = np.subtract(metrics["baseline"][SCORE], metrics["no-baseline"][SCORE])
    mean, low, high, _ = stats.estimate(changes.tolist())
    is_small = low is not None and high is not None and max(-low, high) < _SMALL_CHANGE
    change = f"{mean:+.3g}" if low is None else f"{mean:+.3g} ({low:+.3g} to {high:+.3g})"
    batch_4, batch_48 = metrics["batch-4"][SCORE], metrics["batch-48"][SCORE]
    why_cut = "That comes from subtracting the mean, more than from dividing (in logs)"
    small_change = f"The baseline moves the final score by under {_SMALL_CHANGE}"
    session.emit(
        claim_greater("The baseline cuts the gradient's norm (in logs)", raw, scaled),
        claim_greater(why_cut, raw - centred, centred - scaled),
        events.Claimed(text=small_change, held=is_small or None, evidence=change),
        claim_greater("At equal episodes, batches of 4 beat batches of 48", batch_4, batch_48),
    )
