"""Runs an update as one CUDA graph, since launching its small kernels costs more than they do."""

import functools
from collections.abc import Callable, Collection

import torch
from torch import Tensor

Update = Callable[[Tensor], None]
_TRIAL_STEPS = 3


def capture(
    update: Update, argument: Tensor, state: Collection[Tensor], warn: Callable[[str], None]
) -> Update:
    """Returns a graph of `update` if both change `state` alike, or else `update` with a warning."""
    before = [tensor.clone() for tensor in state]

    def try_and_undo(step: Callable[[], None]) -> list[Tensor]:
        """Returns the state after a few steps, and puts the earlier state back."""
        for _ in range(_TRIAL_STEPS):
            step()
        after = [tensor.clone() for tensor in state]
        for tensor, old in zip(state, before, strict=True):
            tensor.copy_(old)
        return after

    eager = try_and_undo(lambda: update(argument))
    try:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            update(argument)
        graphed = try_and_undo(graph.replay)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
    else:
        pairs = zip(eager, graphed, strict=True)
        if all(torch.allclose(a, b, rtol=1e-4, atol=1e-6) for a, b in pairs):
            return functools.partial(_run_graph, graph, argument)
        cause = "its result differs from the plain update's"
    warn(f"Training without a CUDA graph, which is slower: {cause}.")
    return update


def _run_graph(graph: torch.cuda.CUDAGraph, captured_argument: Tensor, argument: Tensor) -> None:
    captured_argument.copy_(argument)
    graph.replay()
