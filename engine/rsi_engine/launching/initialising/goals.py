"""Matches names and source text against the words of a user's `--goal`."""

import re
from collections.abc import Sequence

_STEM_CHARS = 5
_FILLER = {"and", "the", "for", "make", "faste", "fast", "speed", "slow", "with", "time", "bench"}


def words_of(text: str) -> set[str]:
    """Returns the stems of a text's words, so that `parsing` meets `parse_all` and `XmlParser`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    stems = (re.sub(r"(ing|ers?|ed|es|e|s)$", "", word.lower()) for word in words)
    return {stem[:_STEM_CHARS] for stem in stems if len(stem) > 2}


def matches(goal: str, text: str) -> int:
    """Counts the goal's words that a text has."""
    return len((words_of(goal) - words_of(" ".join(_FILLER))) & words_of(text))


def sample(names: Sequence[str], goal: str, count: int) -> list[str]:
    """Picks the names that best match the goal. Of too many, it takes some from all along."""
    best = max((matches(goal, name) for name in names), default=0)
    names = [name for name in names if matches(goal, name) == best]
    count = min(count, len(names))
    return [names[(2 * number + 1) * len(names) // (2 * count)] for number in range(count)]
