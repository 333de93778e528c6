"""Scores networks by playing greedy episodes, and keeps each learner's best weights."""

from collections.abc import Sequence

import numpy as np
import torch

from rsi_engine.rl.batched_mlp import BatchedMLP, NumpyLayers, forward_numpy
from rsi_engine.rl.envs import Array, EnvSpec
from rsi_engine.rl.randomness import Stream, episode_seed

_EPISODES_AT_ONCE = 50
_SCREENING_EPISODES, _CONFIRMING_EPISODES = range(5), range(5, 30)
_SeedRows = Sequence[Sequence[int]]


def play(env: EnvSpec, layers: NumpyLayers, seeds: _SeedRows) -> tuple[Array, Array]:
    """Plays a row of seeds with each learner, and gives the episodes' returns and lengths."""
    parts = [slice(n, n + _EPISODES_AT_ONCE) for n in range(0, len(seeds[0]), _EPISODES_AT_ONCE)]
    chunks = [_play_at_once(env, layers, [row[part] for row in seeds]) for part in parts]
    returns, lengths = zip(*chunks, strict=True)
    return np.hstack(returns), np.hstack(lengths)


def _play_at_once(env: EnvSpec, layers: NumpyLayers, seeds: _SeedRows) -> tuple[Array, Array]:
    envs = env.start([seed for row in seeds for seed in row])
    count, obs = len(envs.obs), envs.obs.reshape(len(seeds), len(seeds[0]), -1)
    active, returns, lengths = np.ones(count, bool), np.zeros(count), np.zeros(count, np.int64)
    for _ in range(env.max_steps):
        outputs = forward_numpy(layers, obs).reshape(count, -1)[:, : env.action_size]
        actions = outputs.argmax(1) if env.is_discrete else outputs
        rewards, terminated, truncated = envs.step(actions, active)
        returns, lengths = returns + rewards, lengths + active
        if not (active := active & ~(terminated | truncated)).any():
            break
    return returns.reshape(len(seeds), -1), lengths.reshape(len(seeds), -1)


def random_return(env: EnvSpec, episodes: int) -> float:
    """Measures the mean return of a policy that acts at random."""
    envs, space = env.start(range(episodes)), env.action_space
    space.seed(0)
    active, total = np.ones(episodes, bool), 0.0
    for _ in range(env.max_steps):
        actions = np.array([space.sample() for _ in active]) - getattr(space, "start", 0)
        rewards, terminated, truncated = envs.step(actions, active)
        total += rewards.mean()
        if not (active := active & ~(terminated | truncated)).any():
            break
    return float(total)


class BestWeights:
    """Keeps a copy of each learner's best weights so far, since good play seldom lasts."""

    def __init__(self, env: EnvSpec, seeds: Sequence[int], network: BatchedMLP) -> None:
        self._env, self._seeds, self._network = env, seeds, network
        self.weights = torch.zeros_like(network.weights, device="cpu")
        self.layers = network.split_numpy(self.weights)
        self.scores = np.full(len(seeds), -np.inf)

    def evaluate(self, learners: Array, point: int) -> Array:
        """Scores learners on a few episodes, and keeps a new best if more episodes confirm it."""
        screened = self._mean_returns(learners, point, _SCREENING_EPISODES)
        if len(promising := learners[screened > self.scores[learners]]):
            confirmed = self._mean_returns(promising, point, _CONFIRMING_EPISODES)
            is_better = confirmed > self.scores[promising]
            winners = promising[is_better]
            self.scores[winners] = confirmed[is_better]
            for kept, current in zip(self.layers, self._network.numpy_layers(), strict=True):
                kept[0][winners], kept[1][winners] = current[0][winners], current[1][winners]
        return screened

    def _mean_returns(self, learners: Array, point: int, episodes: range) -> Array:
        seeds = [
            [episode_seed(self._seeds[learner], Stream.EVALUATION, n, point) for n in episodes]
            for learner in learners.tolist()
        ]
        layers = [(w[learners], b[learners]) for w, b in self._network.numpy_layers()]
        return np.asarray(play(self._env, layers, seeds)[0].mean(1))
