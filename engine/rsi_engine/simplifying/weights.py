"""Measures how large each of a policy's numbers is, beside the input that it multiplies."""

from typing import NamedTuple

import numpy as np

from rsi_engine.files.source import source_of
from rsi_engine.proposing.operators.base import OperatorContext
from rsi_engine.proposing.operators.tune.probe import measure
from rsi_engine.tuning.cma_config import CMAConfig
from rsi_engine.tuning.constants import Constant, find_constants
from rsi_engine.tuning.optimiser import Vector
from rsi_engine.tuning.scales import Scales
from rsi_engine.tuning.terms import find_terms

_PROBE_EPISODES = 4
RETUNING = CMAConfig(
    explores=False, step_size=0.35, population=2, groups=4, floor=0.3, mirrored=True
)


class Weights(NamedTuple):
    """Holds a program's numbers. `basis` and `moments` are as in `Scales`."""

    code: str
    constants: tuple[Constant, ...]
    values: Vector
    basis: Vector
    moments: Vector

    @property
    def units(self) -> Vector:
        """Returns the size of a typical change to each number."""
        return np.abs(np.diag(self.basis))


async def weigh(context: OperatorContext, code: str) -> Weights:
    """Plays a few episodes, to see the inputs that the policy meets."""
    source = source_of(code)
    constants = find_constants(code)
    terms = find_terms(source, constants)
    values = [each.value for each in constants]
    trials = [(values, seed) for seed in context.state.draw_seeds(context.rng, _PROBE_EPISODES)]
    moments = await measure(context, code, constants, terms, trials, None)
    scales = Scales.first(source, constants, terms, moments, RETUNING)
    return Weights(code, constants, np.array(values), scales.basis, moments)
