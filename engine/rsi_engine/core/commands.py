"""Defines the commands that a user can send to a running engine, from the app or the shell."""

from msgspec import Struct

from rsi_engine.config.spec import Budget


class _Command(Struct, frozen=True, tag_field="do", tag=str.lower):
    """A command's class name, in lower case, is its tag in stored runs, so it may not change."""


class Stop(_Command, frozen=True):
    """Ends the engine process, once the replies that are on their way have arrived."""


class Pause(_Command, frozen=True):
    """Stops new proposals until a `Continue`. Work that has begun is finished."""


class Continue(_Command, frozen=True):
    """Ends a pause."""


class Extend(_Command, frozen=True):
    """Adds to the run's budget."""

    budget: Budget


class Hint(_Command, frozen=True):
    """Adds the user's advice to every later prompt. Empty text withdraws the advice."""

    text: str


class Breed(_Command, frozen=True):
    """Makes the next proposal a child of this candidate."""

    parent: str


class Submit(_Command, frozen=True):
    """Makes the next proposal the user's own edit of this candidate."""

    parent: str
    code: str


Request = Breed | Submit
Command = Stop | Pause | Continue | Extend | Hint | Request
