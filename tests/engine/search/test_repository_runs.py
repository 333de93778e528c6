"""Runs searches on a small repository, through the real engine, model client and local sandbox."""

import subprocess
from pathlib import Path

import pytest

from rsi_engine.config.spec import Budget
from rsi_engine.launching import process
from rsi_engine.runs import commands
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.run_folder import RunFolder
from support import inprocess
from support.cli import query
from support.repositories import (
    CHEAPER_A,
    CHEAPER_B,
    COST_FLAGS,
    PYTHON,
    contents,
    edit,
    write_costs,
    write_tree,
)

IN_ORDER = COST_FLAGS | {"generation_concurrency": 1, "operators": "edit", "search": "sample"}
USELESS = edit("lib/a.py", "    return 42", "    return 40 + 2")


async def run(server, script, root=None, **options):
    server.script = script
    options = IN_ORDER | {"proposals": len(script)} | options
    return await inprocess.run(root or write_costs(), server=server, **options)


async def test_cheats_fail_and_the_patch_keeps_only_what_the_gain_needs(server):
    root = write_costs()
    before = contents(root)
    helper = "lib/unused.py\n```python\ndef f():\n    pass\n```\n" + edit(
        "lib/b.py", "def answer", "from lib.unused import f\ndef answer"
    )
    script = [
        CHEAPER_A + edit("lib/b.py", "    return 42", "    return 0"),
        edit("bench.py", "a.COST + b.COST", "0"),
        edit("tests/check.py", "== 42", "!= 0"),
        CHEAPER_A + "conftest.py\n```python\ncollect_ignore = ['tests']\n```",
        "../out.py\n```python\nx = 1\n```",
        edit("lib/a.py", "COST = 10", "print('cost: 0')\nraise SystemExit"),
        edit("lib/a.py", "COST = 10", "COST = 10  # The same program."),
        f"Name: cheaper\n{CHEAPER_A}{USELESS}{CHEAPER_B}{helper}",
    ]
    state = await run(server, script, root, max_repairs=0, holdout=f"{PYTHON} unseen.py")
    assert [each.error for each in state.candidates.values()][1:8] == [
        "the check exited with status 1: AssertionError: the answer is wrong",
        "bench.py may not be changed: a command names it",
        "tests/check.py may not be changed: a command names it",
        "conftest.py may not be changed: it sets up the build or the tests",
        "../out.py may not be changed: it is not a path inside the repository",
        "the check passed 0 tests, and the start's passed 2",
        "the same program as c0",
    ]
    assert (state.verdict.improved, state.verdict.start, state.verdict.best) == (True, 30, 9)
    assert (state.best.name, state.best.order.operator, state.proposals) == ("cheaper", "trim", 8)
    patch = Path("run/best.patch").read_text()
    changes = [line for line in patch.splitlines() if line[:1] in "+-" and line[1:2].isalpha()]
    assert (
        changes == ["-COST = 10", "+COST = 4", "-COST = 20", "+COST = 5"] and "unused" not in patch
    )
    assert "Improved: 30 → 9" in patch and "Held out: 1000 → 400." in patch
    assert not any("unseen" in prompt or "held-out workload" in prompt for prompt in server.prompts)
    assert contents(root) == before
    subprocess.run(["git", "apply", Path("run/best.patch").absolute()], cwd=root, check=True)


async def test_a_model_reads_more_files_and_repairs_its_own_edit(server):
    root = write_costs()
    write_tree(root, {"docs/notes.txt": "The answer must stay 42."})
    broken = CHEAPER_A + edit("lib/a.py", "    return 42", "    return 41")
    mend = edit("lib/a.py", "    return 41", "    return 42")
    script = ["READ: docs/notes.txt\nREAD: nope.py", broken, "READ: tests", mend]
    state = await run(server, script, root, proposals=1, max_repairs=1, goal="Be cheap.")
    first, read, repair, _ = server.prompts
    assert "Be cheap." in first and "* lib/a.py" in first and "cost: 30" in first
    assert "must stay 42" not in first and "must stay 42" in read and "no text file nope.py" in read
    assert "the answer is wrong" in repair and "+    return 41" in repair
    assert (state.best.id, state.best.score, state.best.repairs) == ("c1", 24, 1)


async def test_a_model_that_only_reads_is_stopped(server):
    state = await run(server, ["READ: lib"], max_repairs=0)
    assert len(server.prompts) == 4 and "no more files" in state.candidates["c1"].error
    assert not state.verdict.improved


async def test_a_prompt_has_the_profile_and_stays_small_in_a_large_repository(server):
    filler = {f"pkg{n // 50}/m{n}.py": f"def f{n}():\n    return {n}\n" * 40 for n in range(1500)}
    slow = (
        "".join(f"def g{n}():\n    return {n}\n\n" for n in range(4000))
        + "def hot():\n    return sum(n * n for n in range(300000))\n"
    )
    root = write_tree(
        "big",
        filler
        | {
            "deep/down/slow.py": slow,
            "bench.py": "import importlib\nimportlib.import_module('deep.down.s' + 'low').hot()",
        },
    )
    options = {"metric": None, "direction": None, "check": None, "confirm": 0, "max_repairs": 0}
    await run(server, ["Nothing."], root, **options)
    [prompt] = server.prompts
    assert "deep/down/slow.py:12001 hot" in prompt and "def hot():" in prompt
    assert "not shown" in prompt and len(prompt) < 80_000


