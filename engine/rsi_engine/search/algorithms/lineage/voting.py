"""Chooses a plan: the model writes several drafts, then votes until one has a clear lead."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rsi_engine.runs import events

Item = dict[str, str]  # A family or an approach, as the text of each of its fields.
Plan = list[Item]
_MAX_ANSWER_CHARS = 200_000
_MAX_FIELD_CHARS = 400
_INNERMOST_OBJECT = re.compile(r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}')
_LABELLED_VOTE = re.compile(r"vote\W{0,8}(?:plan\W{0,3})?(\d{1,3})\b", re.IGNORECASE)
_BARE_VOTE = re.compile(r"\A\W*(?:plan *)?(\d{1,3})\W*\Z", re.IGNORECASE)


@dataclass
class PlanVote:
    """Collects the drafts of one plan and the votes on them, and says what to ask next.

    A plan is up to `size` items, each with `fields`, of which the first names the item. It lists
    the approaches within `family`, or the families themselves if that is None.
    """

    name: str
    fields: tuple[str, ...]
    size: int
    family: Item | None
    lead: int
    max_votes: int

    def __post_init__(self) -> None:
        self._draft_calls = 2 * self.lead - 1
        self._drafts: list[Plan] = []
        self._votes = Counter[int]()
        self.asked = 0
        self._answered = 0

    def next_question(self) -> events.Consulted | None:
        """Asks for a draft or a vote. Returns None while waiting for answers, or once decided."""
        topic = f"{self.name} #{self.asked + 1}"
        context = {"fields": self.fields, "size": self.size, "family": self.family}
        if self.asked < self._draft_calls:
            return events.Consulted(topic=topic, template="plan", variables=context)
        if not self._needs_vote():
            return None
        # The drafts take turns to stand first, since models favour the first.
        order = list(enumerate(self._drafts, 1))
        order.sort(key=lambda pair: (pair[0] + self.asked) % len(self._drafts))
        return events.Consulted(topic=topic, template="vote", variables=context | {"drafts": order})

    def _needs_vote(self) -> bool:
        if self._answered < self._draft_calls or self.is_decided:
            return False
        if self.asked >= self._draft_calls + self.max_votes:
            return False
        # Only as many votes are asked for at once as could be needed.
        open_votes = self.asked - self._answered
        return open_votes < self.lead - self._margin()

    def add_answer(self, answer: str) -> None:
        """Takes the model's next answer, which is a draft until all are in, and then a vote."""
        self._answered += 1
        if self._answered <= self._draft_calls:
            draft = self._read_draft(answer)
            if draft and draft not in self._drafts:
                self._drafts.append(draft)
        else:
            vote = _read_vote(answer)
            if 1 <= vote <= len(self._drafts):
                self._votes[vote - 1] += 1

    @property
    def is_decided(self) -> bool:
        """Says whether every question has its answer, and no more votes are needed or allowed."""
        votes = self._answered - self._draft_calls
        if votes < 0 or self._answered != self.asked:
            return False
        return len(self._drafts) < 2 or self._margin() >= self.lead or votes >= self.max_votes

    @property
    def winner(self) -> Plan:
        """Returns the draft with the most votes, or an empty plan if no draft could be read."""
        if not self._drafts:
            return []
        index = max(self._votes, key=self._votes.__getitem__, default=0)
        return self._drafts[index]

    def _margin(self) -> int:
        """Returns by how many votes the leading draft is ahead of the next."""
        counts = [*sorted(self._votes.values(), reverse=True), 0, 0]
        return counts[0] - counts[1]

    def _read_draft(self, answer: str) -> Plan:
        items: dict[str, Item] = {}
        for found in _json_objects(answer):
            given = {key.lower(): _one_line(value) for key, value in found.items()}
            name = given.get(self.fields[0])
            if name:
                items.setdefault(name, {field: given.get(field, "") for field in self.fields})
        return list(items.values())[: self.size]


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Yields the innermost JSON objects, so that any wrapping, or a cut-off end, does no harm."""
    for found in _INNERMOST_OBJECT.finditer(text[:_MAX_ANSWER_CHARS]):
        with contextlib.suppress(ValueError, RecursionError):
            yield json.loads(found[0], strict=False)


def _one_line(value: Any) -> str:
    return " ".join(str(value).split())[:_MAX_FIELD_CHARS]


def _read_vote(answer: str) -> int:
    """Returns the number of the plan that an answer votes for, or 0 if it names none."""
    numbers = _LABELLED_VOTE.findall(answer) or _BARE_VOTE.findall(answer)
    return int(numbers[-1]) if numbers else 0
