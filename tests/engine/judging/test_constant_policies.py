"""Checks that the constant actions of every kind of space are valid, and cover it."""

import random

import msgspec
import numpy as np
import pytest
from gymnasium import spaces

from rsi_engine.judging.constant_policies import constant_actions, constant_policy
from rsi_sandbox.protocol import Space
from rsi_sandbox.worker.common import actions
from rsi_sandbox.worker.evaluators.environment import _describe_space


def played(space, most=18):
    described = msgspec.convert(_describe_space(space), Space)
    chosen = []
    for action in constant_actions(described, most, random.Random(0)):
        names = {}
        exec(constant_policy(described, action), names)
        chosen.append(names["Solution"]().act(None))
    return actions.ActionDecoder(space)(actions.encode(space, chosen), list(range(len(chosen))))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(1),
        spaces.Discrete(10**6),
        spaces.Box(-2, 2, (1,)),
        spaces.Box(0, 9, (2,), np.int64),
        spaces.Box(-np.inf, np.inf, (2, 3)),
        spaces.Box(5, np.inf, ()),
        spaces.Box(0, 1, (40, 40)),
        spaces.MultiBinary(70),
        spaces.MultiDiscrete([[2, 3], [4, 5]]),
        spaces.Dict({"a": spaces.Discrete(3), "b": spaces.Tuple([spaces.Box(0, 1, (2,))])}),
    ],
    ids=str,
)
def test_every_constant_is_an_action_of_the_space_and_they_are_few(space):
    chosen = played(space)
    assert 0 < len(chosen) <= 19
    assert all(space.contains(np.asarray(a) if space.shape == () else a) for a in chosen)


def test_a_small_space_is_tried_whole_and_a_range_at_its_ends_and_middle():
    assert played(spaces.Discrete(11, start=-3)) == list(range(-3, 8))
    assert {-2.0, 0.0, 2.0} <= {float(each[0]) for each in played(spaces.Box(-2, 2, (1,)))}
