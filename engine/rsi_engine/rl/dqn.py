"""The DQN update, for a stack of learners that may each be a different variant."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from rsi_engine.config.study import DqnSettings
from rsi_engine.rl.batched_mlp import BatchedMLP, forward
from rsi_engine.rl.randomness import Purpose, generator


class Variant(NamedTuple):
    replay: bool = True
    target: Literal["hard", "soft", "none"] = "hard"
    double: bool = False
    dueling: bool = False


class Dqn:
    """A transition is a row: observation, next observation, action, reward, and whether it goes on.

    The network has one output for each action and a last one for the state's value. A dueling
    learner adds that value, and takes away the mean, so the best action is the same either way.
    """

    def __init__(
        self,
        learners: Sequence[tuple[int, Variant]],
        inputs: int,
        actions: int,
        settings: DqnSettings,
        device: torch.device,
    ) -> None:
        rngs = [generator(seed, Purpose.WEIGHTS) for seed, _ in learners]
        variants = [variant for _, variant in learners]
        self._settings, self._columns = settings, [inputs, inputs, 1, 1, 1]
        self.online = BatchedMLP(rngs, [inputs, *settings.hidden, actions + 1], device)
        self._target = self.online.weights.clone()
        self._target_layers = self.online.view(self._target)
        self._actions = actions

        plain = torch.eye(actions, actions + 1)
        dueling = torch.cat([torch.eye(actions) - 1 / actions, torch.ones(actions, 1)], 1)
        # Row a of a learner's head turns its outputs into Q(a).
        self._heads = torch.cat([dueling if each.dueling else plain for each in variants]).to(
            device
        )
        self._first_rows = (actions * torch.arange(len(variants), device=device)).view(-1, 1, 1)
        self._has_dueling = any(each.dueling for each in variants)
        self._doubles = torch.tensor([each.double for each in variants], device=device).view(
            -1, 1, 1
        )
        self._has_double = any(each.double for each in variants)
        pulls = [{"hard": 0.0, "soft": settings.tau, "none": 1.0}[each.target] for each in variants]
        self._pull = self.online.for_each_weight(pulls) if any(pulls) else None
        self._copied = self.online.for_each_weight([each.target == "hard" for each in variants])
        # A tensor, since wrapping a Python number costs more than the product.
        scale = (1 if settings.loss == "huber" else 2) / settings.batch_size
        self._slope_scale = torch.tensor(scale, device=device)
        self.errors = torch.zeros(len(variants), settings.batch_size, 1, device=device)
        """The last update's temporal differences."""

    def tensors(self) -> dict[str, Tensor]:
        return self.online.tensors() | {"target": self._target}

    def update(self, batch: Tensor) -> None:
        """It never waits for the device, and no shape changes, so a CUDA graph can hold it."""
        settings = self._settings
        seen, following, action, reward, goes_on = batch.split_with_sizes(self._columns, 2)
        future = self._value_of(following)
        activations = forward(self.online.layers, seen)
        head = self._head(action.long())
        wanted = torch.addcmul(reward, goes_on, future, value=settings.gamma)
        torch.sub((activations[-1] * head).sum(2, keepdim=True), wanted, out=self.errors)

        slope = self.errors.clamp(-1, 1) if settings.loss == "huber" else self.errors.clone()
        self.online.backward(activations, head.mul_(slope.mul_(self._slope_scale)))
        self.online.clip(settings.max_grad_norm)
        self.online.adam(settings.lr)
        if self._pull is not None:
            self._target.lerp_(self.online.weights, self._pull)

    def copy_to_hard_targets(self) -> None:
        self._target.lerp_(self.online.weights, self._copied)

    def _value_of(self, states: Tensor) -> Tensor:
        outputs = forward(self._target_layers, states)[-1]
        chooser = outputs[..., : self._actions]
        if not (self._has_double or self._has_dueling):
            return chooser.amax(2, keepdim=True)
        if self._has_double:
            online = forward(self.online.layers, states)[-1][..., : self._actions]
            chooser = torch.where(self._doubles, online, chooser)
        return (outputs * self._head(chooser.argmax(2, keepdim=True))).sum(2, keepdim=True)

    def _head(self, actions: Tensor) -> Tensor:
        rows = actions + self._first_rows if self._has_dueling else actions
        return torch.embedding(self._heads, rows.squeeze(2))
