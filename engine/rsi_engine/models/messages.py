"""Defines the request that is sent to a model, its reply, and the reasons for having none."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol


class Checkout(Protocol):
    """Gives a coding agent the files of one candidate, and reads back what it did to them."""

    def write(self, folder: Path) -> None:
        """Writes the candidate's files into the folder."""

    def changes(self, folder: Path) -> str:
        """Returns a patch to the files as they were written, or raises `InvalidProgram`."""


class AgentJob(NamedTuple):
    """Identifies one run of a coding agent, by a `key` that is the same again after a resume."""

    key: str
    checkout: Checkout | None  # It is None for a question, which the agent answers in words.


class Request(NamedTuple):
    """Holds what one call sends to a model, whatever the provider."""

    system: str
    prompt: str
    max_tokens: int
    temperature: float | None = None
    effort: str | None = None
    cache_points: tuple[int, ...] = ()  # Later prompts repeat this one up to each of these offsets.
    job: AgentJob | None = None


@dataclass
class Reply:
    """Collects a model's answer as it streams in. A token count is 0 if the server gave none."""

    text: str = ""
    reasoning: str = ""
    finished: bool = False  # Every other field is copied to the `Replied` event, by its name.
    truncated: bool = False
    refused: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    dollars: float | None = None
    is_upper_bound: bool = False
    diff: str | None = None
    failure: str | None = None


@dataclass
class Stream:
    """Shows how far a call has got, while it is open and after it has failed."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    characters: int = 0
    may_be_billed: bool = False
    has_begun: bool = False  # Whether any part of a reply has come.
    most_at_once: int = 0  # The most calls to its model that were open while it was.
    has_ended: bool = False  # Whether the server sent all that it meant to, its usage included.


class CallRefused(Exception):
    """The model's server will not take this request, though it may take others."""


class ContentRefused(CallRefused):
    """A filter or a limit rejected what the prompt or the reply holds, so the proposal fails."""


class OutOfBudget(Exception):
    """The run's budget does not allow another call to a model."""
