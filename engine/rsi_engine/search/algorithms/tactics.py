"""Asks the model for different tactics when a search has stalled, as AdaEvolve does."""

import collections
import re

from rsi_engine.proposing.replies.thinking import without_thinking
from rsi_engine.runs import events
from rsi_engine.runs.state.search_state import SearchState

_PATIENCE = 15  # The search has stalled after this many of a model's proposals with no new leader.
_MAX_TACTICS = 4
_TRIES_EACH = 2
_MAX_REMEMBERED = 12
_MAX_CHARS = 400
_TEMPLATE = "tactics"
_INTRODUCTION = "The search has stalled, so take up this tactic, even if it means a large change: "
_LIST_ITEM = re.compile(r"^ {0,2}(?:\d+[.)]|[-*•]) +(.+)$", re.MULTILINE)


def list_items(answer: str) -> list[str]:
    """Returns the items of the numbered or bulleted lists in a model's answer."""
    return [item.strip()[:_MAX_CHARS] for item in _LIST_ITEM.findall(answer)]


class Tactics:
    """Notices a plateau, asks about it, and hands each answer to two later proposals."""

    def __init__(self) -> None:
        self._stalled = 0
        self._questions = 0
        self._waiting = collections.deque[str]()
        self._earlier = collections.deque[str](maxlen=_MAX_REMEMBERED)

    def question(self, state: SearchState) -> events.Consulted | None:
        """Returns the question to ask now, if one is due and the budget leaves room to use it."""
        limit = state.budget.proposals
        is_ending = limit and limit - state.proposals < _TRIES_EACH
        if self._stalled < _PATIENCE or self._waiting or is_ending:
            return None
        return events.Consulted(
            topic=f"{_TEMPLATE} {self._questions + 1}",
            template=_TEMPLATE,
            candidates=tuple(each.id for each in state.evidence.contenders[:3]),
            variables={"tried": list(self._earlier), "size": _MAX_TACTICS},
        )

    def guided(self, guidance: str) -> str:
        """Adds the next tactic, if there is one, to a proposal's guidance."""
        if not self._waiting:
            return guidance
        return f"{guidance}\n\n{_INTRODUCTION}{self._waiting[0]}".strip()

    def tell(self, event: events.Event, state: SearchState) -> bool:
        """Follows the run. Returns whether the event is this class's own question or answer."""
        match event:
            case events.Consulted(template=template) if template == _TEMPLATE:
                self._stalled = 0
                self._questions += 1
                return True
            case events.Replied(candidate=None, purpose=purpose) if purpose == _TEMPLATE:
                tactics = list_items(without_thinking(event.text))[:_MAX_TACTICS]
                self._waiting += tactics * _TRIES_EACH
                self._earlier += tactics
                return True
            case events.Asked() if self._waiting and event.model:
                self._waiting.popleft()  # Every proposal of a model goes through `guided`.
            case events.Scored() | events.Failed() | events.Skipped():
                candidate = state.candidates[event.candidate]
                if candidate is state.leader:
                    self._stalled = 0
                elif candidate.order.model:
                    self._stalled += 1
        return False
