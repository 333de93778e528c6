"""Tests that a user's templates work on a repository, and read only frozen views."""

import dataclasses
import re
import shutil
from pathlib import Path

import pytest

from rsi_engine.config.spec import Budget
from rsi_engine.launching import process
from rsi_engine.launching.planning import make_plan
from rsi_engine.proposing.prompts.views import Programs
from rsi_engine.runs import commands
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError
from support import inprocess
from support.cli import write
from support.repositories import CHEAPER_A, CHEAPER_B, COST_FLAGS, edit, write_costs
from support.search_driver import SearchDriver

RELEASED = Path(__file__).with_name("released_templates")
FOR_ONE_FILE = Path(__file__).parents[2] / "release" / "edit.md"
OPTIONS = COST_FLAGS | {"confirm": 0, "generation_concurrency": 1}


async def test_a_template_written_for_one_file_shows_a_repositorys_files(server):
    prompts = write("mine", edit_md=FOR_ONE_FILE.read_text(), repair_md="Mend {{ shown.code }}")
    server.script = ["READ: lib", edit("lib/a.py", "42", "43"), CHEAPER_A + edit("", "43", "42")]
    state = await inprocess.run(
        write_costs(), server=server, prompts=prompts, operators="edit", proposals=1, **OPTIONS
    )
    first, after_reading, repair = server.prompts
    assert first.startswith("My own prompt") and "lib/a.py\n```python\nCOST = 10" in first
    assert "each under the path of its file" in first
    assert after_reading.count("* lib/a.py") == first.count("* lib/a.py") + 1
    assert repair.startswith("Mend --- a/lib/a.py") and state.best.score == 24


async def test_a_new_prompt_alone_is_used_on_a_repository(server):
    server.script = [CHEAPER_A]
    prompts = write("mine", new_md="Improve on {{ parents[0].id }}")
    await inprocess.run(write_costs(), server=server, prompts=prompts, proposals=1, **OPTIONS)
    assert server.prompts == ["Improve on c0"]


async def test_repository_md_is_refused_with_a_step_that_works(server):
    prompts = shutil.copytree(RELEASED, Path("mine"))
    root = write_costs()
    with pytest.raises(
        UsageError, match=r"repository\.md is no longer a prompt.*edit\.md.*Copy it"
    ):
        make_plan(str(root), COST_FLAGS | {"prompts": prompts, "param": ["lib/a.py:COST"]})
    (prompts / "repository.md").rename(prompts / "edit.md")
    server.script = [CHEAPER_A, CHEAPER_A]
    for out, own in (("shipped", {}), ("own", {"prompts": prompts})):
        await inprocess.run(
            root, server=server, operators="edit", proposals=1, out=out, **OPTIONS, **own
        )
    shipped, own = (re.sub(r"`Description:` \(.*?\)", "", each) for each in server.prompts)
    assert shipped == own  # But for that wording, which the old copy has from its release.


async def test_a_stored_run_goes_on_with_its_repository_md(server):
    server.script = [CHEAPER_A, CHEAPER_B]
    await inprocess.run(write_costs(), server=server, operators="edit", proposals=1, **OPTIONS)
    folder = RunFolder(Path("run").resolve())
    shutil.copytree(RELEASED, folder.prompts, dirs_exist_ok=True)
    own = folder.prompts / "repository.md"
    own.write_text(f"As before.\n{own.read_text()}")
    inbox.send(folder, commands.Extend(Budget(proposals=1)))
    assert (await process.run_engine(folder)).status == "finished"
    assert server.prompts[1].startswith("As before.") and "COST = 20" in server.prompts[1]


def test_a_view_is_a_frozen_copy():
    driver = SearchDriver("elite")
    child = driver.order(parents=("c0",))
    start = Programs(driver.state, None, None, False, False)["c0"]
    assert [each.id for each in start.children] == [child]
    start.result.metrics["added"] = 1
    assert driver.state.candidates["c0"].metrics == {}
    with pytest.raises(dataclasses.FrozenInstanceError):
        start.name = "another"
