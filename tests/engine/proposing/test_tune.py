"""Checks the `tune` operator: its coordinates, its restarts, and when a chain ends."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsi_engine
from rsi_engine.files import parsing
from rsi_engine.files.source import source_of
from rsi_engine.proposing.operators.tune.chain import RestartState, TuningChain
from rsi_engine.tuning.constants import find_constants, rounded
from rsi_engine.tuning.optimiser import Optimiser
from rsi_engine.tuning.scales import Scales
from rsi_engine.tuning.terms import find_terms
from support.cli import write

POLICY = """\
import numpy as np

OUTSIDE = 0.5
# EVOLVE-BLOCK-START
ANGLE_GAIN = 2.0
PATIENCE = 12
WINDOW = 3


class Solution:
    def reset(self, *, seed=None):
        self.seen, self.count = np.zeros((WINDOW, 4)), 0

    def act(self, observation):
        self.seen[self.count % WINDOW] = observation
        self.count += 1
        lean = sum(self.seen[n][2] for n in range(WINDOW)) / WINDOW
        push = ANGLE_GAIN * lean - 0.05 * observation[3] + 0.02 * observation[1] - 0.01
        if abs(observation[0]) * 10 > PATIENCE:
            push = -0.5 * push
        return 1 if push > 0 else 0
# EVOLVE-BLOCK-END
"""


async def test_a_models_policy_gets_better_and_keeps_its_shape():
    write(".", policy_py=POLICY)
    limits = {"max_steps": 120, "seeds": "0-7", "heldout_seeds": "1000-1009", "concurrency": 1}
    run = await rsi_engine.evolve(
        "CartPole-v1", program="policy.py", operators="tune", proposals=25, target=115, **limits
    )
    assert run.programs[0].score < 60 and run.best.heldout > 110
    assert {each.status for each in run.programs} == {"scored"}
    for kept in ("WINDOW = 3\n", "(WINDOW, 4)", "[n][2]", "return 1 if push > 0 else 0"):
        assert kept in run.best.code
    assert re.search(r"PATIENCE = -?\d+\n", run.best.code)
    assert parsing.frozen_parts(run.best.code) == parsing.frozen_parts(POLICY)


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e4))
def test_a_rounded_value_is_near_and_prints_short(value, step):
    short = float(rounded(value, step))
    assert abs(short - value) <= 0.5001 * step
    assert short == round(short, max(0, int(np.ceil(-np.log10(step))) + 1))


@given(
    st.lists(st.floats(-100, 100), min_size=2, max_size=2),
    st.lists(st.floats(20, 1e4), min_size=2, max_size=2),
)
def test_a_step_moves_a_sum_alike_whatever_its_inputs_scale_and_mean(means, spreads):
    code = "def f(a, b):\n    return 0.0 * a + 0.0 * b + 0.0\n"
    constants, source = find_constants(code), source_of(code)
    moments = np.array(
        [*([m, m * m + s * s] for m, s in zip(means, spreads, strict=True)), [np.nan] * 2]
    )
    scales = Scales.first(
        source,
        constants,
        find_terms(source, constants),
        moments,
        RestartState().config(is_noisy=True),
    )
    for place in (0, 1):
        step = scales.basis[:, place]
        assert step @ [*means, 1] == pytest.approx(0, abs=1e-9)
        assert step[place] * spreads[place] == pytest.approx(scales.basis[2, 2])


def test_a_tables_entries_move_by_their_columns_spread():
    code = f"T = {[[n + 1.0, 0.25] for n in range(8)]}\nGAIN = 40.0\n"
    constants, config = find_constants(code), RestartState().config(is_noisy=False)
    scales = Scales.first(source_of(code), constants, {}, np.full((17, 2), np.nan), config)
    assert np.diag(scales.basis) == pytest.approx([*[np.std(range(8)), 0.25] * 8, 40])


def test_both_exploring_configurations_are_tried_and_then_mostly_the_better():
    restart, steady = RestartState(), []
    for _ in range(12):
        steady.append(restart.config(is_noisy=True).mirrored)
        restart = restart.following(1.0 if steady[-1] else 2.0, best_improved=False)
        if restart.polishes:  # The best program is polished once, even if it is the first.
            restart = restart.following(0.0, best_improved=False)
    assert restart.polished == 1
    assert steady[:2] == [True, False] and steady.count(True) == 3
    polishing = restart.following(3.0, best_improved=True)
    assert polishing.polishes and not polishing.following(3.0, best_improved=False).polishes


def test_restarts_grow_in_population_and_in_seeds():
    first, later = RestartState(explored=1), RestartState(explored=3, records={0: 1.0, 1: 2.0})
    config = first.config(is_noisy=True)
    assert later.config(is_noisy=True).population == 2 * config.population
    assert [config.seeds_at(rounds) for rounds in (0, 100, 200, 10**6)] == [2, 4, 8, 32]
    assert config.episodes_to_pay_off(21) > 8 * RestartState().config(
        is_noisy=True
    ).episodes_to_pay_off(21)


@pytest.mark.parametrize(("record", "goes_on"), [(99.0, True), (90.0, False)])
def test_a_stalled_restart_goes_on_only_if_it_is_close_to_the_best(record, goes_on):
    progress = {"rounds": 150, "record": record, "stale_rounds": 50}
    chain = TuningChain(
        origin="c0", places=(0,), restart=RestartState(explored=1), best_at_start=100, **progress
    )
    assert bool(chain.after_score(80.0, 0.0, is_noisy=True)) == goes_on


def test_a_chain_that_only_creeps_is_over():
    chain = TuningChain(
        origin="c0", places=(0,), best_at_start=0, rounds=500, record=100.0, stale_rounds=50
    )
    assert chain.after_score(100.1, 0.0, is_noisy=True) is None
    assert chain.after_score(105.0, 0.0, is_noisy=True).stale_rounds == 0


def test_weights_that_are_all_too_large_shrink_together_in_a_few_rounds():
    def fitness(point):
        """The weights' ratios matter most, and their common size a little."""
        return -100 * np.var(point / point.mean()) - 10 * abs(np.log(abs(point.mean()) / 0.3))

    def size_after_20_rounds(weights):
        config = RestartState(polishes=True, explored=1).config(is_noisy=True)
        optimiser = Optimiser(np.ones(100), np.full(100, 0.25), config, seed=0)
        for _ in range(20):
            optimiser.tell(list(map(fitness, optimiser.ask(weights))))
        return optimiser.mean.mean()

    assert size_after_20_rounds(range(100)) == pytest.approx(0.3, abs=0.1)
    assert size_after_20_rounds(()) > 0.4
