"""Language models: what is sent to them, what comes back, and what it costs."""

from dataclasses import dataclass
from typing import NamedTuple


class Request(NamedTuple):
    system: str
    prompt: str
    max_tokens: int
    temperature: float | None = None


@dataclass
class Reply:
    """Filled in as the pieces arrive. Token counts are 0 where the server gave none."""

    text: str = ""
    reasoning: str = ""
    finished: bool = False
    truncated: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = None


class CallRefused(Exception):
    """The model will not answer this prompt, though it may answer others."""


class OutOfBudget(Exception):
    """The run may not start another call."""
