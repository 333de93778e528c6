"""Checks PPO's hand-written update against autograd, and its trainer for well-known faults."""

import numpy as np
import pytest
import torch
from torch import distributions, nn

from rsi_engine.config.training import PPOSettings
from rsi_engine.training.algorithms import ppo, scoring, sparse_rewards
from rsi_engine.training.algorithms.ppo_trainer import PPOTrainer
from rsi_engine.training.algorithms.stage import fill
from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.environments.normalising import Normaliser

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
SMALL = {"hidden": (16, 8), "envs": 2, "rollout": 32, "batch_size": 16, "epochs": 2, "steps": 400}


def trainer_for(env_id, seeds=(0,), device="cpu", max_steps=None, **settings):
    env = EnvSpec(env_id, {}, max_steps)
    return PPOTrainer(env, seeds, PPOSettings(**settings), torch.device(device), pytest.fail)


def outputs_of(parts, x):
    for depth in range(0, len(parts), 2):
        x = (x.tanh() if depth else x) @ parts[depth] + parts[depth + 1]
    return x


def parts_of(network, flat, learner):
    return [part[learner].cpu().clone() for pair in network.split(flat) for part in pair]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_discrete", [True, False])
@pytest.mark.parametrize("clip", [0.2, None])
def test_the_gradients_match_autograd(device, is_discrete, clip):
    torch.manual_seed(0)
    settings = PPOSettings(**SMALL, clip=clip, entropy=0.1, lr=0.05)
    ours = ppo.PPO([0, 1], 4, 3, is_discrete, settings, torch.device(device))
    for _ in range(5):
        obs, chosen = torch.randn(2, 32, 4), torch.randint(3, (2, 32))
        actions = torch.eye(3)[chosen] if is_discrete else torch.randn(2, 32, 3)
        advantages, returns, drift = torch.randn(3, 2, 32, 1)
        old = ours.log_probs(obs.to(device), actions.to(device)).cpu() + 0.3 * drift
        actor, critic = (
            [nn.Parameter(part) for part in parts_of(each, each.weights, 1)]
            for each in (ours.actor, ours.critic)
        )
        outputs = outputs_of(actor, obs[1])
        if is_discrete:
            policy, taken = distributions.Categorical(logits=outputs), chosen[1]
        else:
            stds = (outputs[:, 3:] + ppo.LOG_STD_START).clamp(*ppo.LOG_STD_RANGE).exp()
            policy = distributions.Independent(distributions.Normal(outputs[:, :3], stds), 1)
            taken = actions[1]
        ratios = (policy.log_prob(taken)[:, None] - old[1]).exp()
        clipped = ratios.clamp(1 - clip, 1 + clip) if clip else ratios
        gain = torch.minimum(ratios * advantages[1], clipped * advantages[1]).mean()
        value_loss = nn.functional.mse_loss(outputs_of(critic, obs[1]), returns[1])
        (value_loss / 2 - gain - 0.1 * policy.entropy().mean()).backward()

        batch = torch.cat([obs, actions, old, advantages, returns], 2).to(device)
        expected = [-gain.item(), value_loss.item(), policy.entropy().mean().item()]
        assert ours.measures(batch)[:3, 1].tolist() == pytest.approx(expected, abs=1e-3)
        ours.update(batch)
        for network, parts in ((ours.actor, actor), (ours.critic, critic)):
            nn.utils.clip_grad_norm_(parts, settings.max_grad_norm)
            grads = [part.grad for part in parts]
            torch.testing.assert_close(
                parts_of(network, network.grad, 1), grads, atol=1e-4, rtol=1e-3
            )


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_returns_stop_at_a_fall_and_are_bootstrapped_at_a_time_limit(env_id):
    plain = {"normalise": "none", "gamma": 0.9, "gae_lambda": 1.0, "rollout": 200, "envs": 1}
    trainer = trainer_for(env_id, max_steps=18, **SMALL | plain | {"lr": 1e-12, "critic_lr": 1e-12})
    list(trainer.train_until(200))
    saved, expected = trainer.state_dict(), []
    later = trainer._ppo.values(torch.from_numpy(saved["next obs"]).transpose(0, 1)).ravel()
    for step in reversed(range(200)):
        is_cut = saved["ended"][step, 0] or step == 199
        rest = 0 if saved["terminated"][step, 0] else later[step].item() if is_cut else expected[0]
        expected.insert(0, saved["rewards"][step, 0] + 0.9 * rest)
    assert saved["terminated"].sum() < saved["ended"].sum()
    assert trainer._rows[0, :, -1].tolist() == pytest.approx(expected, abs=1e-3)


def test_running_scales_equal_those_of_all_the_data():
    rng, normaliser = (
        np.random.default_rng(0),
        Normaliser(EnvSpec("CartPole-v1", {}, None), 2, 3, 0.0, "both"),
    )
    obs, rewards = rng.normal(1000, [1, 5, 0.01, 0], (50, 6, 4)), rng.normal(0, 7, (50, 6))
    for part in np.split(np.arange(50), [1, 20]):
        normaliser.update(obs[part], rewards[part], np.zeros((len(part), 6), bool))
    own = obs[:, 3:].reshape(-1, 4)
    np.testing.assert_allclose(normaliser.mean[1, 0], own.mean(0), rtol=1e-6)
    np.testing.assert_allclose(normaliser.scale[1, 0], [*1 / own.std(0)[:3], 1], rtol=1e-5)
    assert normaliser.reward_scale[1].item() == pytest.approx(1 / rewards[:, 3:].std())


@pytest.mark.parametrize(
    "env_id", ["CartPole-v1", "MountainCarContinuous-v0", "LunarLanderContinuous-v3"]
)
def test_a_resume_in_mid_rollout_equals_an_uninterrupted_run(env_id):
    first, second, whole = (trainer_for(env_id, **SMALL) for _ in range(3))
    list(first.train_until(157))
    fill(second.state_dict(), first.state_dict())
    second.restore()
    assert list(second.train_until(400)) and list(whole.train_until(400))
    for key, array in second.state_dict().items():
        np.testing.assert_array_equal(array, whole.state_dict()[key], key)


def test_a_seed_does_not_depend_on_the_seeds_trained_with_it():
    alone, together = (trainer_for("Pendulum-v1", seeds, **SMALL) for seeds in ([5], [3, 5]))
    assert list(alone.train_until(400)) and list(together.train_until(400))
    pairs = zip(alone.policies().arrays(), together.policies().select([1]).arrays(), strict=True)
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_it_learns(device):
    trainer = trainer_for("CartPole-v1", (0, 1), device, steps=10_000)
    list(trainer.train_until(10_000))
    returns, _ = scoring.play(EnvSpec("CartPole-v1", {}, 200), trainer.policies(), range(10))
    assert returns.mean(1).min() > 120


def test_it_finds_a_reward_that_takes_a_long_push():
    env_id = "MountainCarContinuous-v0"
    trainer = trainer_for(env_id, (0, 1))
    list(trainer.train_until(20_000))
    returns, _ = scoring.play(EnvSpec(env_id, {}, None), trainer.policies(), range(3))
    assert returns.min() > 85


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "BipedalWalker-v3", "InvertedPendulum-v5"])
def test_rewards_that_say_something_are_not_taken_for_a_cost(env_id):
    trainer = trainer_for(env_id)
    list(trainer.train_until(128))
    assert not sparse_rewards.is_only_cost(trainer._actions[:16], trainer._rewards[:16])
