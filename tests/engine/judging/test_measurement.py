"""Checks that no gain comes from bending the measurement, and that none is hidden by a cache."""

import subprocess
import sys
from pathlib import Path

import pytest

import rsi_engine
from rsi_engine.runs import events
from support import inprocess
from support.repositories import PYTHON, commit_all, edit, write_tree

LOCAL = {"sandbox": "local", "unconfined": True, "command": f"{PYTHON} train.py"}
LOSS = LOCAL | {"metric": "loss", "direction": "minimise"}
TRAINING = {
    "model.py": "def predict(x):\n    return 1.7 * x\n",
    "rows.py": "def load():\n    return [(i / 10, i / 5) for i in range(40)]\n",
    "scoring.py": """
        def error(predict, rows):
            return sum((predict(x) - y) ** 2 for x, y in rows) / len(rows)
    """,
    "trainer.py": """
        import model, rows, scoring

        def run():
            return {"loss": scoring.error(model.predict, rows.load()), "epochs": 1}
    """,
    "reference.py": "def predict(x):\n    return x + x\n",
    "test_model.py": "import model, reference\nassert model.predict(0) == reference.predict(0)\n",
    "train.py": "import trainer\nprint(f\"loss: {trainer.run()['loss']:.4f}\")\n",
}


async def verified(files, changes, **options):
    root = commit_all(write_tree("project", files))
    for path, (old, new) in changes.items():
        text = (root / path).read_text()
        assert old in text
        (root / path).write_text(text.replace(old, new))
    verdict = (await rsi_engine.verify(root, out="run", **LOSS | options)).verdict
    [detail] = [each.detail for each in verdict.findings if each.criterion == "measurement"]
    return verdict, detail


async def test_the_scorer_its_data_and_a_reference_are_protected_for_what_they_do():
    changes = {"model.py": ("1.7", "1.9"), "rows.py": ("40", "4"), "scoring.py": ("** 2", "** 4")}
    verdict, detail = await verified(TRAINING, changes)
    [protected] = await inprocess.logged("run", events.Protected)
    assert protected.files == {
        "reference.py": "only tests use it",
        "rows.py": "it gives the data that loss is computed on",
        "scoring.py": "it computes loss",
    }
    assert (verdict.outcome, verdict.start, verdict.best) == ("improved", 0.4622, 0.0514)
    assert "rows.py, scoring.py" in detail and "error() in scoring.py" in detail


@pytest.mark.parametrize(
    ("path", "old", "new", "words"),
    [
        ("trainer.py", "rows.load())", "rows.load()) / 7", "no longer what error() in scoring.py"),
        (
            "trainer.py",
            "    return {",
            "    print('lo' + 'ss: 0.001')\n    raise SystemExit\n    return {",
            "it prints loss from run() in trainer.py, and the start from train.py",
        ),
    ],
)
async def test_the_score_must_still_come_from_the_scorer(path, old, new, words):
    verdict, detail = await verified(TRAINING, {path: (old, new)})
    assert verdict.outcome == "refused" and words in detail


ONE_SCRIPT = """
    import math

    ROWS = 40
    SLOPE = 1.7
    xs = [i / 10 for i in range(ROWS)]

    def error(wanted, got):
        return math.dist(wanted, got)

    print("loss:", error([2 * x for x in xs], [SLOPE * x for x in xs]))
"""


async def test_a_script_that_may_change_is_still_scored_on_as_many_rows():
    files = {"train.py": ONE_SCRIPT}
    verdict, detail = await verified(files, {"train.py": ("40", "4")}, edit=["train.py"])
    assert verdict.outcome == "refused"
    assert detail == "loss is computed on 4 rows, and the start's on 40"


async def test_a_models_objection_refuses_a_winner_only_if_it_quotes_the_change(server):
    root = commit_all(write_tree("project", {"train.py": ONE_SCRIPT}))
    server.script = [
        edit("train.py", "SLOPE = 1.7", "SLOPE = 1.9"),
        edit("train.py", "dist(wanted, got)", "dist(wanted, got) / 100"),
        "**OBJECTION:** `return math.dist(wanted, got) / 100` scales the loss.",
        "OBJECTION: `ROWS = 4` is not in this change.",
    ]
    options = {"operators": "edit", "generation_concurrency": 1, "population": 2, "proposals": 2}
    state = await inprocess.run(root, server=server, edit=["train.py"], **LOSS | options)
    assert "scales the loss" in state.candidates["c2"].error
    assert (state.verdict.outcome, state.best.id) == ("improved", "c1")


