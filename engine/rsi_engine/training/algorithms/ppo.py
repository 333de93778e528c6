"""Implements PPO's update for many learners at once, with hand-written gradients."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rsi_engine.config.training import PPOSettings
from rsi_engine.training.algorithms.batched_mlp import BatchedMLP, forward
from rsi_engine.training.environments.randomness import Stream
from rsi_engine.training.environments.vector_envs import Array

LOG_STD_START = -0.5
LOG_STD_RANGE = (-5.0, 1.0)
MAX_LOG_RATIO = 20  # It prevents overflow, but still lets an unclipped update wreck a policy.


class _Likelihood(NamedTuple):
    """Holds values that are shaped (learners, 1, rows), and their gradients at the outputs."""

    log_prob: Tensor
    entropy: Tensor
    log_prob_grad: Tensor
    entropy_grad: Tensor


class PPO:
    """Holds an actor and a critic for each seed, and updates them together.

    The actor gives a logit for each action or, for a Box, each number's mean and then the log of
    its standard deviation, less `LOG_STD_START`.
    """

    def __init__(
        self,
        seeds: Sequence[int],
        obs_size: int,
        action_size: int,
        is_discrete: bool,
        settings: PPOSettings,
        device: torch.device,
    ) -> None:
        self._settings = settings
        self._is_discrete = is_discrete
        widths = [obs_size, *settings.hidden]
        outputs = action_size if is_discrete else 2 * action_size
        self.actor = BatchedMLP(seeds, Stream.WEIGHTS, [*widths, outputs], device, tanh_gain=0.01)
        self.critic = BatchedMLP(seeds, Stream.CRITIC, [*widths, 1], device, tanh_gain=1.0)
        self.columns = [obs_size, action_size, 1, 1, 1]
        """A row has the observation, the action (one-hot if discrete), its log-probability when it
        was taken, its advantage and the return."""
        # The learning rates are tensors, so that a captured CUDA graph sees them change.
        self._actor_lr = torch.tensor(settings.lr, device=device)
        self._critic_lr = torch.tensor(settings.critic_lr, device=device)

    def state_dict(self) -> dict[str, Tensor]:
        """Returns the weights and the optimiser's state of the actor and of the critic."""
        return self.actor.state_dict() | self.critic.state_dict("critic ")

    def scale_lr(self, share: float) -> None:
        """Sets both learning rates to this share of their starting values."""
        self._actor_lr.fill_(share * self._settings.lr)
        self._critic_lr.fill_(share * self._settings.critic_lr)

    def update(self, batch: Tensor) -> None:
        """Takes one gradient step on a minibatch that is shaped (learners, rows, columns).

        It never waits for the device and no shape changes, so a CUDA graph can capture it.
        """
        obs, actions, old_log_probs, advantages, returns = batch.split_with_sizes(self.columns, 2)
        self._update_actor(obs, actions, old_log_probs.mT, advantages.mT)
        self._update_critic(obs, returns)

    def values(self, obs: Tensor) -> Tensor:
        """Returns the critic's value of each observation."""
        return forward(self.critic.layers, obs, tanh=True)[-1]

    def log_probs(self, obs: Tensor, actions: Tensor) -> Tensor:
        """Returns the log-probability that the actor gives each of these actions."""
        outputs = forward(self.actor.layers, obs, tanh=True)[-1]
        return self._likelihood(outputs, actions).log_prob.mT

    def measures(self, rows: Tensor) -> Tensor:
        """Returns each learner's policy loss, value loss, entropy and estimate of KL divergence."""
        obs, actions, old_log_probs, advantages, returns = rows.split_with_sizes(self.columns, 2)
        outputs = forward(self.actor.layers, obs, tanh=True)[-1]
        new = self._likelihood(outputs, actions)
        log_ratios = (new.log_prob.mT - old_log_probs).clamp(max=MAX_LOG_RATIO)
        ratios = log_ratios.exp()
        policy_losses = -clipped_objective(ratios, advantages, self._settings.clip)
        value_losses = (self.values(obs) - returns).square()
        divergences = ratios - 1 - log_ratios
        return torch.stack([policy_losses, value_losses, new.entropy.mT, divergences]).mean((2, 3))

    def _update_actor(
        self, obs: Tensor, actions: Tensor, old_log_probs: Tensor, advantages: Tensor
    ) -> None:
        """Climbs the mean of min(r · A, clip(r, 1 − ε, 1 + ε) · A) + c · entropy."""
        settings = self._settings
        activations = forward(self.actor.layers, obs, tanh=True)
        new = self._likelihood(activations[-1], actions)

        # r = π(a | s) / π_old(a | s)
        ratios = (new.log_prob - old_log_probs).clamp_(max=MAX_LOG_RATIO).exp_()

        # ∇(r · A) = r · A · ∇ log π. It is 0 once r has moved by ε in the direction that A favours.
        slopes = ratios * advantages
        if settings.clip:
            is_unclipped = (ratios - 1).mul_(advantages.sign()) < settings.clip
            slopes.mul_(is_unclipped)
        objective_grad = new.log_prob_grad.mul_(slopes)
        objective_grad.add_(new.entropy_grad, alpha=settings.entropy)

        loss_grad = objective_grad.div_(-obs.shape[1])
        self.actor.backward(activations, loss_grad.mT)
        self.actor.clip_grad_norm(settings.max_grad_norm)
        self.actor.adam_step(self._actor_lr)

    def _update_critic(self, obs: Tensor, returns: Tensor) -> None:
        """Descends the mean of (V(s) − return)² / 2."""
        activations = forward(self.critic.layers, obs, tanh=True)
        loss_grad = (activations[-1] - returns).div_(obs.shape[1])
        self.critic.backward(activations, loss_grad)
        self.critic.clip_grad_norm(self._settings.max_grad_norm)
        self.critic.adam_step(self._critic_lr)

    def _likelihood(self, outputs: Tensor, actions: Tensor) -> _Likelihood:
        # With rows last, the sums over a few actions are far faster.
        outputs = outputs.mT.contiguous()
        actions = actions.mT.contiguous()
        if self._is_discrete:
            return _categorical(outputs, actions)
        return _gaussian(outputs, actions)


