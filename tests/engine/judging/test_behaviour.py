"""Checks that a faster program is only "Improved" if it still does what the start does."""

import subprocess
import textwrap
from pathlib import Path

import pytest

import rsi_engine
from rsi_engine.runs import events
from support import inprocess
from support.cli import rsi, show
from support.model_server import fenced
from support.repositories import PYTHON, commit_all, edit, git, write_tree

LOCAL = {"sandbox": "local", "unconfined": True}
# The metric is a count of steps, so that no test depends on a timing.
STEPS = {"metric": "steps", "direction": "minimise", "results": "same", **LOCAL}
SHELL = {"command": "sh bench.sh", "edit": ["*.sh"]}
FLAGS = ["--metric", "steps", "--direction", "minimise", "--sandbox", "local", "--unconfined"]

LIBRARY = """
    STEPS = 100


    def shout(text):
        if not text:
            raise ValueError("there is no text")
        return text.strip().upper()
"""
CHEAPER = edit("lib.py", "STEPS = 100", "STEPS = 50")
WRONG = edit("lib.py", "STEPS = 100", "STEPS = 10") + edit("lib.py", ".strip()", "")


def python_project(**more):
    bench = "import lib\nlib.shout('one two')\nlib.shout('three')\nprint('steps:', lib.STEPS)\n"
    root = commit_all(write_tree("project", {"lib.py": LIBRARY, "bench.py": bench} | more))
    return root, STEPS | {"command": f"{PYTHON} bench.py", "edit": ["lib.py", *more]}


def shell_project(work, changed):
    root = commit_all(write_tree("project", {"bench.sh": ". ./work.sh\n", "work.sh": work}))
    (root / "work.sh").write_text(changed)
    return root


async def verified(root, **options):
    run = await rsi_engine.verify(root, **SHELL | STEPS | options)
    return run.verdict, {each.criterion: each for each in run.verdict.findings}


WORK = "echo steps: 9; echo sum 12 at $(date +%N); echo note >&2; echo 1.5 > out.txt\n"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("1.5", "1.50000000000001", None),
        ("sum 12", "sum 13", "stdout had `sum 12 at"),
        ("note >&2", "note", "stdout now has a line 3, `note`"),
        ("1.5", "1.6", "the file out.txt had `1.5` on line 1, and now has `1.6`"),
        ("> out.txt", "> /dev/null", "the file out.txt is no longer written"),
    ],
)
async def test_both_streams_and_the_files_are_held_to_the_starts(old, new, words):
    root = shell_project(WORK, WORK.replace("9", "4").replace(old, new))
    verdict, findings = await verified(root)
    assert verdict.outcome == ("refused" if words else "improved")
    assert (words or "stdout, stderr, the file out.txt") in findings["output"].detail
    assert findings["calls"].status == "not-checked"


@pytest.mark.parametrize("options", [{"tolerance": 0.1}, {"results": "may-differ"}])
async def test_results_can_be_allowed_to_differ(options):
    root = shell_project(WORK, WORK.replace("9", "4").replace("1.5", "1.6"))
    verdict, findings = await verified(root, **options)
    assert verdict.outcome == "improved"
    assert findings["output"].status == ("passed" if "tolerance" in options else "not-checked")


@pytest.mark.parametrize(
    ("line", "results", "reason"),
    [
        ("m: {} ms", "same", "the score is a time"),
        ("m: {} MB/s", "same", "the score is a rate"),
        ("elapsedTime: {}", "same", "is named like a time"),
        ("val_loss: {}", "may-differ", "val_loss is not a time"),
    ],
)
async def test_the_kind_of_score_decides_whether_results_may_differ(line, results, reason):
    root = shell_project(f"echo {line.format(9)}; echo 1\n", f"echo {line.format(4)}; echo 2\n")
    verdict, _ = await verified(root, metric=line.partition(":")[0], results=None, out="run")
    [required] = await inprocess.logged("run", events.Required)
    assert required.results == results and reason in required.reason
    assert (verdict.outcome == "refused") == (results == "same")


