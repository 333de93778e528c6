"""Measures what a baseline and the batch size change in REINFORCE, on CartPole.

The published baseline also divides by the standard deviation, so `mean-only` tells the two apart.
"""

from collections.abc import Sequence

import numpy as np

from rsi_engine.config.training import ReinforceSettings
from rsi_engine.runs import events
from rsi_engine.training.labs.cartpole import GRAD_NORM, NO_STEP_LIMIT, SCORE, run_arms
from rsi_engine.training.studies.reporting import claim_greater, results
from rsi_engine.training.studies.session import Session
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
    raw = log_norms["no-baseline"]
    centred = log_norms["mean-only"]
    scaled = log_norms["baseline"]
    batch_4 = metrics["batch-4"][SCORE]
    batch_48 = metrics["batch-48"][SCORE]
    why_cut = "That comes from subtracting the mean, more than from dividing (in logs)"
    session.emit(
        claim_greater("The baseline cuts the gradient's norm (in logs)", raw, scaled),
        claim_greater(why_cut, raw - centred, centred - scaled),
        _claim_small_change(metrics["baseline"][SCORE], metrics["no-baseline"][SCORE]),
        claim_greater("At equal episodes, batches of 4 beat batches of 48", batch_4, batch_48),
    )


def _claim_small_change(with_baseline: list[float], without: list[float]) -> events.Claimed:
    """Holds if the whole 95% interval of the change in score is small, and is otherwise open."""
    text = f"The baseline moves the final score by under {_SMALL_CHANGE}"
    mean, low, high, _ = stats.estimate(np.subtract(with_baseline, without).tolist())
    if low is None or high is None:
        return events.Claimed(text=text, held=None, evidence=f"{mean:+.3g}")
    is_small = max(-low, high) < _SMALL_CHANGE
    evidence = f"{mean:+.3g} ({low:+.3g} to {high:+.3g})"
    return events.Claimed(text=text, held=is_small or None, evidence=evidence)
