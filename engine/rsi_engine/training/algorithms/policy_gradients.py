"""Trains REINFORCE, actor-critic and PPO, which share one update rule, on whole episodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rsi_engine.config.training import (
    ActorCriticSettings,
    PolicyGradientSettings,
    PPOSettings,
    ReinforceSettings,
)
from rsi_engine.training.algorithms.batched_mlp import (
    BatchedMLP,
    check_memory,
    forward,
    forward_numpy,
    require_stable,
)
from rsi_engine.training.algorithms.ppo import MAX_LOG_RATIO, clipped_objective
from rsi_engine.training.algorithms.sampling import action_noise
from rsi_engine.training.algorithms.stage import StateDict
from rsi_engine.training.algorithms.trainer import Policies
from rsi_engine.training.environments.envs import EnvSpec, require_finite
from rsi_engine.training.environments.randomness import Stream, generator
from rsi_engine.training.environments.vector_envs import Array

_LOG_STD_RANGE = (-4.0, 1.0)
_MAX_CRITIC_EPOCHS = 4
_NOISE_BLOCK_STEPS = 64  # Seeded results depend on this.


class Rollout(NamedTuple):
    """Holds a batch of episodes, as arrays that are shaped (steps, learners, episodes, ...)."""

    obs: Array  # It has one more step than the others: the state in which each episode stopped.
    actions: Array
    rewards: Array
    active: Array
    terminated: Array


class _Batch(NamedTuple):
    """Holds a rollout's steps as tensors that are shaped (learners, rows, ...)."""

    obs: Tensor
    actions: Tensor
    advantages: Tensor
    returns: Tensor
    weights: Tensor  # A sum with these is the mean over a learner's real steps, without padding.


