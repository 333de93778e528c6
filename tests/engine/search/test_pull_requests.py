"""Follows a search on a project with slow tests and a linter, to its report and its commit."""

import re
import shlex
import sys
from pathlib import Path

from support import inprocess
from support.cli import rsi
from support.repositories import (
    CHEAPER_A,
    COST_FLAGS,
    PYTHON,
    commit_all,
    edit,
    git,
    write_costs,
    write_tree,
)

IN_ORDER = COST_FLAGS | {"generation_concurrency": 1, "operators": "edit", "search": "sample"}
WRONG = edit("lib/a.py", "    return 42", "    return 41")


async def run(server, script, root, **options):
    server.script = script
    options = IN_ORDER | {"proposals": len(script), "max_repairs": 0} | options
    return await inprocess.run(root, server=server, **options)


async def test_a_slow_check_is_spent_only_on_a_candidate_that_would_lead(server):
    dearer = edit("lib/a.py", "COST = 10", "COST = 11")
    script = [dearer + WRONG, edit("lib/a.py", "COST = 10", "COST = 1") + WRONG, CHEAPER_A]
    state = await run(server, script, write_costs(), check=f"{COST_FLAGS['check']} && sleep 2.05")
    loser, wrong, winner = (state.candidates[id] for id in ("c1", "c2", "c3"))
    assert loser.result.is_unchecked and loser.score == 31
    assert wrong.status == "failed" and "the answer is wrong" in wrong.error
    assert state.best is winner and not winner.result.is_unchecked and state.verdict.improved


async def test_an_unchecked_runner_up_must_pass_the_check_to_win(server):
    root = write_costs()
    only_here = edit(
        "lib/a.py", "COST = 10", "import sys\nCOST = 9999 if 'unseen' in sys.argv[0] else 1"
    )
    script = [only_here, CHEAPER_A + WRONG]
    check = f"{COST_FLAGS['check']} && sleep 2.05"
    state = await run(server, script, root, check=check, holdout=f"{PYTHON} unseen.py")
    assert state.candidates["c2"].result.is_unchecked
    assert "the answer is wrong" in state.candidates["c2"].error
    assert state.best.id == "c0" and state.verdict.outcome == "refused"


async def test_a_patch_is_formatted_and_may_add_nothing_for_the_linter(server, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin:/bin")
    rules = "Write each cost as a whole number, and never as a sum."
    files = {
        "ruff.toml": "",
        "CONTRIBUTING.md": rules,
        "lib/a.py": "import re\n\nCOST = 10\n\n\ndef answer():\n    return 42\n",
    }
    root = write_tree(write_costs(), files)
    untidy = edit("lib/a.py", "COST = 10", "import os\nCOST=4") + edit(
        "lib/b.py", "COST = 20", "COST=5"
    )
    script = [untidy, edit("lib/a.py", "import os\n\nCOST = 4", "COST = 4")]
    state = await run(server, script, root, proposals=1, max_repairs=1)
    first, repair = server.prompts[:2]
    assert rules in first and "give ruff check nothing new" in first
    assert "`os` imported but unused" in repair and "`re` imported" not in repair
    # The project does not keep lib/b.py in the formatter's style, so that file is left as it is.
    assert "+COST = 4" in state.best.code and "+COST=5" in state.best.code
    style = next(each for each in state.verdict.findings if each.criterion == "style")
    assert (style.status, style.detail) == (
        "passed",
        "nothing new is found by ruff format, ruff check",
    )


async def test_the_report_and_the_commit_say_what_the_patch_still_does(server):
    root = write_costs()
    needless = edit("lib/b.py", "    return 42", "    return 6 * 7")
    script = [
        f"Description: halve <b>the</b> cost, @octo. Fixes #12\n{CHEAPER_A}",
        f"Description: Multiply out the answer.\n{needless}",
    ]
    await run(server, script, root)
    report = Path("run/report.md").read_text()
    assert report.startswith("# Improved\n\n30 → 24")
    assert "- Halve \\<b\\>the\\</b\\> cost, `@octo.` Fixes `#12.`" in report
    assert "Multiply" not in report and "`lib/a.py` (+1 −1)" in report
    assert "| check | passed |" in report and "in the local sandbox" in report
    rsi("apply", "run", "--branch", "cheaper")
    subject, _, body = git(root, "log", "-1", "--format=%B", "cheaper").partition("\n\n")
    assert subject == "Change COST to lower cost"
    assert body.startswith("Halve <b>the</b> cost, @ octo. Fixes # 12.\n\nImproved: 30 → 24")

    git(root, "switch", "--quiet", "cheaper")
    [command] = [line for line in report.splitlines() if line.startswith("rsi-tui verify")]
    _, _, *words = shlex.split(command)
    rsi("verify", root, *words, "--sandbox", "local", "--unconfined", "--out", "again")
    assert "- Change COST to lower cost" in Path("again/report.md").read_text()


async def test_siblings_get_their_own_hot_spots_and_the_prompt_has_each_of_them(server):
    padding = "".join(f"def unused{n}():\n    return {n}\n\n" for n in range(1700))
    loop = "def {}():\n    total = 0\n    for n in range(3_000_000):\n        total += n\n    return total  # {}\n"
    names = ("first", "second", "third")
    files = {f"deep/{name}.py": padding + loop.format(name, f"end of {name}") for name in names}
    files["bench.py"] = (
        f"import importlib\nfor name in {names}:\n    print(getattr(importlib.import_module('deep.' + name), name)())"
    )
    root = commit_all(write_tree("hot", files))
    options = {"metric": None, "direction": None, "check": None, "confirm": 0, "search": "elite"}
    await run(server, ["Nothing."] * 3, root, **options)
    assert all(f"# end of {name}" in server.prompts[0] for name in names)
    aims = {re.search(r"Begin with `(\w+)`", prompt)[1] for prompt in server.prompts}
    assert aims == set(names) and len(server.prompts[0]) < 80_000
