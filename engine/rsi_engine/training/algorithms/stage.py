"""Defines a stage: one part of a training run or a lab, which can be stopped and resumed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rsi_engine.runs.events import Event
from rsi_engine.training.environments.vector_envs import Array

StateDict = Mapping[str, Array | Tensor]
"""Live arrays by checkpoint key. A resume fills them in place, so it works on any device."""
ProgressSpan = tuple[float, float]  # The share of the study done when a stage begins, and ends.


class StageResult(NamedTuple):
    """Holds what a finished stage returns, and the last events that it emits."""

    value: Any  # A checkpoint stores it, so it is made of numbers, tensors, lists and dicts.
    events: Sequence[Event] = ()


class Stage:
    """Defines what a session needs of a stage. One that saves nothing is repeated on a resume."""

    def state_dict(self) -> StateDict:
        """Returns the arrays that hold all of the stage's progress."""
        return {}

    def load(self, saved: Mapping[str, Tensor]) -> None:
        """Takes up the progress that `state_dict` once returned."""
        fill(self.state_dict(), saved)
        self.restore()

    def restore(self) -> None:
        """Rebuilds whatever depends on those arrays, once a resume has filled them."""

    def run(self) -> Iterator[list[Event]]:
        """Does the remaining work, and yields new events wherever a checkpoint may be taken."""
        yield []

    def result(self) -> StageResult:
        """Returns the result, once `run` has ended."""
        raise NotImplementedError


class FunctionStage(Stage):
    """Makes a stage of one function call, for work that is too short to need saving."""

    def __init__(self, function: Callable[[], StageResult]) -> None:
        self._function = function

    def result(self) -> StageResult:
        return self._function()


def fill(live: StateDict, saved: StateDict) -> None:
    """Copies saved arrays into live ones, which may have more rows, as an extended replay has.

    An array that an older checkpoint lacks, or holds more rows of, keeps its starting value.
    """
    for key in live.keys() & saved.keys():
        target = torch.as_tensor(live[key])
        source = torch.as_tensor(saved[key])
        if source.ndim == 0:
            target.copy_(source)
        elif len(source) <= len(target):
            target[: len(source)].copy_(source)
