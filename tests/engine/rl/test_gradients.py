import numpy as np
import pytest
import torch

from rsi_engine.config.study import CriticSettings, PpoSettings, ReinforceSettings
from rsi_engine.rl import agents
from rsi_engine.rl.envs import World
from rsi_engine.rl.policy_gradients import Batch, GradientTrainer, advantages
from support.policies import plain_loop

DEVICES = [
    "cpu",
    pytest.param(
        "cuda",
        marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA GPU"),
    ),
]


def trained(settings, env_id="CartPole-v1", seeds=(0, 1, 2), device="cpu", max_steps=100):
    world = World(env_id, {}, max_steps)
    trainer = GradientTrainer(world, seeds, settings, torch.device(device))
    while trainer.steps_of_each.min() < settings.steps:
        trainer.advance()
    return world, trainer


def test_a_time_limit_is_bootstrapped_and_a_fall_is_not():
    """Two episodes of two steps: the first falls, and the second runs out of time."""
    shape = (3, 1, 2)
    active = np.array([1, 1, 1, 1, 0, 0], bool).reshape(shape)
    terminated = np.array([0, 0, 1, 0, 0, 0], bool).reshape(shape)
    batch = Batch(None, None, 1.0 * active, active, terminated)
    gains = advantages(batch, np.full((4, 1, 2), 10.0), gamma=0.5, blend=1.0)
    assert gains[:, 0].T.tolist() == [[1.5 - 10, 1 - 10, 0], [1.5 + 2.5 - 10, 1 + 5 - 10, 0]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings",
    [
        ReinforceSettings(steps=15_000, baseline="none"),
        ReinforceSettings(steps=8000),
        CriticSettings(steps=8000),
        PpoSettings(steps=3000),
    ],
    ids=["reinforce", "baseline", "actor-critic", "ppo"],
)
def test_each_algorithm_learns_in_exactly_its_steps(settings, device):
    world, trainer = trained(settings, device=device)
    assert trainer.steps_of_each.tolist() == [settings.steps] * 3
    assert trainer.scores.mean() > 2 * agents.random_return(world, 100)


def test_ppo_learns_continuous_actions():
    world, trainer = trained(PpoSettings(steps=2000), "MountainCarContinuous-v0", max_steps=20)
    assert trainer.scores.min() > -0.1 > agents.random_return(world, 20), "it stops wasting fuel"


def test_a_seed_does_not_depend_on_its_neighbours():
    (_, alone), (_, crowd) = (
        trained(PpoSettings(steps=400, epochs=2), seeds=seeds) for seeds in ([5], [3, 5])
    )
    assert alone.scores[0] == crowd.scores[1]


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_an_exported_agent_scores_the_same_in_a_plain_loop(env_id):
    world, trainer = trained(PpoSettings(steps=300), env_id, max_steps=None)
    layers = trainer.network.on_host()
    returns, _ = agents.play(world, layers, [[7, 8]] * 3)
    code = agents.as_program(world, layers, 1, "a test")
    assert plain_loop(code, env_id, [7, 8]) == pytest.approx(returns[1].tolist(), rel=1e-4)
