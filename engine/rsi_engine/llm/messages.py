"""Defines the request that is sent to a model, its reply, and two reasons for having none."""

from dataclasses import dataclass
from typing import NamedTuple


class Request(NamedTuple):
    """Holds what one call sends to a model, whatever the provider."""

    system: str
    prompt: str
    max_tokens: int
    temperature: float | None = None


@dataclass
class Reply:
    """Collects a model's answer as it streams in. A token count is 0 if the server gave none."""

    text: str = ""
    reasoning: str = ""
    finished: bool = False  # Every other field is copied to the `Replied` event, by its name.
    truncated: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = None


class CallRefused(Exception):
    """The model will not answer this prompt, though it may answer others."""


class OutOfBudget(Exception):
    """The run's budget does not allow another call to a model."""
