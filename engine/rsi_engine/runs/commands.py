"""Defines the commands that a user can send to a running engine, from the app or the shell."""

from msgspec import Struct

from rsi_engine.config.spec import Budget, Spec


class _Command(Struct, frozen=True, tag_field="do", tag=str.lower):
    """A command's class name, in lower case, is its tag in stored runs, so it may not change."""


class Stop(_Command, frozen=True):
    """Ends the engine process, once the replies that are on their way have arrived."""


class Pause(_Command, frozen=True):
    """Stops new proposals until a `Continue`. Work that has begun is finished."""


class Continue(_Command, frozen=True):
    """Ends a pause."""


class Extend(_Command, frozen=True):
    """Adds to the run's budget and, in a training run, to each seed's steps."""

    budget: Budget
    steps: int = 0


class Change(_Command, frozen=True):
    """Replaces a search's settings, as `text` describes. An engine reads it only as it starts."""

    spec: Spec
    text: str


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
    source: str = ""  # If a fork has inherited the program, this describes it.


Request = Breed | Submit
Command = Stop | Pause | Continue | Extend | Change | Hint | Request
