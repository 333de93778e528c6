"""Checks that the blackjack environment follows its rules and has the published house edge."""

import math
import statistics

import gymnasium as gym
import pytest

from rsi_sandbox.environments.blackjack import DOUBLE, HIT, SPLIT, STAND, Blackjack
from support.strategies import basic_strategy

BET_ONE, BET_EIGHT, SIT_OUT = 0, 3, 4


def deal_in_order(*cards):
    """Start a game that deals these cards: player, upcard, player, hole, then the rest."""
    env = Blackjack()
    env.shuffled = lambda: [5] * 300 + list(reversed(cards))
    env.reset(seed=0)
    return env


@pytest.mark.parametrize(
    ("cards", "actions", "profit"),
    [
        ((1, 9, 10, 9), [BET_EIGHT], 12),
        ((1, 1, 10, 10), [BET_ONE], 0),
        ((10, 10, 10, 1), [BET_ONE], -1),
        ((10, 1, 8, 6), [BET_ONE, STAND], 1),
        ((10, 10, 7, 7), [BET_ONE, STAND], 0),
        ((10, 6, 6, 10, 10, 10), [BET_ONE, HIT], -1),
        ((5, 6, 6, 10, 2, 10), [BET_ONE, DOUBLE], 2),
        ((1, 10, 1, 9, 10, 1), [BET_ONE, SPLIT], 0),
        ((8, 10, 8, 8, 3, 10, 10), [BET_ONE, SPLIT, DOUBLE, STAND], 2),
        ((10, 6, 2, 10, 4, 3, 10), [SIT_OUT], 0),
    ],
    ids=[
        "natural",
        "both natural",
        "peek",
        "soft 17",
        "push",
        "bust",
        "double",
        "split aces",
        "double after split",
        "sit out",
    ],
)
def test_a_round_pays_by_the_rules(cards, actions, profit):
    env = deal_in_order(*cards)
    steps = [env.step(action) for action in actions]
    assert [observation[0] for observation, *_ in steps] == [1] * (len(actions) - 1) + [0]
    assert sum(reward for _, reward, *_ in steps) == profit


def test_the_hole_card_is_hidden_until_it_matters():
    env = deal_in_order(10, 6, 6, 9, 10)
    dealt, bust = env.step(BET_ONE)[0], env.step(HIT)[0]
    assert dealt.tolist()[:14] == [1, 16, 0, 6, 2, 0, 0, 1, 1, 3, 10, 6, 6, 0]
    assert bust.tolist()[9:12] == [1, 10, 0]


def test_there_are_four_hands_at_most_and_an_illegal_action_is_an_error():
    env = deal_in_order(8, 6, 8, 10, 8, 8, 8)
    for action in (BET_ONE, SPLIT, SPLIT, SPLIT):
        observation, *_ = env.step(action)
    assert observation.tolist()[42:] == [1, 1, 1, 0, 0]
    with pytest.raises(gym.error.InvalidAction):
        env.step(SPLIT)


def test_basic_strategy_loses_the_published_edge():
    env, edges = Blackjack(), []
    for seed in range(150):
        (observation, _), profit, done, shoes = env.reset(seed=seed), 0.0, False, 0
        while not done:
            shoes += observation[0] == 0 and observation[2]
            assert seed > 0 or env.observation_space.contains(observation)
            observation, reward, done, _, info = env.step(basic_strategy(observation))
            profit += reward
        assert shoes == 24
        edges.append(profit / info["metrics"]["rounds"])
    margin = 1.96 * statistics.stdev(edges) / math.sqrt(len(edges))
    assert statistics.fmean(edges) == pytest.approx(-0.0043, abs=margin)
    assert margin < 0.007