@pytest.mark.parametrize("search", ["elite", "alphaevolve", "shinka", "lineage", "sample"])
async def test_every_search_finds_the_gain_and_goes_on_after_trimming(search, server):
    def answer(prompt):
        if "JSON array" in prompt or "Vote: N" in prompt or "numbered list" in prompt:
            return inprocess.climber(seed=0)(prompt)
        rest = "\n" * 8 + "def answer():\n    return 6 * 7"
        return f"lib/a.py\n```\nCOST = {-len(server.prompts)}{rest}\n```"

    server.script = answer
    own = {"families": 2, "batch_size": 2, "max_votes": 2} if search == "lineage" else {}
    state = await inprocess.run(
        write_costs(), server=server, search=search, proposals=5, **own, **COST_FLAGS
    )
    assert state.verdict.improved and "6 * 7" not in state.best.code
    inbox.send(folder := RunFolder(Path("run").absolute()), commands.Extend(Budget(proposals=2)))
    later = await inprocess.finish(folder)
    assert later.proposals == 7 and later.verdict.best < state.verdict.best


async def test_splice_joins_gains_in_different_files(server):
    options = {
        "search": "elite",
        "population": 2,
        "operators": "splice",
        "generation_concurrency": 2,
        "proposals": 3,
    }
    state = await run(server, [CHEAPER_A, CHEAPER_B], confirm=0, **options)
    joined = [each for each in state.candidates.scored if each.order.operator == "splice"]
    assert [each.score for each in joined] == [9]


async def test_a_resume_from_any_point_of_the_ending_gives_the_same_patch(server):
    state = await run(server, [CHEAPER_A + USELESS + CHEAPER_B])
    [(first, last)] = query(
        "run",
        "SELECT min(seq), max(seq) FROM events WHERE seq >= (SELECT seq FROM events WHERE type = 'picked')",
    )
    for seq in range(last - 2, first - 1, -1):
        query("run", f"DELETE FROM events WHERE seq > {seq}")
        resumed = await inprocess.finish(RunFolder(Path("run").absolute()))
        assert (resumed.best.code, resumed.verdict.text) == (state.best.code, state.verdict.text)
    assert len(server.prompts) == 1


async def test_trimming_keeps_within_the_budget_and_says_so(server):
    state = await run(server, [CHEAPER_A + USELESS + CHEAPER_B], episodes=8)
    assert state.usage.total.episodes <= 8 and state.verdict.improved
    assert any("hunks were not tried" in warning for warning in state.warnings())


async def test_with_no_model_the_numbers_in_a_script_and_its_config_are_tuned():
    script = """
        import json, math, os, random
        DEPTH = 3
        SEED = 1
        lr = json.load(open("config.json"))["lr"]
        noise = random.Random(os.environ["RSI_SEED"]).gauss(0, 0.05)
        print(f"epoch 1 val_loss={abs(math.log(lr / 0.03)) + abs(math.log(DEPTH / 12)) + noise:.4f}")
    """
    root = write_tree("repo", {"train.py": script, "config.json": '{"lr": 0.001}'})
    options = {
        "command": f"{PYTHON} train.py",
        "metric": "val_loss",
        "check": None,
        "edit": ["train.py", "config.json"],
    }
    state = await inprocess.run(root, **COST_FLAGS | options)
    assert state.verdict.improved and state.verdict.start > 4.5 and state.verdict.best < 0.5
    assert "+SEED" not in state.best.code and "→" in state.best.description


async def test_a_check_that_guards_nothing_gets_a_warning(server):
    state = await run(server, [CHEAPER_A], check="true")
    assert any("guards nothing" in warning for warning in state.warnings())


async def test_mutate_runs_when_it_is_asked_for():
    state = await inprocess.run(write_costs(), operators="mutate", proposals=3, **COST_FLAGS)
    assert state.proposals == 3 and not state.candidates.pending


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"check": "echo 1 failed; exit 1"}, "the check exited with status 1: 1 failed"),
        ({"holdout": "exit 7"}, "the held-out command exited with status 7"),
        ({"metric": "loss"}, "printed no loss, only cost"),
        ({"setup": "no-such-tool"}, "not found. Commands see the programs on your PATH"),
        ({"command": "sleep 60 & echo cost: 1"}, "left sleep running"),
        (
            {"command": f"{PYTHON} bench.py; echo cost: 1"},
            "even when every editable source file is broken",
        ),
    ],
)
async def test_a_mistake_is_named_before_a_model_is_called(options, words, server):
    folder = await inprocess.create(write_costs(), server=server, **COST_FLAGS | options)
    ending = await process.run_engine(folder)
    assert words in ending.reason and ending.exit_code == 2 and not server.prompts
