"""What a viewer can ask of a live engine."""

from msgspec import Struct

from rsi_engine.config.spec import Budget


class _Command(Struct, frozen=True, tag_field="do", tag=str.lower):
    pass


class Stop(_Command, frozen=True):
    pass


class Pause(_Command, frozen=True):
    """Propose nothing more until `Continue`. Work in flight is finished."""


class Continue(_Command, frozen=True):
    pass


class Extend(_Command, frozen=True):
    budget: Budget


class Hint(_Command, frozen=True):
    """Advice for every later prompt. Empty text withdraws it."""

    text: str


class Breed(_Command, frozen=True):
    """The search's next slot goes to a child of this candidate."""

    parent: str


class Submit(_Command, frozen=True):
    """The search's next slot goes to the user's own version of this candidate."""

    parent: str
    code: str


Request = Breed | Submit
Command = Stop | Pause | Continue | Extend | Hint | Request
