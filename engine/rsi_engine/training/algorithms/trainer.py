"""Defines what `rsi-tui train` needs of an algorithm, and the greedy policies that it gives."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from rsi_engine.training.algorithms.batched_mlp import BatchedMLP, NumpyLayers, forward_numpy
from rsi_engine.training.algorithms.stage import StateDict
from rsi_engine.training.environments.normalising import scaled
from rsi_engine.training.environments.vector_envs import Array


class Policies(NamedTuple):
    """Holds a network for each learner, and how its observations are scaled.

    A network's first outputs are the action itself, or a score for each action.
    """

    layers: NumpyLayers
    mean: Array
    scale: Array
    limits: Array
    tanh: bool = False

    @classmethod
    def unscaled(cls, layers: NumpyLayers) -> "Policies":
        """Makes policies whose networks take observations as they are."""
        learners, features, _ = layers[0][0].shape
        mean = np.zeros((learners, 1, features), np.float32)
        limits = np.full(features, np.inf, np.float32)
        return cls(layers, mean, np.ones_like(mean), limits)

    def outputs(self, obs: Array) -> Array:
        """Runs each network on its own observations, shaped (learners, rows, features)."""
        inputs = scaled(obs, self.mean, self.scale, self.limits)
        return forward_numpy(self.layers, inputs, tanh=self.tanh)

    def select(self, learners: Array | list[int]) -> "Policies":
        """Returns a copy of these learners' policies."""
        layers = [(weights[learners], biases[learners]) for weights, biases in self.layers]
        return self._replace(layers=layers, mean=self.mean[learners], scale=self.scale[learners])

    def arrays(self) -> list[Array]:
        """Lists every array that has a row for each learner."""
        return [self.mean, self.scale, *(part for layer in self.layers for part in layer)]


class Trainer(Protocol):
    """Trains a learner for each seed, all together."""

    @property
    def seeds(self) -> Sequence[int]:
        """Returns each learner's seed."""

    @property
    def network(self) -> BatchedMLP:
        """Returns the networks that choose the actions."""

    @property
    def steps(self) -> int | Array:
        """Counts the steps that the learners have had, or that each has had."""

    def train_until(self, step: int) -> Iterator[None]:
        """Trains up to this step, and yields wherever a checkpoint may be taken."""

    def policies(self) -> Policies:
        """Returns the policies as they are now. More training may change the arrays."""

    def measures(self) -> dict[str, Array]:
        """Returns each learner's latest value for each curve, with NaN where there is none."""

    def state_dict(self) -> StateDict:
        """Returns the arrays that hold all of the progress."""

    def restore(self) -> None:
        """Rebuilds whatever depends on those arrays, once a resume has filled them."""
