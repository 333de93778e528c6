"""What a repository's prompts cost under Anthropic's rules for caching, against no caching.

A scripted model makes 40 proposals, each in another place of a library of 60,000 characters.
"""

import asyncio

from benchmarks import report
from support import inprocess
from support.caching import CachingModel, write_library
from support.model_server import ModelServer
from support.repositories import COST_FLAGS


def main() -> None:
    with ModelServer() as server:
        server.script = model = CachingModel(server)
        options = COST_FLAGS | {"check": None, "edit": ["lib"], "api": "anthropic", "confirm": 0}
        asyncio.run(inprocess.run(write_library(), server=server, proposals=40, **options))
    share = f"{model.paid / model.uncached:.2f}× over {len(server.bodies)} calls"
    report("the price of input, against no caching", share, "0.5×")
