"""Checks that a generated policy is written in its environment's own words, and stands alone."""

import ast
import random

import gymnasium as gym
import msgspec
import pytest
from gymnasium import spaces

from rsi_engine.tasks.policies.documented_names import documented
from rsi_engine.tasks.policies.names import names_of
from rsi_engine.tasks.policies.starting_program import starting_programs
from rsi_engine.tuning.constants import find_constants, rewrite
from rsi_sandbox.protocol import Environment
from rsi_sandbox.worker.evaluators.environment import describe


def described(env):
    return msgspec.convert(describe(env, None), Environment)


def own(observation, action, doc=None):
    fields = {"observation_space": observation, "action_space": action, "__doc__": doc}
    return type("Own", (gym.Env,), fields)()


def act(code, observation):
    module = {}
    exec(code, module)
    return module["Solution"]().act(observation)


def test_a_standard_environment_has_its_usual_names():
    [code] = starting_programs(described(gym.make("CartPole-v1")))
    assert "+ 0.0 * pole_angle\n" in code and "return 1 if push_right > 0 else 0" in code
    assert "import" not in code


@pytest.mark.parametrize("keeps_x", [False, True])
def test_mujoco_names_follow_what_the_observation_holds(keeps_x):
    env = gym.make("Hopper-v5", exclude_current_positions_from_observation=not keeps_x)
    names = names_of(described(env))
    assert names.observation[: 2 + keeps_x] == ["torso_x"] * keeps_x + ["torso_z", "torso_angle"]
    assert names.observation[-1] == "foot_angular_velocity"
    assert names.action == ["thigh_torque", "leg_torque", "foot_torque"]


def test_a_wrapper_that_changes_the_observation_takes_its_names_away():
    env = gym.wrappers.TransformObservation(
        gym.make("MountainCar-v0"), reversed, spaces.Box(0, 1, (2,))
    )
    assert names_of(described(env)).observation == ["input_0", "input_1"]


@pytest.mark.parametrize(
    "doc",
    [
        "A tank. Observation: the water level (m), inflow, and price of power. Action: 0 or 1.",
        "The observation is three numbers: water level, inflow and price of power.",
        "Observation:\n  0: Water level\n  1: inflow, in litres\n  2: Price of power\nAction:\n0: a",
        "## Observation Space\n| Num | Name |\n|--|--|\n| 0 | Water Level | 9 |\n| 1 | Inflow |\n"
        "| 2 | price of power ($) |\n## Rewards\n- 0: none",
        "State:\n  [0] water level\n  [1] inflow\n  [2] price of power",
    ],
)
def test_a_docstring_names_the_numbers_however_it_lists_them(doc):
    assert documented(doc, "observation", range(3)) == ["water_level", "inflow", "price_power"]
    assert documented(doc, "observation", range(5)) == []


def test_any_key_or_phrase_becomes_a_legal_name_of_its_own():
    one = spaces.Box(0, 1, (1,))
    keys = ["on hand", "on-hand", "max", "class", "2nd", "ü", "self", "action", 'x"]; 1/0 #']
    observation = spaces.Dict(dict.fromkeys(keys, one) | {"orders": spaces.Box(0, 1, (2,))})
    environment = described(own(observation, spaces.Discrete(4)))
    names = names_of(environment)
    assert {"on_hand_0", "on_hand_1", "max_", "class_", "orders_1"} <= {*names.observation}
    assert len({*names.observation, *names.action}) == 12
    assert [act(code, observation.sample()) for code in starting_programs(environment)] == [0, 2]


def test_an_action_of_many_values_may_also_be_a_quantity():
    observation = spaces.Dict({"stock": spaces.Box(0, 99, (1,))})
    _, code = starting_programs(described(own(observation, spaces.Discrete(11))))
    order_up_to_22 = rewrite(code, find_constants(code), [-1, 22])
    stocks = [observation["stock"].low + stock for stock in (0, 15, 30)]
    assert [act(order_up_to_22, {"stock": stock}) for stock in stocks] == [10, 7, 0]


SPACES = [
    spaces.Discrete(5, start=-2),
    spaces.Box(-3, 1, (2, 2)),
    spaces.Box(0, 9, (1,), int),
    spaces.MultiDiscrete([2, 4]),
    spaces.MultiBinary(3),
    spaces.Tuple([spaces.Discrete(40), spaces.Box(0, 1, ())]),
    spaces.Dict({"fixed": spaces.Box(-1, 1, (40,)), "mode": spaces.Discrete(3)}),
]


@pytest.mark.parametrize("action", SPACES, ids=str)
def test_with_any_weights_it_gives_a_legal_action_and_needs_only_numpy(action):
    rng = random.Random(0)
    for observation in SPACES:
        observation.seed(0)
        for code in starting_programs(described(own(observation, action))):
            imports = [node for node in ast.parse(code).body if "import" in ast.unparse(node)]
            assert {*map(ast.unparse, imports)} <= {"import numpy as np"}
            constants = find_constants(code)
            tuned = rewrite(code, constants, [rng.gauss(0, 3) for _ in constants])
            assert action.contains(act(tuned, observation.sample())), code
