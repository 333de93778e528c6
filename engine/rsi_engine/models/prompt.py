"""Defines a prompt, and what the dispatcher needs of whatever writes prompts."""

from typing import NamedTuple, Protocol

from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate


class Prompt(NamedTuple):
    """Holds a prompt's text, and the offsets up to which a provider should cache it."""

    text: str
    cache_points: tuple[int, ...]


class PromptSource(Protocol):
    """Writes a run's prompts. A `brief` prompt leaves out whatever it can do without."""

    @property
    def system(self) -> str:
        """Returns the system prompt."""

    def for_candidate(self, candidate: Candidate, purpose: str, brief: bool) -> Prompt:
        """Returns the prompt that asks for a candidate's code, or for its repair."""

    def for_question(self, question: events.Consulted, brief: bool) -> Prompt:
        """Returns the prompt for a question of the search's own."""
