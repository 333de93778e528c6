"""Checks tasks with fixed instances: which ones the search, the test and the report are given."""

import csv
import re
from pathlib import Path

import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.util.errors import UsageError
from support import inprocess
from support.cli import rsi, show, write
from support.noisy import replies, write_noisy

SETS = 'instances = "cases/s*.txt"\nvalidation_instances = "cases/v*"\nheldout_instances = ["cases/h0.txt", "cases/h1.txt"]'
NAMES = [f"{kind}{n}" for kind, size in (("s", 6), ("v", 4), ("h", 2)) for n in range(size)]
# Only the held-out instances reward the second number.
SCORER = """
    from pathlib import Path

    def evaluate(program, instance):
        first, second = program.weights()
        wanted = float(Path(instance).read_text())
        return -abs(first - wanted) - (100 * abs(second - 50) if "/h" in instance else abs(second - 1))
"""


def write_task(toml=SETS):
    write("task/cases", **{f"{name}_txt": str(3 + n / 100) for n, name in enumerate(NAMES)})
    program = "def weights():\n    return [1.0, 1.0]\n"
    return write("task", task_toml=toml, program_py=program, evaluate_py=SCORER)


def test_nothing_that_only_the_heldout_instances_reward_is_found():
    flags = ["--sandbox", "local", "--unconfined", "--operators", "tune", "--proposals", 3]
    printed = " ".join(rsi("run", write_task(), *flags, "--out", "run").stdout.split())
    shown = show("run")
    assert shown["verdict"]["improved"] and shown["verdict"]["n"] == 4
    assert "on 4 validation instances" in printed and "2 instances that the search never" in printed
    assert shown["best"]["score"] > -1 and shown["best"]["heldout"] < -4800
    assert all(each["status"] != "failed" for each in shown["candidates"])
    rsi("export", "run")
    with Path("run/export/scores.csv").open(encoding="utf-8-sig") as file:
        seen = {(row["panel"], row["seed"][:7]) for row in csv.DictReader(file)}
    assert seen == {("search", "cases/s"), ("heldout", "cases/h")}


@pytest.mark.parametrize("noise", ["0", "random.random()"], ids=["exact", "noisy"])
async def test_each_set_is_used_for_its_own_purpose_only(hill, monkeypatch, noise):
    toml = "instances = ['a', 'b', 3]\nvalidation_instances = ['v', 'w']\nheldout_instances = ['h']"
    scorer = f"import random\ndef evaluate(program, name):\n    open('calls', 'a').write(repr(name) + ' ')\n    return program.weights()[0] + {noise}"
    write(hill, task_toml=toml, evaluate_py=scorer)
    state = await inprocess.run(hill, proposals=12, concurrency=1)
    calls = "".join(Path("calls").read_text().replace("'3'", "c").replace("'", "").split())
    assert re.fullmatch("[abch]+[vw]+h*", calls) and state.verdict
    assert calls.count("h") == len(state.leaders.heldout)


@pytest.mark.usefixtures("hill")
async def test_the_best_of_several_on_the_validation_set_gets_a_wider_interval(server):
    scorer = "import random\ndef evaluate(program, name):\n    return program.VALUE + random.Random(program.NAME + name).random()"
    task = write_noisy(toml="instances = ['a']\nvalidation_instances = [1, 2, 3, 4]", scorer=scorer)
    widths = []
    for values in ([9.0], [9.0] + [0.0] * 5):
        server.script, server.bodies = replies(values), []
        options = {"proposals": len(values), "generation_concurrency": 1}
        state = await inprocess.run(task, f"run{len(values)}", server, **options)
        assert state.best.id == "c1"
        widths.append(state.verdict.high - state.verdict.low)
    assert widths[1] / widths[0] == pytest.approx(6.232 / 3.182, abs=0.01)


def test_a_task_saved_on_windows_names_the_same_instances():
    task = write_task()
    (task / "task.toml").write_bytes("\ufeffInstances = 'cases\\s*.txt'\r\n".encode())
    assert make_plan("task", {}).task.instances == tuple(f"cases/s{n}.txt" for n in range(6))


@pytest.mark.parametrize(
    ("toml", "options", "words"),
    [
        (
            'instances = "cases/*"\nheldout_instances = ["./cases/h0.txt"]',
            {},
            "in both instances and",
        ),
        ('instances = "a, b"', {}, "matches no file"),
        ('instances = "../*"', {}, "inside the task's folder"),
        ("instances = []", {}, "is empty"),
        ("instances = [1.5]", {}, "list of names, or a glob"),
        ("heldout_instances = ['a']", {}, "also needs instances"),
        ("instances = ['a']\nseeds = '0-3'", {}, "Remove seeds"),
        (SETS, {"seeds": "0-99"}, "takes no seeds"),
        (SETS, {"heldout_seeds": "6-9"}, "takes no seeds"),
    ],
)
def test_a_mistake_in_the_sets_is_named(toml, options, words):
    with pytest.raises(UsageError, match=words):
        make_plan(str(write_task(toml)), options)
