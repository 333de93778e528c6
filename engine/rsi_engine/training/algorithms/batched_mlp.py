"""Trains many small networks at once, with batched matrix products and no autograd."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam

from rsi_engine.training.environments.randomness import Stream, generator
from rsi_engine.util.errors import RunError, UsageError

Layers = list[tuple[Tensor, Tensor]]
"""Each layer has weights, shaped (learners, in, out), and biases, shaped (learners, 1, out)."""
NumpyLayers = list[tuple[NDArray[np.float32], NDArray[np.float32]]]
_ZERO = np.zeros((), np.float32)
_MAX_WEIGHT = 1e4
_MAX_BYTES = 16e9
_BYTES_PER_NUMBER = 4


class Diverged(RunError):
    """Reports that a learner's weights or errors blew up. Such a run cannot be resumed."""

    is_final = True

    def __init__(self, seed: int, steps: int) -> None:
        super().__init__(
            f"Training diverged: seed {seed}'s loss blew up by step {steps:,}. Start again with a "
            "lower --lr."
        )


def require_stable(has_diverged: NDArray[np.bool_], seeds: Sequence[int], steps: Any) -> None:
    """Raises for the first learner that has diverged. `steps` is one count, or one for each."""
    if has_diverged.any():
        learner = int(has_diverged.argmax())
        steps_of_each = np.broadcast_to(steps, len(seeds))
        raise Diverged(seeds[learner], int(steps_of_each[learner]))


