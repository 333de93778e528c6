"""Stops training that would need too much memory, or whose numbers have blown up."""

import itertools
from collections.abc import Sequence

from rsi_engine.util.errors import RunError, UsageError

_MAX_BYTES = 16e9


class Diverged(RunError):
    """Reports that a learner's weights or errors blew up. Such a run cannot be resumed."""

    is_final = True

    def __init__(self, seed: int, steps: int) -> None:
        super().__init__(
            f"Training diverged: seed {seed}'s loss blew up by step {steps:,}. Start again with a "
            "lower --lr, and check that rewards and observations are finite."
        )


def check_memory(learners: int, widths: Sequence[int], batch: int, buffered: int = 0) -> None:
    """Raises if training would not fit. `buffered` counts the numbers in one learner's replay."""
    weights = sum(a * b for a, b in itertools.pairwise(widths))
    if (needed := 4 * learners * (7 * weights + 4 * batch * sum(widths) + buffered)) > _MAX_BYTES:
        raise UsageError(
            f"This needs about {needed / 1e9:.0f} GB, and the limit is {_MAX_BYTES / 1e9:.0f}. "
            "Use fewer --seeds, or a smaller network, batch or buffer."
        )
