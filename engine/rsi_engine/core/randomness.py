"""Every random stream comes from the run's seed and a job's number, so a resume repeats it."""

import random

from rsi_engine.core.state import State


def stream(state: State, purpose: str, *numbers: int) -> random.Random:
    return random.Random(f"{state.spec.seed} {purpose} {numbers}")
