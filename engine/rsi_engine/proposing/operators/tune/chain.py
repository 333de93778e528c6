"""Defines a tuning chain: a run of `tune` proposals that share one CMA-ES optimiser."""

import msgspec
from msgspec import Struct, field

from rsi_engine.proposing.operators.tune.restarts import RestartState
from rsi_engine.proposing.operators.tune.survival import Survival

_MIN_PATIENCE = 15
_NOISY_PATIENCE = 35
_NEAR_HORIZON = 1.3
_HORIZON_PER_LENGTH = 1.7
_NOTABLE_GAIN = 0.005
"""On a noisy task, a gain below this share of the lead over the start counts as no gain."""
_NOTABLE_EXACT_GAIN = 0.002
"""The same share for an exact task. It is scaled by the step size: finer steps find finer gains."""


class TuningChain(Struct, frozen=True, kw_only=True):
    """Holds a chain's progress after a burst. Stored runs depend on the encoded field names."""

    origin: str  # The id of the candidate whose constants are tuned.
    template: str = ""  # Another form of the starting program, if that is tuned in its place.
    places: tuple[int, ...]  # The indices of the tuned constants among all of the program's.
    restart: RestartState = field(default=RestartState(), name="turn")
    best_at_start: float = field(name="bar")
    survival: Survival = Survival()
    scales: bytes = b""
    optimiser: bytes = b""  # Its saved state: empty until a round's samples have differed in score.
    average: bytes = b""  # A running average of the optimiser's mean, as the constants' values.
    rounds: int = 0
    extra_steps: int = 0  # It cuts episodes this much later than its settings say, or sooner.
    record: float | None = None  # The fitness of the last proposal that made a notable gain.
    stale_rounds: int = 0

    def patience(self, *, is_noisy: bool) -> int:
        """Returns how many rounds may pass with no gain while the chain is still doing well."""
        return _NOISY_PATIENCE if is_noisy else max(_MIN_PATIENCE, len(self.places))

    def horizon(self, *, is_noisy: bool) -> int | None:
        """Returns the limit on the steps of a trial's episode."""
        usual = self.restart.config(is_noisy=is_noisy).horizon_at(self.rounds)
        return usual and usual + self.extra_steps

    def after_episodes(self, length: float, *, is_noisy: bool) -> "TuningChain":
        """Moves the limit on if whole episodes end near it.

        A policy can learn to throw itself forward just there, since its fall is never seen.
        """
        horizon = self.horizon(is_noisy=is_noisy)
        if horizon is None or length > _NEAR_HORIZON * horizon:
            return self
        more = max(round(_HORIZON_PER_LENGTH * length) - horizon, 0)
        return msgspec.structs.replace(self, extra_steps=self.extra_steps + more)

    def after_score(self, fitness: float, start: float, *, is_noisy: bool) -> "TuningChain":
        """Returns the chain once its latest proposal is scored."""
        config = self.restart.config(is_noisy=is_noisy)
        share = _NOTABLE_GAIN if is_noisy else _NOTABLE_EXACT_GAIN * config.step_size
        if self.record is None or fitness > self.record + share * abs(fitness - start):
            return msgspec.structs.replace(self, record=fitness, stale_rounds=0)
        return self
