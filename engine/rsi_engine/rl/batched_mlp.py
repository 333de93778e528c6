"""Many ReLU networks as one: a flat buffer of weights, batched products, and a backward pass."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Layers = list[tuple[Tensor, Tensor]]
"""Weights (learners, in, out) and biases (learners, 1, out)."""
HostLayers = list[tuple[NDArray[np.float32], NDArray[np.float32]]]
_ZERO = np.zeros((), np.float32)
_WILD_WEIGHT = 1e4
_relu_backward = torch.ops.aten.threshold_backward.default


class BatchedMLP:
    def __init__(
        self, rngs: Sequence[np.random.Generator], widths: Sequence[int], device: torch.device
    ) -> None:
        """Each learner's weights are drawn as `nn.Linear` draws them, from its own generator."""
        self.count = len(rngs)
        self._shapes = [
            (self.count, rows, out) for n, out in itertools.pairwise(widths) for rows in (n, 1)
        ]
        bounds = [1 / math.sqrt(n) for n in widths[:-1] for _ in range(2)]
        drawn = [
            rng.uniform(-bound, bound, shape[1:]).astype(np.float32).ravel()
            for shape, bound in zip(self._shapes, bounds, strict=True)
            for rng in rngs
        ]
        self._host = torch.from_numpy(np.concatenate(drawn))
        self._host_layers = self.host_view(self._host)
        self.weights = self._host.to(device)
        self.gradient = torch.zeros_like(self.weights)
        self._moments = [torch.zeros_like(self.weights) for _ in range(2)]
        self._step, self._one = torch.zeros((), device=device), torch.ones((), device=device)
        self.layers, self._gradients = self.view(self.weights), self.view(self.gradient)
        self._transposed = [weights.transpose(1, 2) for weights, _ in self.layers]

    def tensors(self) -> dict[str, Tensor]:
        return {
            "weights": self.weights,
            "mean": self._moments[0],
            "square": self._moments[1],
            "step": self._step,
        }

    def view(self, flat: Tensor) -> Layers:
        pieces = flat.split_with_sizes([math.prod(shape) for shape in self._shapes])
        parts = [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return list(zip(parts[::2], parts[1::2], strict=True))

    def host_view(self, flat: Tensor) -> HostLayers:
        return [(weights.numpy(), biases.numpy()) for weights, biases in self.view(flat)]

    def on_host(self) -> HostLayers:
        """For acting, which is quicker in NumPy. On the CPU it is the same memory."""
        if self._host is not self.weights:
            self._host.copy_(self.weights)
        return self._host_layers

    def for_each_weight(self, values: Sequence[float]) -> Tensor:
        """Each learner's value, in the place of each of its weights."""
        spread = [
            np.repeat(np.array(values, np.float32), rows * out) for _, rows, out in self._shapes
        ]
        return torch.from_numpy(np.concatenate(spread)).to(self.weights.device)

    def backward(self, activations: list[Tensor], slope: Tensor) -> None:
        """Fills `gradient`, given `forward`'s result and the loss's slope at the outputs."""
        for depth in reversed(range(len(self.layers))):
            below, (weights, biases) = activations[depth], self._gradients[depth]
            torch.bmm(below.mT, slope, out=weights)
            torch.sum(slope, 1, keepdim=True, out=biases)
            if depth:
                slope = _relu_backward(torch.bmm(slope, self._transposed[depth]), below, 0)

    def gradient_norms(self) -> Tensor:
        parts = [
            torch.linalg.vector_norm(part, dim=(1, 2)) for pair in self._gradients for part in pair
        ]
        norms: Tensor = torch.linalg.vector_norm(torch.stack(parts), dim=0)
        return norms

    def are_wild(self) -> NDArray[np.bool_]:
        """For each learner, whether its last layer has blown up or holds a NaN."""
        return ~(self.layers[-1][0].abs().amax((1, 2)) < _WILD_WEIGHT).cpu().numpy()

    def clip(self, most: float) -> None:
        # If all together are short enough, each is. Only on the CPU is asking free of a wait.
        if self.gradient.is_cpu and self.gradient.dot(self.gradient).item() + 1e-3 < most * most:
            return
        scales = (most / (self.gradient_norms() + 1e-6)).clamp_(max=1).view(-1, 1, 1)
        for weights, biases in self._gradients:
            weights.mul_(scales)
            biases.mul_(scales)

    def adam(self, rate: float) -> None:
        """The kernel behind `optim.Adam(fused=True)`, whose Python costs more than the step."""
        self._step.add_(self._one)
        mean, square = self._moments
        torch._fused_adam_(
            [self.weights], [self.gradient], [mean], [square], [], [self._step],
            lr=rate, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=1e-8,
            amsgrad=False, maximize=False,
        )  # fmt: skip


def forward(layers: Layers, inputs: Tensor) -> list[Tensor]:
    """The inputs, each hidden layer, and last the outputs."""
    activations = [inputs]
    for weights, biases in layers[:-1]:
        activations.append(torch.baddbmm(biases, activations[-1], weights).relu_())
    weights, biases = layers[-1]
    return [*activations, torch.baddbmm(biases, activations[-1], weights)]


def outputs_on_host(layers: HostLayers, inputs: NDArray[Any]) -> NDArray[np.float32]:
    for depth, (weights, biases) in enumerate(layers):
        inputs = (np.maximum(inputs, _ZERO, out=inputs) if depth else inputs) @ weights
        inputs += biases
    return inputs
