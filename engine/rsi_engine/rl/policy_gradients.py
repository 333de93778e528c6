"""REINFORCE, actor-critic and PPO: one update rule, on batches of whole episodes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rsi_engine.config.study import CriticSettings, GradientSettings, PpoSettings
from rsi_engine.rl.batched_mlp import BatchedMLP, forward, outputs_on_host
from rsi_engine.rl.envs import Array, World
from rsi_engine.rl.randomness import Purpose, episode_seed, generator
from rsi_engine.rl.session import Diverged, Saved, check_memory
from rsi_engine.util.errors import UsageError

_LOG_SPREADS = (-4.0, 1.0)
_MOST_CRITIC_STEPS = 4


class Batch(NamedTuple):
    """Shaped (steps, learners, episodes, …). `seen` has one more step: where episodes stopped."""

    seen: Array
    actions: Array
    rewards: Array
    active: Array
    terminated: Array


class GradientTrainer:
    """All learners update together, so those with long episodes run ahead in steps."""

    def __init__(
        self, world: World, seeds: Sequence[int], settings: GradientSettings, device: torch.device
    ) -> None:
        if not (world.choices or isinstance(world.action_space, gym.spaces.Box)):
            raise UsageError(
                f"Policy gradients need Discrete or Box actions, not {world.action_space}."
            )
        self._world, self.seeds, self._settings, self._device = world, seeds, settings, device
        self._size = world.choices or gym.spaces.flatdim(world.action_space)
        widths = [world.inputs, *settings.hidden]
        check_memory(
            len(seeds), widths, settings.batch_episodes * min(world.max_steps, settings.steps), 0
        )
        # For a box: each action's mean, and then the logarithm of each one's spread.
        outputs = world.choices or 2 * self._size
        self.network = BatchedMLP(
            [generator(seed, Purpose.WEIGHTS) for seed in seeds], [*widths, outputs], device
        )
        self._critic = None
        if isinstance(settings, CriticSettings):
            self._critic = BatchedMLP(
                [generator(seed, Purpose.CRITIC) for seed in seeds], [*widths, 1], device
            )
        self._envs = world.many(len(seeds) * settings.batch_episodes)
        self._batches = np.zeros(1, np.int64)
        self.steps_of_each = np.zeros(len(seeds), np.int64)
        self.scores = np.full(len(seeds), np.nan)
        """Each learner's mean return in its latest batch."""
        self.gradient_norms = np.zeros(len(seeds))

    @property
    def batches(self) -> int:
        return int(self._batches[0])

    def saved(self) -> Saved:
        critic = (
            {f"critic {k}": v for k, v in self._critic.tensors().items()} if self._critic else {}
        )
        return {
            **self.network.tensors(),
            **critic,
            "batches": self._batches,
            "steps": self.steps_of_each,
            "scores": self.scores,
        }

    def restore(self) -> None:
        """Between batches no episode is under way."""

    def advance(self) -> None:
        """One batch. A learner that has had its steps plays no more."""
        self._learn(self._play())
        self._batches += 1
        if len(wild := np.flatnonzero(self.network.are_wild())):
            raise Diverged(self.seeds[wild[0]], int(self.steps_of_each[wild[0]]))

    def _play(self) -> Batch:
        world, envs, shape = (
            self._world,
            self._envs,
            (len(self.seeds), self._settings.batch_episodes),
        )
        for place, (learner, lane) in enumerate(np.ndindex(shape)):
            envs.reset(
                place, episode_seed(self.seeds[learner], Purpose.EPISODES, lane, self.batches)
            )
        layers, stacked = self.network.on_host(), envs.observations.reshape(*shape, -1)
        noises, active, totals = self._noises(), np.ones(shape, bool), np.zeros(shape)
        steps, is_whole = [], np.ones(shape, bool)
        for _ in range(world.max_steps):
            has_steps = active.cumsum(1) <= (self._settings.steps - self.steps_of_each)[:, None]
            is_whole &= has_steps | ~active
            if not (active := active & has_steps).any():
                break
            seen, outputs = stacked.copy(), outputs_on_host(layers, stacked)
            if world.choices:
                actions = (outputs + next(noises)).argmax(2)
            else:
                means, log_spreads = np.split(outputs, 2, axis=2)
                actions = means + np.exp(log_spreads.clip(*_LOG_SPREADS)) * next(noises)
            stepped = envs.step(actions.reshape(-1, *actions.shape[2:]), active.ravel())
            rewards, terminated, truncated = (each.reshape(shape) for each in stepped)
            steps.append((seen, actions, rewards, active, terminated))
            self.steps_of_each += active.sum(1)
            totals, active = totals + rewards, active & ~(terminated | truncated)
        played_out = is_whole.all(1)
        self.scores[played_out] = totals.mean(1)[played_out]
        seen, *rest = map(np.stack, zip(*steps, strict=True))
        return Batch(np.concatenate([seen, stacked[None]]), *rest)

    def _noises(self) -> Iterator[Array]:
        """Gumbel noise on logits picks an action by its probability."""
        rngs = [generator(seed, Purpose.ACTIONS, self.batches) for seed in self.seeds]
        shape = (64, self._settings.batch_episodes, self._size)
        while True:
            yield from np.stack(
                [
                    r.gumbel(size=shape) if self._world.choices else r.normal(size=shape)
                    for r in rngs
                ],
                1,
            )

    def _learn(self, batch: Batch) -> None:
        settings = self._settings
        # Each learner's real steps first, and only as many rows as the busiest learner needs.
        is_real = _by_learner(batch.active)
        order = np.argsort(~is_real, axis=1, kind="stable")[:, : is_real.sum(1).max()]

        def packed(array: Array) -> Tensor:
            rows = _by_learner(array)[np.arange(len(order))[:, None], order]
            return torch.from_numpy(
                rows.astype(np.int64 if rows.dtype.kind == "i" else np.float32)
            ).to(self._device)

        seen, actions, shares = packed(batch.seen[:-1]), packed(batch.actions), packed(batch.active)
        shares /= shares.sum(1, keepdim=True).clamp(min=1)
        values = self._values(batch.seen)
        gains = advantages(batch, values, settings.gamma, getattr(settings, "gae_lambda", 1.0))
        weights, baseline = packed(gains), getattr(settings, "baseline", "standardised")
        if baseline != "none":
            weights -= (weights * shares).sum(1, keepdim=True)
        if baseline == "standardised":
            weights /= (weights.square() * shares).sum(1, keepdim=True).sqrt() + 1e-8

        epochs, clip = (
            (settings.epochs, settings.clip) if isinstance(settings, PpoSettings) else (1, None)
        )
        self._improve_policy(seen, actions, weights * shares, epochs, clip)
        if self._critic and isinstance(settings, CriticSettings):
            wanted = packed(gains + values[:-1])
            for _ in range(min(epochs, _MOST_CRITIC_STEPS)):
                activations = forward(self._critic.layers, seen)
                self._critic.backward(
                    activations, (2 * shares * (activations[-1][..., 0] - wanted))[..., None]
                )
                self._critic.adam(settings.critic_lr)

    def _improve_policy(
        self, seen: Tensor, actions: Tensor, weights: Tensor, epochs: int, clip: float | None
    ) -> None:
        old = None
        for _ in range(epochs):
            activations = forward(self.network.layers, seen)
            outputs = activations[-1].requires_grad_()
            log_chances = self._log_chances(outputs, actions)
            old = log_chances.detach() if old is None else old
            # Far enough to wreck a policy, as an unclipped one may, but not to overflow.
            ratios = (log_chances - old).clamp(max=20).exp()
            gains = ratios * weights
            if clip:
                gains = torch.minimum(gains, ratios.clamp(1 - clip, 1 + clip) * weights)
            self.network.backward(activations, torch.autograd.grad(-gains.sum(), outputs)[0])
            self.network.adam(self._settings.lr)
        self.gradient_norms = self.network.gradient_norms().cpu().numpy()

    def _log_chances(self, outputs: Tensor, actions: Tensor) -> Tensor:
        if self._world.choices:
            return outputs.transpose(1, 2).log_softmax(1).gather(1, actions[:, None])[:, 0]
        means, log_spreads = outputs.chunk(2, 2)
        log_spreads = log_spreads.clamp(*_LOG_SPREADS)
        return (-0.5 * ((actions - means) / log_spreads.exp()).square() - log_spreads).sum(2)

    def _values(self, seen: Array) -> Array:
        if self._critic is None:
            return np.zeros(seen.shape[:3])
        steps, learners, episodes, _ = seen.shape
        values = outputs_on_host(self._critic.on_host(), _by_learner(seen))
        return values.reshape(learners, steps, episodes).swapaxes(0, 1)


def advantages(batch: Batch, values: Array, gamma: float, blend: float) -> Array:
    """Generalised advantage estimation; with no critic and a blend of 1, the discounted return.

    A stopped environment stays put, so after a time limit the next value is its last state's.
    """
    surprises = batch.rewards + gamma * values[1:] * ~batch.terminated - values[:-1]
    gains = surprises * batch.active
    for step in reversed(range(len(gains) - 1)):
        gains[step] += gamma * blend * gains[step + 1]
    return np.asarray(gains)


def _by_learner(array: Array) -> Array:
    return array.swapaxes(0, 1).reshape(array.shape[1], -1, *array.shape[3:])
