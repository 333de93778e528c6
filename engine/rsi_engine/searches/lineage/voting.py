"""Chooses a plan: the model writes several drafts, then votes until one has a clear lead."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rsi_engine.core import events

Item = dict[str, str]  # A family or an approach, as the text of each of its fields.
Plan = list[Item]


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
        self.asked = self._answered = 0

    def next_question(self) -> events.Consulted | None:
        """Asks for a draft or a vote. Returns None while waiting for answers, or once decided."""
        topic = f"{self.name} #{self.asked + 1}"
        context = {"fields": self.fields, "size": self.size, "family": self.family}
        if self.asked < self._draft_calls:
            return events.Consulted(topic=topic, template="plan", variables=context)
        # Ask for only as many votes at once as could be needed.
        has_room = self.asked - self._answered < self.lead - self._margin()
        is_voting = self._answered >= self._draft_calls and not self.is_decided
        if not (is_voting and has_room and self.asked < self._draft_calls + self.max_votes):
            return None
        # The drafts take turns to stand first, since models favour the first.
        order = list(enumerate(self._drafts, 1))
        order.sort(key=lambda pair: (pair[0] + self.asked) % len(self._drafts))
        return events.Consulted(topic=topic, template="vote", variables=context | {"drafts": order})

    def add_answer(self, answer: str) -> None:
        self._answered += 1
        if self._answered <= self._draft_calls:
            if (draft := self._read_draft(answer)) and draft not in self._drafts:
                self._drafts.append(draft)
        elif 1 <= (vote := _read_vote(answer)) <= len(self._drafts):
            self._votes[vote - 1] += 1

    @property
    def is_decided(self) -> bool:
        votes = self._answered - self._draft_calls
        is_over = len(self._drafts) < 2 or self._margin() >= self.lead or votes >= self.max_votes
        return votes >= 0 and self._answered == self.asked and is_over

    @property
    def winner(self) -> Plan:
        """Returns the draft with the most votes, or an empty plan if no draft could be read."""
        index = max(self._votes, key=self._votes.__getitem__, default=0)
        return self._drafts[index] if self._drafts else []

    def _margin(self) -> int:
        first, second, *_ = [*sorted(self._votes.values(), reverse=True), 0, 0]
        return first - second

    def _read_draft(self, answer: str) -> Plan:
        items: dict[str, Item] = {}
        for found in _json_objects(answer):
            given = {k.lower(): " ".join(str(value).split())[:400] for k, value in found.items()}
            if name := given.get(self.fields[0]):
                items.setdefault(name, {field: given.get(field, "") for field in self.fields})
        return list(items.values())[: self.size]


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Yields the innermost JSON objects, so that any wrapping, or a cut-off end, does no harm."""
    for found in re.finditer(r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}', text[:200_000]):
        with contextlib.suppress(ValueError, RecursionError):
            yield json.loads(found[0], strict=False)


def _read_vote(answer: str) -> int:
    labelled = re.findall(r"vote\W{0,8}(?:plan\W{0,3})?(\d{1,3})\b", answer, re.IGNORECASE)
    numbers = labelled or re.findall(r"\A\W*(?:plan *)?(\d{1,3})\W*\Z", answer, re.IGNORECASE)
    return int(numbers[-1]) if numbers else 0
