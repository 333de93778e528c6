"""Implements the DQN update for many learners at once, each of which may be a different variant."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rsi_engine.config.training import DQNSettings, TargetKind
from rsi_engine.training.algorithms.batched_mlp import BatchedMLP, forward
from rsi_engine.training.environments.randomness import Stream


class Variant(NamedTuple):
    """Says which of DQN's optional parts one learner uses."""

    replay: bool = True
    target: TargetKind = "hard"
    double: bool = False
    dueling: bool = False


Learners = Sequence[tuple[int, Variant]]  # Each learner is given as its seed and its variant.


class DQN:
    """Holds the online and target networks of all the learners, and updates them together.

    A network has one output for each action and a last one for the state's value. A dueling learner
    adds that value and subtracts the mean, so the best action is the same either way.
    """

    def __init__(
        self,
        learners: Learners,
        obs_size: int,
        num_actions: int,
        settings: DQNSettings,
        device: torch.device,
    ) -> None:
        seeds, variants = zip(*learners, strict=True)
        self._settings = settings
        self._columns = [obs_size, obs_size, 1, 1, 1]
        widths = [obs_size, *settings.hidden, num_actions + 1]
        self.online = BatchedMLP(seeds, Stream.WEIGHTS, widths, device)
        self._target = self.online.weights.clone()
        self._target_layers = self.online.split(self._target)

        self._heads = torch.cat([_head_matrix(num_actions, v) for v in variants]).to(device)
        self._head_offsets = num_actions * torch.arange(len(seeds), device=device).view(-1, 1, 1)
        self._is_double = torch.tensor([v.double for v in variants], device=device).view(-1, 1, 1)
        self._any_dueling = any(v.dueling for v in variants)
        self._any_double = any(v.double for v in variants)

        # τ is how far the target network moves towards the online one at each update.
        tau_by_kind = {"hard": 0.0, "soft": settings.tau, "none": 1.0}
        taus = [tau_by_kind[v.target] for v in variants]
        self._taus = self.online.per_weight(taus) if any(taus) else None
        self._is_hard = self.online.per_weight([v.target == "hard" for v in variants])

        # This is a tensor because wrapping a Python number costs more than the product.
        slope = {"huber": 1, "mse": 2}[settings.loss]
        self._loss_scale = torch.tensor(slope / settings.batch_size, device=device)
        self.td_errors = torch.zeros(len(seeds), settings.batch_size, 1, device=device)
        self.q_values = torch.zeros_like(self.td_errors)

    def state_dict(self) -> dict[str, Tensor]:
        """Returns both networks' weights, and the optimiser's state."""
        return self.online.state_dict() | {"target": self._target}

    def update(self, batch: Tensor, weights: Tensor | None = None) -> None:
        """Takes one gradient step on a batch that is shaped (learners, transitions, columns).

        The columns are the observation, the next one, the action, the reward and `not_done`. For an
        n-step return, the reward is the discounted sum, and `not_done` includes γ to the power of
        n − 1. `weights` corrects for the bias of prioritised replay.

        It never waits for the device and no shape changes, so a CUDA graph can capture it.
        """
        settings = self._settings
        obs, next_obs, actions, rewards, not_done = batch.split_with_sizes(self._columns, 2)

        # y = r + γ · max Q_target(s′, ·), or only r if s′ is terminal.
        td_target = rewards.addcmul(not_done, self._next_values(next_obs), value=settings.gamma)

        # δ = Q(s, a) − y
        activations = forward(self.online.layers, obs)
        head = self._head(actions.long())
        torch.sum(activations[-1] * head, 2, keepdim=True, out=self.q_values)
        torch.sub(self.q_values, td_target, out=self.td_errors)

        # The loss's gradient at Q(s, a) is proportional to δ, which Huber's loss clips to ±1.
        q_grad = self.td_errors.clamp(-1, 1) if settings.loss == "huber" else self.td_errors.clone()
        if weights is not None:
            q_grad.mul_(weights)
        q_grad.mul_(self._loss_scale)
        self.online.backward(activations, head.mul_(q_grad))
        self.online.clip_grad_norm(settings.max_grad_norm)
        self.online.adam_step(settings.lr)

        # θ_target ← (1 − τ) · θ_target + τ · θ
        if self._taus is not None:
            self._target.lerp_(self.online.weights, self._taus)

    def losses(self) -> Tensor:
        """Returns each learner's mean loss in the last update."""
        errors = self.td_errors.abs()
        losses = errors.square()
        if self._settings.loss == "huber":
            losses = torch.where(errors < 1, losses / 2, errors - 0.5)
        return losses.mean((1, 2))

    def sync_hard_targets(self) -> None:
        """Copies the online network to the target network, for the learners with a hard target."""
        self._target.lerp_(self.online.weights, self._is_hard)

    def _next_values(self, next_obs: Tensor) -> Tensor:
        """Returns the target network's best Q-value. In Double DQN, the online one picks it."""
        outputs = forward(self._target_layers, next_obs)[-1]
        action_scores = outputs[..., :-1]
        if not (self._any_double or self._any_dueling):
            return action_scores.amax(2, keepdim=True)
        if self._any_double:
            online_scores = forward(self.online.layers, next_obs)[-1][..., :-1]
            action_scores = torch.where(self._is_double, online_scores, action_scores)
        best_actions = action_scores.argmax(2, keepdim=True)
        return (outputs * self._head(best_actions)).sum(2, keepdim=True)

    def _head(self, actions: Tensor) -> Tensor:
        """Returns the coefficients that turn a network's outputs into these actions' Q-values."""
        rows = actions + self._head_offsets if self._any_dueling else actions
        return torch.embedding(self._heads, rows.squeeze(2))


def _head_matrix(num_actions: int, variant: Variant) -> Tensor:
    """Returns the matrix whose row a turns a network's outputs into Q(s, a)."""
    if not variant.dueling:
        return torch.eye(num_actions, num_actions + 1)
    # Q(s, a) = A(s, a) − mean A(s, ·) + V(s)
    centred_advantages = torch.eye(num_actions) - 1 / num_actions
    return torch.column_stack([centred_advantages, torch.ones(num_actions)])