class PolicyGradientTrainer:
    """Trains a policy for each seed. All update together, so long episodes run ahead in steps."""

    def __init__(
        self, env: EnvSpec, seeds: list[int], settings: PolicyGradientSettings, device: torch.device
    ) -> None:
        assert settings.batch_episodes
        self.batch_episodes = settings.batch_episodes
        self._env = env
        self.seeds = seeds
        self._settings = settings
        self._device = device
        widths = [env.obs_size, *settings.hidden]
        longest = min(env.max_steps, settings.steps)
        check_memory(len(seeds), widths, settings.batch_episodes * longest)
        # For a Box, the outputs are the actions' means and then their log standard deviations.
        outputs = env.action_size if env.is_discrete else 2 * env.action_size
        self.network = BatchedMLP(seeds, Stream.WEIGHTS, [*widths, outputs], device)
        self._critic = None
        if isinstance(settings, ActorCriticSettings):
            self._critic = BatchedMLP(seeds, Stream.CRITIC, [*widths, 1], device)
        self._envs = env.make(len(seeds) * settings.batch_episodes)
        self._batches = np.zeros(1, np.int64)
        self.steps = np.zeros(len(seeds), np.int64)
        self.scores = np.full(len(seeds), np.nan)  # Each learner's mean return in its last batch.
        self._lengths = np.full(len(seeds), np.nan)
        self.grad_norms = np.zeros(len(seeds))

    @property
    def batches(self) -> int:
        """Counts the batches that have been learnt from."""
        return int(self._batches[0])

    def state_dict(self) -> StateDict:
        """Returns the arrays that hold all of the progress."""
        networks = self.network.state_dict()
        if self._critic:
            networks |= self._critic.state_dict("critic ")
        return {**networks, "batches": self._batches, "steps": self.steps, "scores": self.scores}

    def restore(self) -> None:
        """Does nothing, since no checkpoint is taken in the middle of an episode."""

    def policies(self) -> Policies:
        """Returns the policies as they are now. More training may change the arrays."""
        return Policies.unscaled(self.network.numpy_layers())

    def measures(self) -> dict[str, Array]:
        """Returns each learner's latest value for each curve."""
        return {
            "return while training": self.scores,
            "episode length": self._lengths,
            "gradient norm": self.grad_norms,
        }

    def train_until(self, step: int) -> Iterator[None]:
        """Trains up to this step, and yields wherever a checkpoint may be taken."""
        while self.steps.min() < step:
            self.train_batch()
            yield

    def train_batch(self) -> None:
        """Plays a batch of episodes and learns from it. A learner with no steps left sits out."""
        self._update(self._collect())
        self._batches += 1
        require_stable(self.network.has_diverged(), self.seeds, self.steps)

    def _collect(self) -> Rollout:
        """Plays one episode in every environment, as far as each learner's steps allow."""
        shape = (len(self.seeds), self.batch_episodes)
        self._reset_envs()
        layers = self.network.numpy_layers()
        current_obs = self._envs.obs.reshape(*shape, -1)  # Each step overwrites it.
        noise = self._action_noise()
        active = np.ones(shape, bool)
        is_complete = np.ones(shape, bool)
        returns = np.zeros(shape)
        transitions = []
        for _ in range(self._env.max_steps):
            steps_left = self._settings.steps - self.steps
            has_steps = active.cumsum(1) <= steps_left[:, None]
            is_complete &= has_steps | ~active
            active = active & has_steps
            if not active.any():
                break
            obs = current_obs.copy()
            actions = self._sample(forward_numpy(layers, current_obs), next(noise))
            stepped = self._envs.step(actions.reshape(-1, *actions.shape[2:]), active.ravel())
            rewards, terminated, truncated = (each.reshape(shape) for each in stepped)
            transitions.append((obs, actions, rewards, active, terminated))
            self.steps += active.sum(1)
            returns += rewards
            active = active & ~(terminated | truncated)

        all_obs, *rest = map(np.stack, zip(*transitions, strict=True))
        rollout = Rollout(np.concatenate([all_obs, current_obs[None]]), *rest)
        require_finite(rollout.obs, rollout.rewards)
        # A batch that ran out of steps would understate its learner's score.
        has_whole_batch = is_complete.all(1)
        np.copyto(self.scores, returns.mean(1), where=has_whole_batch)
        np.copyto(self._lengths, rollout.active.sum(0).mean(1), where=has_whole_batch)
        return rollout

    def _reset_envs(self) -> None:
        for learner, seed in enumerate(self.seeds):
            for episode in range(self.batch_episodes):
                env_seed = self._env.episode_seed(seed, Stream.EPISODES, episode, self.batches)
                self._envs.reset(learner * self.batch_episodes + episode, env_seed)

    def _action_noise(self) -> Iterator[Array]:
        """Yields each step's noise, shaped (learners, episodes, action size)."""
        rngs = [generator(seed, Stream.ACTIONS, self.batches) for seed in self.seeds]
        while True:
            blocks = [
                action_noise(self._env, rng, _NOISE_BLOCK_STEPS, self.batch_episodes)
                for rng in rngs
            ]
            yield from np.stack(blocks, 1)

    def _sample(self, outputs: Array, noise: Array) -> Array:
        if self._env.is_discrete:
            return np.asarray((outputs + noise).argmax(2))
        means, log_stds = np.split(outputs, 2, axis=2)
        return np.asarray(means + np.exp(log_stds.clip(*_LOG_STD_RANGE)) * noise)

    def _update(self, rollout: Rollout) -> None:
        """Applies PPO's update. With one epoch it is actor-critic, and with no critic REINFORCE."""
        settings = self._settings
        batch = self._batch_of(rollout)
        epochs = 1
        clip = None
        if isinstance(settings, PPOSettings):
            epochs = settings.epochs
            clip = settings.clip
        self._update_actor(batch, epochs, clip)
        if isinstance(settings, ActorCriticSettings):
            self._update_critic(batch, min(epochs, _MAX_CRITIC_EPOCHS), settings.critic_lr)

    def _batch_of(self, rollout: Rollout) -> _Batch:
        """Works out each step's advantage and return, and takes the baseline from the former."""
        settings = self._settings
        gae_lambda = settings.gae_lambda if isinstance(settings, ActorCriticSettings) else 1.0
        values = self._values(rollout.obs)
        estimates = gae(rollout, values, settings.gamma, gae_lambda)
        arrays = (rollout.obs[:-1], rollout.actions, estimates, estimates + values[:-1])
        is_real, obs, actions, advantages, returns = self._to_tensors(rollout.active, *arrays)
        weights = is_real / is_real.sum(1, keepdim=True).clamp(min=1)

        baseline = settings.baseline if isinstance(settings, ReinforceSettings) else "standardised"
        if baseline != "none":
            advantages -= (advantages * weights).sum(1, keepdim=True)
        if baseline == "standardised":
            advantages /= (advantages.square() * weights).sum(1, keepdim=True).sqrt() + 1e-8
        return _Batch(obs, actions, advantages, returns, weights)

    def _update_actor(self, batch: _Batch, epochs: int, clip: float | None) -> None:
        """Climbs the mean of r · A, with r = π / π_old. At first its gradient is A · ∇ log π."""
        advantages = batch.advantages * batch.weights
        old_log_probs = None
        for _ in range(epochs):
            activations = forward(self.network.layers, batch.obs)
            outputs = activations[-1].requires_grad_()
            log_probs = self._log_probs(outputs, batch.actions)
            if old_log_probs is None:
                old_log_probs = log_probs.detach()
            ratios = (log_probs - old_log_probs).clamp(max=MAX_LOG_RATIO).exp()
            loss = -clipped_objective(ratios, advantages, clip).sum()
            [loss_grad] = torch.autograd.grad(loss, outputs)
            self.network.backward(activations, loss_grad)
            self.network.adam_step(self._settings.lr)
        self.grad_norms = self.network.grad_norms().cpu().numpy()

    def _update_critic(self, batch: _Batch, epochs: int, lr: float) -> None:
        """Descends the mean of (V(s) − return)²."""
        assert self._critic
        for _ in range(epochs):
            activations = forward(self._critic.layers, batch.obs)
            errors = activations[-1][..., 0] - batch.returns
            loss_grad = 2 * batch.weights * errors
            self._critic.backward(activations, loss_grad[..., None])
            self._critic.adam_step(lr)

    def _to_tensors(self, active: Array, *arrays: Array) -> Iterator[Tensor]:
        """Yields `active` and each array as (learners, rows, ...), with the real steps first."""
        is_real = _by_learner(active)
        most_steps = is_real.sum(1).max()
        order = np.argsort(~is_real, axis=1, kind="stable")[:, :most_steps]
        learners = np.arange(len(order))[:, None]
        for array in (active, *arrays):
            rows = _by_learner(array)[learners, order]
            dtype = np.int64 if rows.dtype.kind == "i" else np.float32
            yield torch.from_numpy(rows.astype(dtype)).to(self._device)

    def _log_probs(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """Returns log π(a | s) for each step. For a Box, a constant is left out."""
        if self._env.is_discrete:
            of_every_action = outputs.transpose(1, 2).log_softmax(1)
            return of_every_action.gather(1, actions[:, None])[:, 0]
        means, log_stds = outputs.chunk(2, 2)
        log_stds = log_stds.clamp(*_LOG_STD_RANGE)
        z_scores = (actions - means) / log_stds.exp()
        return (-0.5 * z_scores.square() - log_stds).sum(2)

    def _values(self, obs: Array) -> Array:
        if self._critic is None:
            return np.zeros(obs.shape[:3])
        steps, learners, episodes, _ = obs.shape
        values = forward_numpy(self._critic.numpy_layers(), _by_learner(obs))
        return values.reshape(learners, steps, episodes).swapaxes(0, 1)


def gae(rollout: Rollout, values: Array, gamma: float, gae_lambda: float) -> Array:
    """Returns generalised advantage estimates: with zero values and λ = 1, discounted returns."""
    # A stopped environment stays still, so after a time limit the next value is its last state's.
    td_errors = rollout.rewards + gamma * values[1:] * ~rollout.terminated - values[:-1]
    advantages = td_errors * rollout.active
    for step in reversed(range(len(advantages) - 1)):
        advantages[step] += gamma * gae_lambda * advantages[step + 1]
    return np.asarray(advantages)


def _by_learner(array: Array) -> Array:
    """Rearranges (steps, learners, episodes, ...) as (learners, rows, ...)."""
    return array.swapaxes(0, 1).reshape(array.shape[1], -1, *array.shape[3:])
