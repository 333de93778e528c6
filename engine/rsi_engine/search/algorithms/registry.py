"""Lists the searches by the names that `--search` takes."""

from typing import Any

from rsi_engine.search.algorithms.alphaevolve import AlphaEvolve
from rsi_engine.search.algorithms.base import Search
from rsi_engine.search.algorithms.elite import EliteSearch
from rsi_engine.search.algorithms.lineage.search import Lineage
from rsi_engine.search.algorithms.sample import Sampling
from rsi_engine.search.algorithms.shinka import Shinka

SEARCHES: dict[str, type[Search[Any]]] = {
    "elite": EliteSearch,
    "alphaevolve": AlphaEvolve,
    "shinka": Shinka,
    "lineage": Lineage,
    "sample": Sampling,
}
SEARCH_SETTINGS = {name: search.Settings for name, search in SEARCHES.items()}
