"""Replays an update as one CUDA graph: launching its many small kernels costs more than they do."""

import functools
from collections.abc import Callable, Collection

import torch
from torch import Tensor

Update = Callable[[Tensor], None]
_WARM_UPS = 3


def captured(
    update: Update, argument: Tensor, changed: Collection[Tensor], notify: Callable[[str], None]
) -> Update:
    """The graph, if it does to `changed` what `update` does; else `update`. They are put back."""
    before = [tensor.clone() for tensor in changed]

    def outcome(step: Callable[[], None]) -> list[Tensor]:
        for _ in range(_WARM_UPS):
            step()
        after = [tensor.clone() for tensor in changed]
        for tensor, old in zip(changed, before, strict=True):
            tensor.copy_(old)
        return after

    eager = outcome(lambda: update(argument))
    try:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            update(argument)
        replayed = outcome(graph.replay)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
    else:
        pairs = zip(eager, replayed, strict=True)
        if all(torch.allclose(ours, theirs, rtol=1e-4, atol=1e-6) for ours, theirs in pairs):
            return functools.partial(_replay, graph, argument)
        cause = "its result differs from the plain update's"
    notify(f"Training without a CUDA graph, which is slower: {cause}.")
    return update


def _replay(graph: torch.cuda.CUDAGraph, captured_argument: Tensor, argument: Tensor) -> None:
    captured_argument.copy_(argument)
    graph.replay()
