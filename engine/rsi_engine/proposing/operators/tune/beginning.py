"""Begins a tuning chain: picks its constants, and fits its settings to the budget."""

from collections.abc import Sequence

from msgspec.structs import replace

from rsi_engine.files.source import source_of
from rsi_engine.proposing.operators.base import NoProposal, OperatorContext
from rsi_engine.proposing.operators.tune.chain import TuningChain
from rsi_engine.proposing.operators.tune.progress import episodes_left, has_gained
from rsi_engine.proposing.operators.tune.restarts import RestartState
from rsi_engine.proposing.operators.tune.survival import Survival
from rsi_engine.runs.state.candidates import START
from rsi_engine.tuning.cma_config import CMAConfig
from rsi_engine.tuning.constants import find_constants, rewrite
from rsi_engine.tuning.terms import find_terms

_MAX_CONSTANTS = 160
_IDLE_EPISODES = 4
_IDLE_STEPS = 300


async def new_chain(
    context: OperatorContext, restart: RestartState, other_starts: Sequence[str]
) -> TuningChain:
    """Starts a chain from the parent's constants, or from a sample of them if they are many."""
    state = context.state
    parent = context.parents[0]
    code = parent.full_code
    count = min(len(find_constants(code)), _MAX_CONSTANTS)
    if not count:
        raise NoProposal("the parent has no constants to tune")
    # Exploring a noisy task discards the constants, so ones that someone chose are polished first.
    is_written = state.is_noisy and any(constant.value for constant in find_constants(code))
    if is_written and not (restart.explored or restart.polished):
        restart = replace(restart, polishes=True)
    if state.is_noisy and has_gained(state):
        restart = restart.within(episodes_left(state), count)
    template = ""
    if restart.move == "restart" and restart.form and parent.id == START:
        code = template = other_starts[restart.form - 1]
    constants = find_constants(code)
    places = context.rng.sample(range(len(constants)), min(len(constants), _MAX_CONSTANTS))
    survival = await _measure_survival(context, code)
    return TuningChain(
        origin=parent.id,
        template=template,
        places=tuple(sorted(places)),
        restart=restart,
        best_at_start=(state.leader or parent).fitness,
        survival=survival,
        extra_steps=_extra_steps(restart.config(is_noisy=state.is_noisy), survival),
    )


def _extra_steps(config: CMAConfig, survival: Survival) -> int:
    """Cuts episodes sooner if an idle policy soon falls, since a few steps then tell much."""
    if config.short_horizon and config.horizon and survival.ends_before(config.short_horizon):
        return config.short_horizon - config.horizon
    return 0


async def _measure_survival(context: OperatorContext, code: str) -> Survival:
    """Plays a policy with its weights at zero."""
    state = context.state
    if not (context.task.is_policy and state.is_noisy):
        return Survival()
    constants = find_constants(code)
    terms = find_terms(source_of(code), constants)
    weights = [constants[place] for place in terms] or constants
    idle = rewrite(code, weights, [0.0] * len(weights))
    seeds = state.draw_seeds(context.rng, _IDLE_EPISODES)
    [outcome] = await context.evaluate([idle], seeds, _IDLE_STEPS)
    if outcome.score is None:
        return Survival()
    length = outcome.steps / len(seeds)
    return Survival(state.task.sign * outcome.score, length, ends_early=length < _IDLE_STEPS)