def _categorical(logits: Tensor, one_hot_actions: Tensor) -> _Likelihood:
    log_probs = logits.log_softmax(1)
    probs = log_probs.exp()
    entropy = -(probs * log_probs).sum(1, keepdim=True)
    return _Likelihood(
        log_prob=(log_probs * one_hot_actions).sum(1, keepdim=True),
        entropy=entropy,
        log_prob_grad=one_hot_actions - probs,
        entropy_grad=-probs * (log_probs + entropy),
    )


def _gaussian(outputs: Tensor, actions: Tensor) -> _Likelihood:
    means, log_std_offsets = outputs.chunk(2, 1)
    unclipped = log_std_offsets + LOG_STD_START
    log_stds = unclipped.clamp(*LOG_STD_RANGE)
    is_unclipped = (log_stds == unclipped).float()  # No gradient passes through the clip.
    stds = log_stds.exp()
    z_scores = (actions - means) / stds
    squares = z_scores.square()
    log_scale = (log_stds + math.log(2 * math.pi) / 2).sum(1, keepdim=True)
    return _Likelihood(
        log_prob=-squares.sum(1, keepdim=True) / 2 - log_scale,
        entropy=log_scale + means.shape[1] / 2,
        log_prob_grad=torch.cat([z_scores / stds, (squares - 1) * is_unclipped], 1),
        entropy_grad=torch.cat([torch.zeros_like(means), is_unclipped], 1),
    )


def clipped_objective(ratios: Tensor, advantages: Tensor, clip: float | None) -> Tensor:
    """Returns min(r · A, clip(r, 1 − ε, 1 + ε) · A), where ε is `clip`, or r · A without one."""
    objective = ratios * advantages
    if not clip:
        return objective
    return torch.minimum(objective, ratios.clamp(1 - clip, 1 + clip) * advantages)


def advantages_of(td_errors: Array, ended: Array, decay: float) -> Array:
    """Returns generalised advantage estimates, with a row for each step. `decay` is γ times λ."""
    # A(t) = δ(t) + γ · λ · A(t + 1), within an episode.
    advantages = td_errors.copy()
    decays = np.where(ended, 0, decay)
    for step in reversed(range(len(advantages) - 1)):
        advantages[step] += decays[step] * advantages[step + 1]
    return advantages
