"""Defines what a sandbox reports when it has sampled where a repository's command spends time."""

from msgspec import Struct


class Frame(Struct, frozen=True, array_like=True):
    """Names a line of the repository. Compiled code with no debug information has only a name."""

    function: str
    path: str
    line: int


class Stack(Struct, frozen=True):
    """Stands for the samples that found the same lines of the repository at work."""

    share: float  # Of all samples, from 0 to 1.
    frames: tuple[Frame, ...]  # The innermost comes first. Other code's frames are left out.
