"""Tests that REINFORCE, actor-critic and the labs' PPO learn from batches of whole episodes."""

import numpy as np
import pytest
import torch

from rsi_engine.config.training import ActorCriticSettings, ReinforceSettings, plain_ppo
from rsi_engine.training.algorithms import scoring
from rsi_engine.training.algorithms.policy_gradients import PolicyGradientTrainer, Rollout, gae
from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.studies import export
from support.policies import plain_loop

DEVICES = [
    "cpu",
    pytest.param(
        "cuda",
        marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA GPU"),
    ),
]


def trained(settings, env_id="CartPole-v1", seeds=(0, 1, 2), device="cpu", max_steps=100):
    env = EnvSpec(env_id, {}, max_steps)
    trainer = PolicyGradientTrainer(env, seeds, settings, torch.device(device))
    while trainer.steps.min() < settings.steps:
        trainer.train_batch()
    return env, trainer


def test_a_time_limit_is_bootstrapped_and_a_fall_is_not():
    """Of two episodes of two steps each, the first falls and the second runs out of time."""
    shape = (3, 1, 2)
    active = np.array([1, 1, 1, 1, 0, 0], bool).reshape(shape)
    terminated = np.array([0, 0, 1, 0, 0, 0], bool).reshape(shape)
    rollout = Rollout(None, None, 1.0 * active, active, terminated)
    advantages = gae(rollout, np.full((4, 1, 2), 10.0), gamma=0.5, gae_lambda=1.0)
    assert advantages[:, 0].T.tolist() == [[1.5 - 10, 1 - 10, 0], [1.5 + 2.5 - 10, 1 + 5 - 10, 0]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings",
    [
        ReinforceSettings(steps=15_000, baseline="none"),
        ReinforceSettings(steps=8000),
        ActorCriticSettings(steps=8000),
        plain_ppo(steps=3000),
    ],
    ids=["reinforce", "baseline", "actor-critic", "ppo"],
)
def test_each_algorithm_learns_in_exactly_its_steps(settings, device):
    env, trainer = trained(settings, device=device)
    assert trainer.steps.tolist() == [settings.steps] * 3
    assert trainer.scores.mean() > 2 * scoring.random_returns(env, range(100)).mean()


def test_ppo_learns_continuous_actions():
    env, trainer = trained(plain_ppo(steps=2000), "MountainCarContinuous-v0", max_steps=20)
    assert trainer.scores.min() > -0.1 > scoring.random_returns(env, range(20)).mean(), (
        "it stops wasting fuel"
    )


def test_a_seed_does_not_depend_on_the_seeds_trained_with_it():
    (_, alone), (_, together) = (
        trained(plain_ppo(steps=400, epochs=2), seeds=seeds) for seeds in ([5], [3, 5])
    )
    assert alone.scores[0] == together.scores[1]


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_an_exported_agent_scores_the_same_in_a_plain_loop(env_id):
    env, trainer = trained(plain_ppo(steps=300), env_id, max_steps=None)
    returns, _ = scoring.play(env, trainer.policies(), [7, 8])
    code = export.as_program(env, trainer.policies().select([1]), "a test")
    assert plain_loop(code, env_id, [7, 8]) == pytest.approx(returns[1].tolist(), rel=1e-4)
