"""One step of a plan: the model drafts it several times, then votes until one draft leads."""

import json
import re
from collections import Counter
from typing import Any

from rsi_engine.core import events

Draft = list[dict[str, str]]


class Ballot:
    def __init__(
        self,
        name: str,
        fields: tuple[str, ...],
        size: int,
        lead: int,
        most_votes: int,
        context: dict[str, Any],
    ) -> None:
        """A draft is `size` items, each with `fields`. The first field names the item."""
        self.name = name
        self._fields, self._size, self._lead, self._most_votes = fields, size, lead, most_votes
        self._variables = {"fields": fields, "size": size, **context}
        self._samples = 2 * lead - 1
        self._drafts: list[Draft] = []
        self._tally = Counter[int]()
        self.asked = self._answered = 0

    def question(self) -> events.Consulted | None:
        """None while answers are awaited, or once it is decided."""
        topic = f"{self.name} #{self.asked + 1}"
        if self.asked < self._samples:
            return events.Consulted(topic=topic, template="plan", variables=self._variables)
        # Only as many votes at once as could be needed.
        has_room = self.asked - self._answered < self._lead - self._margin()
        may_vote = self._answered >= self._samples and self.asked < self._samples + self._most_votes
        if may_vote and has_room and not self.is_decided:
            # The drafts take turns to stand first, since models favour the first.
            order = sorted(
                enumerate(self._drafts, 1), key=lambda d: (d[0] + self.asked) % len(self._drafts)
            )
            return events.Consulted(
                topic=topic, template="vote", variables=self._variables | {"drafts": order}
            )
        return None

    def take(self, answer: str) -> None:
        self._answered += 1
        if self._answered <= self._samples:
            if (draft := self._read(answer)) and draft not in self._drafts:
                self._drafts.append(draft)
        elif 1 <= (vote := _vote_in(answer)) <= len(self._drafts):
            self._tally[vote - 1] += 1

    @property
    def is_decided(self) -> bool:
        votes = self._answered - self._samples
        is_clear = len(self._drafts) < 2 or self._margin() >= self._lead
        return (
            votes >= 0 and self._answered == self.asked and (is_clear or votes >= self._most_votes)
        )

    @property
    def winner(self) -> Draft:
        """Empty if no draft could be read."""
        return (
            self._drafts[max(self._tally, key=self._tally.__getitem__, default=0)]
            if self._drafts
            else []
        )

    def _margin(self) -> int:
        first, second, *_ = [*sorted(self._tally.values(), reverse=True), 0, 0]
        return first - second

    def _read(self, answer: str) -> Draft:
        named: dict[str, dict[str, str]] = {}
        for found in _objects_in(answer):
            given = {
                str(key).lower(): " ".join(str(value).split())[:400] for key, value in found.items()
            }
            if given.get(self._fields[0]):
                named.setdefault(
                    given[self._fields[0]], {f: given.get(f, "") for f in self._fields}
                )
        return list(named.values())[: self._size]


def _objects_in(text: str) -> list[dict[Any, Any]]:
    """The innermost JSON objects, so that any wrapping, and a cut-off end, do no harm."""
    objects = []
    for found in re.finditer(r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}', text[:200_000]):
        try:
            objects.append(json.loads(found[0], strict=False))
        except (ValueError, RecursionError):
            continue
    return objects


def _vote_in(answer: str) -> int:
    said = re.findall(r"vote\W{0,8}(?:plan\W{0,3})?(\d{1,3})\b", answer, re.IGNORECASE)
    numbers = said or re.findall(r"\A\W*(?:plan *)?(\d{1,3})\W*\Z", answer, re.IGNORECASE)
    return int(numbers[-1]) if numbers else 0
