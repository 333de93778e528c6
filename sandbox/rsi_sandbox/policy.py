"""Defines `Policy`, the base class of a program that plays a Gymnasium environment."""

import functools
from typing import Any


class Policy:
    """Chooses the actions of one episode. Override `act`; any method may be `async`."""

    def __init__(
        self, observation_space: Any = None, action_space: Any = None, *, instructions: str = ""
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.instructions = instructions

    def reset(self, *, seed: int | None = None) -> Any:
        """Start an episode. Sets `self.rng`, a NumPy generator."""
        self._rng_seed = seed
        vars(self).pop("rng", None)
        return _NO_OP

    @functools.cached_property
    def rng(self) -> Any:
        """Create the generator on first use: it costs ten steps, and most policies need none."""
        import numpy as np  # A late import lets the command line start without NumPy.

        return np.random.default_rng(vars(self).get("_rng_seed"))

    def act(self, observation: Any) -> Any:
        """Return the action to take."""
        raise NotImplementedError("Solution must define act(self, observation)")

    def close(self) -> Any:
        """End the episode."""
        return _NO_OP


class _AwaitableNoOp:
    """Lets both `super().reset()` and `await super().reset()` work."""

    def __await__(self) -> Any:
        return iter(())


_NO_OP = _AwaitableNoOp()