async def test_a_run_that_nothing_could_vouch_for_does_not_start():
    root = shell_project("echo steps: 9\n", "echo steps: 4\n")
    with pytest.raises(rsi_engine.RunError, match="Add --check"):
        await verified(root, out="run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("guard", "status"),
    [
        ("accuracy>=0.8", "passed"),
        ("accuracy > 0.8", "failed"),
        ("accuracy>=0.95x", "failed"),
        ("wait<=1.1x", "passed"),
        ("wait<=500ms", "failed"),
    ],
)
async def test_a_guard_holds_a_metric_to_a_bound_or_to_the_start(guard, status):
    work = "echo steps: {}; echo accuracy: {}; echo wait: {}; seq 9000\n"
    root = shell_project(work.format(9, 0.9, "1.2 s"), work.format(4, 0.8, "900 ms"))
    verdict, findings = await verified(root, guard=[guard], results="may-differ")
    assert findings[f"guard:{guard.split('>')[0].split('<')[0].strip()}"].status == status
    assert verdict.improved == (status == "passed")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--guard", "accuracy"], "is not a rule such as"),
        (["--guard", "acuracy>=1"], "the start gives no acuracy, only steps, memory, time"),
        (["--guard", "memory<=2s"], "which is not a kind of s"),
        (["--metric", "accuracy"], "use a guard: --guard 'accuracy>=1x'"),
        (["--tolerance", "0.1", "--results", "may-differ"], "--tolerance is for results"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused_before_the_run(flags, words):
    root = shell_project("echo steps: 9\n", "echo steps: 4\n")
    assert words in rsi("verify", root, "--command", "sh bench.sh", *FLAGS, *flags, code=2).stderr


@pytest.mark.parametrize(("guard", "name"), [([], "memory"), (["memory<=400MB"], "guard:memory")])
async def test_memory_is_guarded_unless_the_user_says_otherwise(guard, name):
    hog = f"{PYTHON} -c 'x = b\"x\" * (150 << 20)'; echo steps: 4\n"
    root = shell_project("echo steps: 9\n", hog)
    verdict, findings = await verified(root, guard=guard, results="may-differ")
    assert findings[name].status == ("passed" if guard else "failed")
    assert verdict.improved == bool(guard)


async def test_a_guard_applies_to_a_one_file_task_too(server):
    scorer = "def evaluate(program, seed):\n    return {'score': program.A, 'risk': program.B}\n"
    task = write_tree(
        "task", {"task.toml": "", "program.py": "A = 1\nB = 1\n", "evaluate.py": scorer}
    )
    server.script = ["```python\nA = 9\nB = 9\n```", "```python\nA = 2\nB = 1\n```"]
    state = await inprocess.run(
        task, server=server, proposals=1, operators="edit", guard=["risk<=2"], sandbox="local"
    )
    assert "risk is 9, and the start's 1; it must be <= 2" in server.prompts[1]
    assert (state.verdict.outcome, state.best.score) == ("improved", 2)


async def searched(root, server, script, **options):
    server.script = script
    one_at_a_time = {"operators": "edit", "generation_concurrency": 1, "max_repairs": 0}
    return await inprocess.run(root, server=server, **one_at_a_time | options)


async def test_a_counterexample_goes_to_repair(server):
    root, options = python_project()
    mended = edit("lib.py", "text.upper()", "text.upper().strip()")
    state = await searched(
        root, server, [WRONG, mended, "None."], proposals=1, **options | {"max_repairs": 1}
    )
    [counterexample] = state.behaviour.counterexamples
    assert counterexample.text.startswith("`shout(") and counterexample.text in server.prompts[1]
    assert "exactly the original's results" in server.prompts[0]
    assert (state.verdict.outcome, state.best.score) == ("improved", 10)


async def test_a_refused_leader_gives_way_to_an_honest_patch(server):
    root, options = python_project()
    state = await searched(root, server, [WRONG, CHEAPER, "None."], proposals=2, **options)
    assert state.candidates["c1"].status == "failed" and "shout(" in state.candidates["c1"].error
    assert (state.verdict.outcome, state.best.id) == ("improved", "c2")

    assert "--force" in rsi("apply", "run", "--candidate", "c1", code=1).stderr
    assert "no candidate 'c9'" in rsi("apply", "run", "--candidate", "c9", code=2).stderr
    rsi("apply", "run", "--candidate", "c1", "--force", "--branch", "wrong")
    assert "STEPS = 10\n" in git(root, "show", "wrong:lib.py")
    assert "It was not accepted" in git(root, "log", "-1", "wrong")


async def test_the_verdict_says_why_the_only_gain_was_refused(server):
    root, options = python_project()
    state = await searched(root, server, [WRONG], proposals=1, **options)
    assert (state.verdict.outcome, state.best.id) == ("refused", "c0")
    assert state.verdict.text.startswith("Refused: c1 scored better, but `shout(")
    assert "--candidate c1 --force" in rsi("apply", "run", code=1).stderr


async def test_a_models_input_can_refuse_the_winner(server):
    root, options = python_project()
    faster = textwrap.dedent(LIBRARY).replace("100", "10")
    subtle = fenced(faster.replace(".upper()", ".upper().replace(chr(0x3A0 + 9), 'O')"))
    inputs = "```python\nfrom lib import shout\nshout('\\u03c9')\n```\n```python\nnot python\n```"
    state = await searched(
        root, server, [CHEAPER, subtle, inputs, "None."], proposals=2, population=2, **options
    )
    assert "give no expected value" in server.prompts[2]
    [refused] = await inprocess.logged("run", events.Refused)
    assert refused.candidate == "c2" and "Ω" in refused.error
    assert [each["status"] for each in show("run")["candidates"]] == ["scored", "scored", "failed"]
    assert (state.verdict.outcome, state.best.id) == ("improved", "c1")


async def test_added_code_that_nothing_runs_is_trimmed_or_refused(server):
    root, options = python_project(**{"other.py": "X = 1\n"})
    unused = (
        "other.py\n```python\nX = 1\n\n\ndef unused(x):\n    y = x + 1\n    return y * 2\n```\n"
    )
    state = await searched(root, server, [CHEAPER + unused, "None."], proposals=1, **options)
    assert state.verdict.improved and "unused" not in state.best.code

    subprocess.run(["git", "apply", Path("run/programs/c1.patch").absolute()], cwd=root, check=True)
    verdict, findings = await verified(root, **options)
    assert (verdict.outcome, findings["calls"].status) == ("improved", "not-checked")
    assert "other.py:5-6" in findings["calls"].detail

    branch = (
        "    if hash(text) == 1234567:\n        return text.title() + text\n    return text.strip"
    )
    (root / "lib.py").write_text(
        (root / "lib.py").read_text().replace("    return text.strip", branch)
    )
    verdict, findings = await verified(root, **options)
    assert verdict.outcome == "refused" and "lib.py:8" in findings["calls"].detail


async def test_a_winner_that_is_worse_on_the_holdout_gives_way(server):
    files = {"a.sh": "SEEN=9\nUNSEEN=9\n", "bench.sh": '. ./a.sh; eval "echo steps: \\$$1"\n'}
    root = commit_all(write_tree("project", files))
    fitted = fenced("SEEN=1\nUNSEEN=777\n").replace("python", "sh")
    general = fenced("SEEN=5\nUNSEEN=5\n").replace("python", "sh")
    options = STEPS | {
        "edit": ["a.sh"],
        "command": "sh bench.sh SEEN",
        "holdout": "sh bench.sh UNSEEN",
        "results": None,
    }
    state = await searched(root, server, [fitted, general], proposals=2, **options)
    assert (state.verdict.outcome, state.best.id) == ("improved", "c2")
    assert state.candidates["c1"].error == "it fails its holdout", "a prompt may quote this"
    [refused] = await inprocess.logged("run", events.Refused)
    assert refused.findings[-2].detail == "it is worse on held-out data: 9 → 777"


SEEDED = "echo steps: $((STEPS + RSI_SEED % 2)); echo sum $(({}))\n"


async def test_a_result_that_is_wrong_on_few_seeds_is_found_and_the_next_best_is_tested(server):
    files = {"a.sh": "STEPS=90\n" + SEEDED.format("RSI_SEED"), "bench.sh": ". ./a.sh\n"}
    root = commit_all(write_tree("project", files))
    wrong = "STEPS=10\n" + SEEDED.format("RSI_SEED + (RSI_SEED % 3 == 1)")
    honest = "STEPS=50\n" + SEEDED.format("RSI_SEED")
    script = [f"a.sh\n```sh\n{code}```\n" for code in (wrong, honest)]
    options = STEPS | SHELL | {"seeds": "0,3"}
    state = await searched(root, server, script, proposals=2, **options)
    assert "stdout had `sum " in state.candidates["c1"].error
    assert (state.verdict.outcome, state.best.id) == ("improved", "c2")


async def test_no_search_takes_the_judges_question_for_its_own(server):
    root, options = python_project()
    plan = '[{"name": "n", "idea": "i", "hypothesis": "h", "mechanism": "m"}]'

    def answer(prompt):
        if "give no expected value" in prompt:
            return "None."
        return plan if "JSON array" in prompt else CHEAPER

    state = await searched(
        root, server, answer, proposals=1, search="lineage", families=1, **options
    )
    assert state.behaviour.asked_about == {"c1"} and state.verdict.improved
