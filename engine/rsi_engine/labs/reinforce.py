"""REINFORCE's baseline and its batch size.

The published baseline also divides by the standard deviation, so `mean-only` tells the two apart.
"""

from collections.abc import Sequence

import numpy as np

from rsi_engine.config.study import ReinforceSettings
from rsi_engine.core import events
from rsi_engine.labs.batches import ENDLESS, NORM, run_arms
from rsi_engine.labs.common import SCORE
from rsi_engine.rl.reporting import concluded, exceeds
from rsi_engine.rl.session import Session
from rsi_engine.util import stats

_ARMS = {
    "no-baseline": ReinforceSettings(steps=ENDLESS, batch_episodes=16, baseline="none"),
    "mean-only": ReinforceSettings(steps=ENDLESS, batch_episodes=16, baseline="mean"),
    "baseline": ReinforceSettings(steps=ENDLESS, batch_episodes=16),
    "batch-4": ReinforceSettings(steps=ENDLESS, batch_episodes=4),
    "batch-48": ReinforceSettings(steps=ENDLESS, batch_episodes=48),
}
_PUBLISHED = {
    ("no-baseline", SCORE): 193.9,
    ("no-baseline", NORM): 1.6992,
    ("baseline", SCORE): 194.2,
    ("baseline", NORM): 0.0478,
    ("batch-4", SCORE): 200.0,
    ("batch-48", SCORE): 173.04,
}
_LITTLE = 10
"""Points of score, of 200."""


def run(session: Session, seeds: Sequence[int]) -> None:
    found = run_arms(session, seeds, _ARMS)
    for arm, metrics in found.items():
        session.tell(
            *(
                concluded(arm, name, values, _PUBLISHED.get((arm, name)))
                for name, values in metrics.items()
            )
        )
    raw, centred, scaled = (
        np.log(found[arm][NORM]) for arm in ("no-baseline", "mean-only", "baseline")
    )
    mean, low, high, _ = stats.estimate(
        np.subtract(found["baseline"][SCORE], found["no-baseline"][SCORE]).tolist()
    )
    is_little = low is not None and high is not None and max(-low, high) < _LITTLE
    session.tell(
        exceeds("The baseline cuts the gradient's norm (in logs)", raw, scaled),
        exceeds(
            "That comes from subtracting the mean, more than from dividing (in logs)",
            raw - centred,
            centred - scaled,
        ),
        events.Claimed(
            text=f"The baseline moves the final score by under {_LITTLE}",
            held=is_little or None,
            evidence=f"{mean:+.3g}" + f" ({low:+.3g} to {high:+.3g})"
            if low is not None
            else f"{mean:+.3g}",
        ),
        exceeds(
            "At equal episodes, batches of 4 beat batches of 48",
            found["batch-4"][SCORE],
            found["batch-48"][SCORE],
        ),
    )
