"""Trained networks as agents: playing them, keeping the best, and writing one as a program."""

import base64
from collections.abc import Sequence

import gymnasium as gym
import numpy as np
import torch

from rsi_engine.rl.batched_mlp import BatchedMLP, HostLayers, outputs_on_host
from rsi_engine.rl.envs import Array, World, started
from rsi_engine.rl.randomness import Purpose, episode_seed

_EPISODES_AT_ONCE = 50
_SCREENING, _CONFIRMING = 5, 25


def play(world: World, layers: HostLayers, seeds: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """Returns and lengths, shaped like `seeds`: a row for each learner."""
    chunks = [
        _play(world, layers, [row[n : n + _EPISODES_AT_ONCE] for row in seeds])
        for n in range(0, len(seeds[0]), _EPISODES_AT_ONCE)
    ]
    returns, lengths = (np.concatenate(parts, axis=1) for parts in zip(*chunks, strict=True))
    return returns, lengths


def _play(world: World, layers: HostLayers, seeds: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    envs = started(world, [seed for row in seeds for seed in row])
    count, stacked = (
        len(envs.observations),
        envs.observations.reshape(len(seeds), len(seeds[0]), -1),
    )
    active, returns, lengths = np.ones(count, bool), np.zeros(count), np.zeros(count, np.int64)
    for _ in range(world.max_steps):
        outputs = outputs_on_host(layers, stacked).reshape(count, -1)[:, : _action_size(world)]
        rewards, terminated, truncated = envs.step(
            outputs.argmax(1) if world.choices else outputs, active
        )
        returns, lengths = returns + rewards, lengths + active
        if not (active := active & ~(terminated | truncated)).any():
            break
    return returns.reshape(len(seeds), -1), lengths.reshape(len(seeds), -1)


def random_return(world: World, episodes: int) -> float:
    envs, space = started(world, range(episodes)), world.action_space
    space.seed(0)
    active, total = np.ones(episodes, bool), 0.0
    for _ in range(world.max_steps):
        actions = np.array([space.sample() for _ in active]) - getattr(space, "start", 0)
        rewards, terminated, truncated = envs.step(actions, active)
        total += rewards.mean()
        if not (active := active & ~(terminated | truncated)).any():
            break
    return float(total)


class Keeper:
    """Good play seldom lasts, so the best weights are kept, once fresh episodes confirm them."""

    def __init__(self, world: World, seeds: Sequence[int], network: BatchedMLP) -> None:
        self._world, self._seeds, self._network = world, seeds, network
        self.weights = torch.zeros_like(network.weights, device="cpu")
        self.layers = network.host_view(self.weights)
        self.scores = np.full(len(seeds), -np.inf)

    def check(self, learners: Array, number: int) -> Array:
        """Screens these learners on a few episodes, and returns their means."""
        screened = self._means(learners, number, range(_SCREENING))
        if len(hopefuls := learners[screened > self.scores[learners]]):
            confirmed = self._means(hopefuls, number, range(_SCREENING, _SCREENING + _CONFIRMING))
            winners = hopefuls[is_better := confirmed > self.scores[hopefuls]]
            self.scores[winners] = confirmed[is_better]
            for kept, current in zip(self.layers, self._network.on_host(), strict=True):
                kept[0][winners], kept[1][winners] = current[0][winners], current[1][winners]
        return screened

    def _means(self, learners: Array, number: int, lanes: range) -> Array:
        seeds = [
            [episode_seed(self._seeds[n], Purpose.CHECKS, lane, number) for lane in lanes]
            for n in learners.tolist()
        ]
        layers = [
            (weights[learners], biases[learners]) for weights, biases in self._network.on_host()
        ]
        return np.asarray(play(self._world, layers, seeds)[0].mean(1))


def as_program(world: World, layers: HostLayers, learner: int, origin: str) -> str:
    """So that an agent can be scored, replayed and compared like any evolved policy."""
    space, size = world.action_space, _action_size(world)
    if isinstance(space, gym.spaces.Box):
        bounds = f"{space.low.ravel().tolist()}, {space.high.ravel().tolist()}".replace(
            "inf", "np.inf"
        )
        action = f"np.clip(x[:{size}], {bounds}).astype(np.{space.dtype}).reshape({space.shape})"
    else:
        start = int(getattr(space, "start", 0))
        action = f"int(x[:{size}].argmax())" + f" + {start}" * bool(start)
    is_box = isinstance(world.observation_space, gym.spaces.Box)
    flat = "np.ravel(observation)" if is_box else "flatten(self.observation_space, observation)"
    packed = "".join(
        f'    layer({weights.shape[2]}, """\n{_text(weights[learner], biases[learner])}\n"""),\n'
        for weights, biases in layers
    )
    return f'''"""A ReLU network, trained by {origin}."""

import base64

import numpy as np
{"" if is_box else "from gymnasium.spaces import flatten" + chr(10)}
from rsi_sandbox import Policy


class Solution(Policy):
    def act(self, observation):
        x = {flat}.astype(np.float32)
        for depth, (weights, biases) in enumerate(LAYERS):
            x = (np.maximum(x, 0) if depth else x) @ weights + biases
        return {action}


def layer(width, text):
    rows = np.frombuffer(base64.b64decode(text), "<f4").reshape(-1, width)
    return rows[:-1], rows[-1]


LAYERS = [
{packed}]
'''


def _text(weights: Array, biases: Array) -> str:
    numbers = np.concatenate([weights, biases])
    return base64.encodebytes(numbers.astype("<f4").tobytes()).decode().strip()


def _action_size(world: World) -> int:
    return world.choices or gym.spaces.flatdim(world.action_space)