class BatchedMLP:
    """Holds one network for each seed, with all of their weights in one flat tensor.

    Hidden layers are ReLU. With `tanh_gain` they are tanh, and start as PPO's usually do: with
    orthogonal weights, of which the last layer's have that size.
    """

    def __init__(
        self,
        seeds: Sequence[int],
        stream: Stream,
        widths: Sequence[int],
        device: torch.device,
        tanh_gain: float | None = None,
    ) -> None:
        self.is_tanh = tanh_gain is not None
        self._shapes = []  # Each layer's weights, and then its biases.
        rngs = [generator(seed, stream) for seed in seeds]
        drawn = []
        for inputs, outputs in itertools.pairwise(widths):
            bound = 1 / math.sqrt(inputs)  # As in `nn.Linear`.
            for rows in (inputs, 1):
                self._shapes.append((len(seeds), rows, outputs))
                drawn += [rng.uniform(-bound, bound, rows * outputs) for rng in rngs]
        self._cpu_weights = torch.from_numpy(np.concatenate(drawn, dtype=np.float32))
        self._numpy_layers = self.split_numpy(self._cpu_weights)
        if tanh_gain is not None:
            _make_orthogonal(self._numpy_layers, tanh_gain)
        self.weights = self._cpu_weights.to(device)
        self.grad = torch.zeros_like(self.weights)
        # Adam's state: the running means of the gradient and of its square, and the step count.
        self._mean = torch.zeros_like(self.weights)
        self._square = torch.zeros_like(self.weights)
        self._step = torch.zeros((), device=device)
        self.layers = self.split(self.weights)
        self._grad_layers = self.split(self.grad)
        self._transposed = [weights.transpose(1, 2) for weights, _ in self.layers]

    def state_dict(self, prefix: str = "") -> dict[str, Tensor]:
        """Returns the weights and Adam's state, under keys that start with `prefix`."""
        return {
            f"{prefix}weights": self.weights,
            f"{prefix}mean": self._mean,
            f"{prefix}square": self._square,
            f"{prefix}step": self._step,
        }

    def split(self, flat: Tensor) -> Layers:
        """Views a tensor that is laid out like `weights` as a list of layers."""
        pieces = flat.split_with_sizes([math.prod(shape) for shape in self._shapes])
        parts = [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return list(zip(parts[::2], parts[1::2], strict=True))

    def split_numpy(self, flat: Tensor) -> NumpyLayers:
        """Does as `split` does for a tensor on the CPU, but gives NumPy views."""
        return [(weights.numpy(), biases.numpy()) for weights, biases in self.split(flat)]

    def numpy_layers(self) -> NumpyLayers:
        """Returns the current layers for acting, which is faster in NumPy."""
        if self._cpu_weights is not self.weights:
            self._cpu_weights.copy_(self.weights)
        return self._numpy_layers

    def per_weight(self, values: Sequence[float]) -> Tensor:
        """Repeats each learner's value for each of its weights, laid out like `weights`."""
        numbers = np.array(values, np.float32)
        parts = [np.repeat(numbers, rows * columns) for _, rows, columns in self._shapes]
        return torch.from_numpy(np.concatenate(parts)).to(self.weights.device)

    def backward(self, activations: list[Tensor], output_grad: Tensor) -> None:
        """Fills `grad`, given `forward`'s result and the gradient of the loss at the outputs."""
        for depth in reversed(range(len(self.layers))):
            inputs = activations[depth]
            weight_grad, bias_grad = self._grad_layers[depth]
            torch.bmm(inputs.mT, output_grad, out=weight_grad)
            torch.sum(output_grad, 1, keepdim=True, out=bias_grad)
            if depth:
                output_grad = torch.bmm(output_grad, self._transposed[depth])
                if self.is_tanh:  # The derivative of tanh is 1 − tanh².
                    output_grad.addcmul_(output_grad * inputs, inputs, value=-1)
                else:  # The sign of a ReLU's output is its derivative.
                    output_grad.mul_(inputs.sign())

    def grad_norms(self) -> Tensor:
        """Returns the norm of each learner's gradient."""
        parts = itertools.chain(*self._grad_layers)
        part_norms = torch.stack([torch.linalg.vector_norm(part, dim=(1, 2)) for part in parts])
        norms: Tensor = torch.linalg.vector_norm(part_norms, dim=0)
        return norms

    def has_diverged(self) -> NDArray[np.bool_]:
        """Says for each learner whether its last layer has blown up or holds a NaN."""
        last_weights, _ = self.layers[-1]
        is_small = last_weights.abs().amax((1, 2)) < _MAX_WEIGHT
        return ~is_small.cpu().numpy()

    def clip_grad_norm(self, max_norm: float) -> None:
        """Scales down the gradient of each learner whose norm is above `max_norm`."""
        # If the joint norm is small enough, each learner's is. On a GPU, asking would mean a wait.
        if self.grad.is_cpu and self.grad.dot(self.grad).item() + 1e-3 < max_norm * max_norm:
            return
        scales = (max_norm / (self.grad_norms() + 1e-6)).clamp_(max=1).view(-1, 1, 1)
        for part in itertools.chain(*self._grad_layers):
            part.mul_(scales)

    def adam_step(self, lr: float | Tensor) -> None:
        """Takes one step, by torch's functional Adam. The `Adam` class would be far slower."""
        adam(
            params=[self.weights],
            grads=[self.grad],
            exp_avgs=[self._mean],
            exp_avg_sqs=[self._square],
            max_exp_avg_sqs=[],
            state_steps=[self._step],
            lr=lr,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0.0,
            fused=True,
            amsgrad=False,
            maximize=False,
        )


def _make_orthogonal(layers: NumpyLayers, last_gain: float) -> None:
    """Replaces random weights by orthogonal ones, and the biases by zeros, in place."""
    for depth, (weights, biases) in enumerate(layers, 1):
        gain = last_gain if depth == len(layers) else math.sqrt(2)
        left, _, right = np.linalg.svd(weights, full_matrices=False)
        weights[:] = gain * left @ right
        biases[:] = 0


def forward(layers: Layers, inputs: Tensor, *, tanh: bool = False) -> list[Tensor]:
    """Returns all the activations: the inputs, each hidden layer, and last the outputs."""
    activations = [inputs]
    for weights, biases in layers[:-1]:
        sums = torch.baddbmm(biases, activations[-1], weights)
        activations.append(_tanh_(sums) if tanh else sums.relu_())
    weights, biases = layers[-1]
    return [*activations, torch.baddbmm(biases, activations[-1], weights)]


def _tanh_(sums: Tensor) -> Tensor:
    if not sums.is_cpu:
        return sums.tanh_()
    array = sums.numpy()
    np.tanh(array, out=array)  # This is up to seven times as fast as torch's.
    return sums


def forward_numpy(
    layers: NumpyLayers, inputs: NDArray[Any], *, tanh: bool = False
) -> NDArray[np.float32]:
    """Returns only the outputs, for inputs that are shaped (learners, rows, features)."""
    for depth, (weights, biases) in enumerate(layers):
        if depth:
            inputs = np.tanh(inputs, out=inputs) if tanh else np.maximum(inputs, _ZERO, out=inputs)
        inputs = inputs @ weights
        inputs += biases
    return inputs


def check_memory(learners: int, widths: Sequence[int], batch: int, buffered: int = 0) -> None:
    """Raises if training would not fit. `buffered` counts the numbers in one learner's replay."""
    weights = sum(a * b for a, b in itertools.pairwise(widths))
    # A weight has about seven copies (its gradient, Adam's state, targets), an activation four.
    numbers_per_learner = 7 * weights + 4 * batch * sum(widths) + buffered
    needed = _BYTES_PER_NUMBER * learners * numbers_per_learner
    if needed > _MAX_BYTES:
        raise UsageError(
            f"This needs about {needed / 1e9:.0f} GB, and the limit is {_MAX_BYTES / 1e9:.0f}. "
            "Use fewer --seeds, or a smaller network, batch or buffer."
        )
