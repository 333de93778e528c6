"""Tests that wrappers with running statistics change neither a score nor what a policy earns."""

import json
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from rsi_sandbox.worker.common.errors import TaskError
from rsi_sandbox.worker.evaluators import running_scales
from support.cli import rsi, show

GATE = """
import gymnasium as gym
import numpy as np
from gymnasium import wrappers


class Gate(gym.Env):
    observation_space = gym.spaces.Box(0, 2000, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.reading = self.np_random.uniform(900, 1100, 1).astype(np.float32)
        return self.reading, {}

    def step(self, action):
        return self.reading, 50.0 * (action == (self.reading[0] > 1000)), True, False, {}


def scaled():
    env = wrappers.NormalizeObservation(Gate())
    env = wrappers.TransformObservation(env, lambda x: x.clip(-10, 10), env.observation_space)
    env = wrappers.NormalizeReward(env)
    return wrappers.TransformReward(env, lambda reward: np.clip(reward, -10, 10))
"""


def test_train_and_eval_report_what_the_policy_earns_without_the_wrappers():
    Path("gate.py").write_text(GATE)
    training = ["--algo", "ppo", "--steps", 2000, "--rollout", 32, "--seeds", 1]
    rsi("train", "gate.py:scaled", *training, "--out", "run")
    summary = show("run")
    best = summary["best"]
    env = runpy.run_path("gate.py")["Gate"]()
    policy = runpy.run_path(best["path"])["Solution"]()
    earned = [env.step(policy.act(env.reset(seed=seed)[0]))[1] for seed in range(1000, 1100)]
    assert best["heldout"] == pytest.approx(np.mean(earned))
    assert best["heldout"] > 40
    assert "without NormalizeObservation, TransformObservation," in " ".join(summary["warnings"])

    scoring = ["--heldout-seeds", "1000-1099", "--sandbox", "local", "--json"]
    scored = rsi("eval", "gate.py:scaled", best["path"], *scoring)
    assert json.loads(scored.stdout)["heldout"] == pytest.approx(best["heldout"])
    assert "NormalizeReward" in scored.stdout + scored.stderr


def test_wrappers_that_are_part_of_the_task_stay():
    frozen = wrappers.NormalizeObservation(wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5))
    frozen.update_running_mean = False
    stacked = wrappers.FrameStackObservation(wrappers.NormalizeReward(frozen), 2)
    env, dropped = running_scales.take_off(stacked)
    assert dropped == ["NormalizeReward"]
    env.reset(seed=0)
    observation, reward, *_ = env.step(0)
    assert observation.shape == (2, 4)
    assert reward == 0.5


class NormalisedByPeak(gym.ObservationWrapper):
    peak = 1e-3

    def observation(self, observation):
        self.peak = max(self.peak, np.abs(observation).max())
        return observation / self.peak


class NormalisedByBounds(gym.ObservationWrapper):
    def observation(self, observation):
        self.last = observation
        return observation / self.observation_space.high


def test_another_scaling_wrapper_is_refused_only_if_it_keeps_statistics():
    running_scales.refuse_others(NormalisedByBounds(gym.make("CartPole-v1")))
    with pytest.raises(TaskError, match="NormalisedByPeak keeps running statistics"):
        running_scales.refuse_others(NormalisedByPeak(gym.make("CartPole-v1")))
