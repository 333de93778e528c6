"""Checks the `tune` operator: its coordinates, its restarts, and when a chain ends."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsi_engine
from rsi_engine.files import parsing
from rsi_engine.files.source import source_of
from rsi_engine.proposing.operators.tune.chain import TuningChain
from rsi_engine.proposing.operators.tune.restarts import RestartState
from rsi_engine.proposing.operators.tune.survival import Survival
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


def restarts(count, forms, record_of):
    """Returns the form and the style of each restart in a row."""
    restart, seen = RestartState(forms=forms), []
    for _ in range(count):
        is_steady = restart.config(is_noisy=True).min_rounds < 400
        seen.append((restart.form, "steady" if is_steady else "thorough"))
        restart = restart.following("restart", record_of(*seen[-1]))
    return seen


def test_both_exploring_styles_are_tried_and_then_mostly_the_better():
    styles = [style for _, style in restarts(12, 1, lambda _, style: style == "thorough")]
    assert styles[:2] == ["steady", "thorough"] and styles.count("steady") == 3


def test_each_form_of_the_start_is_tried_before_the_better_is_tried_thoroughly():
    seen = restarts(4, 2, lambda form, style: form + (style == "steady") / 2)
    assert seen == [(0, "steady"), (1, "steady"), (1, "thorough"), (1, "steady")]


def test_restarts_grow_in_population_and_in_seeds():
    first = RestartState(explored=1, records={0: 1.0})
    later = RestartState(explored=3, records={0: 1.0, 1: 2.0})
    config = first.config(is_noisy=True)
    assert later.config(is_noisy=True).population == 2 * config.population
    assert [config.seeds_at(rounds) for rounds in (0, 100, 200, 10**6)] == [2, 4, 8, 32]
    assert first.within(20_000, 21).config(is_noisy=True) == RestartState().config(is_noisy=True)
    assert first.within(200_000, 21).config(is_noisy=True) == config


def test_a_chain_that_only_creeps_stays_stale():
    chain = TuningChain(
        origin="c0", places=(0,), best_at_start=0, rounds=500, record=100.0, stale_rounds=50
    )
    assert chain.after_score(100.1, 0.0, is_noisy=True).stale_rounds == 50
    assert chain.after_score(105.0, 0.0, is_noisy=True).stale_rounds == 0


@pytest.mark.parametrize(("length", "horizon"), [(100, 300), (320, 544), (1600, 300)])
def test_trials_last_longer_if_whole_episodes_end_where_they_are_cut(length, horizon):
    chain = TuningChain(origin="c0", places=(0,), best_at_start=0)
    assert chain.after_episodes(length, is_noisy=True).horizon(is_noisy=True) == horizon


@pytest.mark.parametrize(
    ("idle", "fitness", "length", "share"),
    [
        (Survival(130, 130, ends_early=True), 1016, 1000, 0.98),  # It stands, for a bonus.
        (Survival(130, 130, ends_early=True), 3400, 1000, 0.27),
        (Survival(-92, 100, ends_early=True), 9, 1600, 0.91),  # It kneels, to avoid a penalty.
        (Survival(-92, 100, ends_early=True), 290, 1300, 0.24),
        (Survival(-200, 200, ends_early=True), -110, 110, 0),
    ],
)
def test_the_share_of_a_gain_that_comes_from_staying_alive(idle, fitness, length, share):
    assert idle.share_of_gain(fitness, length) == pytest.approx(share, abs=0.01)


SHOP = '''
import gymnasium as gym
import numpy as np


class Shop(gym.Env):
    """Pays for ordering as many as are missing, of up to 40."""

    observation_space = gym.spaces.Dict({"stock": gym.spaces.Box(0, 40, (1,))})
    action_space = gym.spaces.Discrete(41)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = self.np_random.integers(41)
        return {"stock": np.float32([self.stock])}, {}

    def step(self, action):
        return {"stock": np.float32([0])}, -abs(40.0 - self.stock - action), True, False, {}
'''


async def test_a_restart_finds_that_an_action_is_a_quantity():
    write(".", shop_py=SHOP)
    Path("w.json").write_text('{"design": "", "features": ["restart"], "layers": [[[[1]], [0]]]}')
    options = {"controller": "dqn", "controller_weights": "w.json", "operators": "tune"}
    options |= {"seeds": "0-15", "heldout_seeds": "none", "sandbox": "local", "confirm": 0}
    _, choices, quantity = (await rsi_engine.evolve("shop:Shop", proposals=2, **options)).programs
    assert "argmax" in choices.code and "round(action)" in quantity.code
    assert quantity.parents == ("c0",) and quantity.score > choices.score / 2, (
        quantity.score,
        choices.score,
    )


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
