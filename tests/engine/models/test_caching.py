"""Checks that a repository's prompts are laid out, and sent, so that a provider's cache pays."""

from support import inprocess
from support.caching import CachingModel, write_library
from support.repositories import COST_FLAGS


async def test_a_repositorys_files_are_written_to_the_cache_once(server):
    server.script = model = CachingModel(server)
    options = COST_FLAGS | {"check": None, "operators": "edit", "confirm": 0, "edit": ["lib"]}
    state = await inprocess.run(
        write_library(), server=server, api="anthropic", proposals=8, **options
    )
    assert not state.candidates.failed and model.paid < 0.35 * model.uncached
    child = state.candidates["c8"]
    [changed] = [
        line[1:]
        for line in state.candidates.first_parent(child).code.split("\n")
        if line.startswith("+ ")
    ]
    prompts = [
        each for each in server.prompts if f"+{changed}\n" in each.partition("The change so far")[2]
    ]
    now = prompts[-1].partition("# Files, as they are now")[2].partition("# Other changes")[0]
    assert f"\n{changed}\n" in now