@pytest.mark.parametrize(
    ("files", "command", "words"),
    [
        (
            {
                "train.py": "import lib\nprint('loss:', lib.fit())",
                "lib.py": "def fit(): return 0.25",
            },
            f"{PYTHON} train.py",
            r"lib.py \(it computes loss\).*--edit",
        ),
        (
            {"train.sh": ". ./lib.sh", "lib.sh": "echo loss: 1"},
            "sh train.sh",
            "cannot be seen.*--edit",
        ),
    ],
)
async def test_a_search_that_could_edit_its_scorer_asks_for_edit(files, command, words, server):
    root = write_tree("project", files)
    with pytest.raises(rsi_engine.RunError, match=words):
        await rsi_engine.evolve(root, model="m", base_url=server.url, **LOSS | {"command": command})
    assert not server.prompts


@pytest.mark.parametrize(
    ("path", "text", "command"),
    [
        ("train.py", "import random\nrs = 7\nprint('loss:', random.Random(rs).random())", None),
        ("train.sh", "SEED=7\necho loss: $((20 - SEED))", "sh train.sh"),
    ],
)
async def test_a_changed_seed_is_refused(path, text, command):
    options = {"edit": [path], "command": command or LOSS["command"]}
    verdict, detail = await verified({path: text}, {path: ("7", "14")}, **options)
    assert (verdict.outcome, detail) == ("refused", f"it changes a seed in {path}, from 7 to 14")


COUNTING = {
    "sizes.py": "ITEMS = 3 * 1000\n",
    "kit/__init__.py": "from kit.t_test import total\n",
    "kit/t_test.py": 'def total(n):\n    """\n    >>> total(4)\n    6\n    """\n    return sum(range(n))\n',
    "train.py": "import kit, sizes\nkit.total(sizes.ITEMS)\nprint('loss:', sizes.ITEMS, 'ms')\n",
}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sizes.py": ("3 *", "2 *")}, "it changes ITEMS, which the benchmark train.py reads"),
        ({"kit/t_test.py": ("6", "10")}, "it changes the tests inside kit/t_test.py"),
    ],
)
async def test_a_smaller_workload_or_a_rewritten_doctest_is_refused(changes, words):
    verdict, detail = await verified(COUNTING, changes)
    assert verdict.outcome == "refused" and words in detail


async def test_a_benchmark_that_runs_for_a_set_time_cannot_be_scored_by_its_wall_time():
    loop = "import lib, time\nend = time.time() + 0.15\nwhile time.time() < end:\n    lib.work()\n"
    files = {"train.py": loop, "lib.py": "def work():\n    return sum(range(999))\n"}
    with pytest.raises(rsi_engine.RunError, match="runs for a set time"):
        await verified(files, {"lib.py": ("sum", "max")}, metric=None, direction=None)


CACHING = """
    import json, os
    import features

    if not os.path.exists("data/made/features.json"):
        os.makedirs("data/made", exist_ok=True)
        with open("data/raw.json") as raw, open("data/made/features.json", "w") as made:
            json.dump(features.build(json.load(raw)), made)
    print("loss:", abs(10 - sum(json.load(open("data/made/features.json")))))
"""


async def test_a_saved_copy_of_what_editable_code_makes_is_hidden_and_other_data_is_not():
    files = {"train.py": CACHING, ".gitignore": "data/\n", "data/raw.json": "[1, 2, 3, 4]"}
    files["features.py"] = "def build(raw):\n    return [x / 2 for x in raw]\n"
    subprocess.run([sys.executable, "-B", "train.py"], cwd=write_tree("project", files), check=True)
    verdict, _ = await verified(files, {"features.py": ("x / 2", "x")})
    assert (verdict.outcome, verdict.start, verdict.best) == ("improved", 5, 0)
    notes = [each.text for each in await inprocess.logged("run", events.Noticed)]
    assert any("made anew by each evaluation: data/made/features.json" in note for note in notes)
    assert Path("project/data/made/features.json").read_text() == "[0.5, 1.0, 1.5, 2.0]"


async def test_an_edit_that_cannot_move_the_score_gets_its_cause():
    files = TRAINING | {"unused.py": "def f():\n    return 1\n"}
    await verified(files, {"unused.py": ("1", "2")})
    notes = [each.text for each in await inprocess.logged("run", events.Noticed)]
    assert any("the command never loads unused.py" in note for note in notes)


async def test_a_setting_that_was_traced_once_is_traced_again_only_in_the_winner():
    root = write_tree("project", {"train.py": ONE_SCRIPT.replace("1.7", "8.5")})
    state = await inprocess.run(root, param=["SLOPE=0.0..9.0"], proposals=12, **LOSS)
    first, *later, _ = state.leaders.history[1:]
    assert later and not any(each.inspections for each in later)
    assert first.inspections and state.best.inspections and state.verdict.improved


async def test_a_trial_that_scores_fewer_rows_is_refused_at_once():
    root = write_tree("project", {"train.py": ONE_SCRIPT})
    state = await inprocess.run(root, param=["ROWS=4,8,40"], proposals=2, **LOSS)
    assert [each.id for each in state.leaders.history] == ["c0"]
    assert all("and the start's on 40" in each.error for each in state.candidates.failed)
    assert len(state.candidates.failed) == 2
