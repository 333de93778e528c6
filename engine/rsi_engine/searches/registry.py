"""The searches by name."""

from typing import Any

import msgspec

from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.core.state import State
from rsi_engine.searches.alphaevolve import AlphaEvolve
from rsi_engine.searches.base import Search
from rsi_engine.searches.elite import EliteSearch
from rsi_engine.searches.lineage.search import Lineage
from rsi_engine.searches.sample import Sampling
from rsi_engine.searches.shinka import Shinka

SEARCHES: dict[str, type[Search[Any]]] = {
    "elite": EliteSearch,
    "alphaevolve": AlphaEvolve,
    "shinka": Shinka,
    "lineage": Lineage,
    "sample": Sampling,
}
SEARCH_SETTINGS = {name: search.Settings for name, search in SEARCHES.items()}


class Replayed:
    """The search that a log's first event names, told every later event but held-out scores."""

    current: Search[Any]

    def tell(self, event: Event, state: State) -> None:
        if state.study:
            return
        if isinstance(event, events.Started):
            kind = SEARCHES[event.spec.search]
            settings = msgspec.convert(event.spec.search_settings, kind.Settings)
            self.current = kind(settings, event.spec, event.task)
        elif not (isinstance(event, events.Measured) and event.panel == "heldout"):
            self.current.tell(event, state)
