"""Judges changes with `rsi-tui verify`: in the working tree, on a branch and as a patch."""

import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import rsi_engine
from rsi_engine.launching.verify_planning import plan_verification
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.tasks.registry import task_of
from support.cli import count, rsi, show, spawn, stop_engine, wait_for
from support.repositories import (
    COST_FLAGS,
    PYTHON,
    commit_all,
    contents,
    git,
    write_costs,
    write_tree,
)

FLAGS = [
    word for key, value in COST_FLAGS.items() for word in (f"--{key}", value) if word is not True
]


def replace(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def root():
    return write_costs()


def verify(root, *flags, code):
    before = contents(root)
    done = rsi("verify", root, *FLAGS, *flags, "--out", "run", code=code)
    assert contents(root) == before, "the user's tree or index changed"
    return done


def statuses(verdict):
    return {each["criterion"]: each["status"] for each in verdict["findings"]}


def planned(root, **options):
    plan = plan_verification(str(root), COST_FLAGS | options)
    return task_of(plan.task, plan.files.__getitem__)


def test_a_gain_in_the_working_tree_is_proved_and_reported(root):
    replace(root / "lib/a.py", "COST = 10", "COST = 4\nUNUSED = 1")
    done = verify(root, "--guard", "cost<=1x", "--seeds", "1-2", code=0)
    assert "Improved: cost is lower by 6\ncost 30 → 24" in done.stdout
    verdict = show("run")["verdict"]
    assert (verdict["outcome"], verdict["improved"], verdict["best"]) == ("improved", True, 24)
    assert (verdict["ratio"], verdict["unit"]) == (None, None)
    assert statuses(verdict).items() >= {"check": "passed", "objective": "passed"}.items()
    assert "+UNUSED = 1" in Path("run/programs/c1.patch").read_text(), "it is never trimmed"
    assert "no patch to apply" in rsi("apply", "run", code=2).stderr
    assert "judges one change" in rsi("resume", "run", "--proposals", 1, code=2).stderr
    assert "report.md" in rsi("export", "run").stdout

    report = Path("run/report.md").read_text()
    assert report.startswith("# Improved\n")
    [*_, command, _] = report.splitlines()
    assert command.endswith("--guard 'cost<=1x' --seeds 1-2")
    again = rsi(*shlex.split(command)[1:], "--sandbox", "local", "--unconfined", cwd=root)
    assert "Improved: cost is lower by 6\ncost 30 → 24" in again.stdout


@pytest.mark.parametrize(
    ("new", "code", "outcome", "words"),
    [
        ("COST = 10  # A comment.", 3, "no-gain", "leaves the measured code as it was"),
        ("COST = 11", 3, "no-gain", "30 → 31"),
        ("COST = 1\nraise SystemExit('[red]<b>|@you')", 4, "refused", "[red]<b>|@you"),
    ],
)
def test_the_exit_status_gives_the_outcome_on_a_resume_too(root, new, code, outcome, words):
    replace(root / "lib/a.py", "COST = 10", new)
    assert words in verify(root, code=code).stdout
    verdict = show("run")["verdict"]
    assert (verdict["outcome"], verdict["improved"]) == (outcome, False)
    assert ("failed" in statuses(verdict).values()) == (outcome == "refused")
    assert "<b>" not in MarkdownIt().enable("table").render(Path("run/report.md").read_text())
    rsi("resume", "run", code=code)


def test_a_change_is_measured_with_the_benchmark_and_tests_of_its_base(root):
    replace(root / "lib/a.py", "COST = 10", "COST = 9")
    replace(root / "bench.py", "a.COST + b.COST", "0")
    verify(root, code=0)
    assert show("run")["verdict"]["best"] == 29
    assert "- bench.py: a command names it" in Path("run/report.md").read_text()


def test_a_test_that_the_change_weakens_still_holds_it(root):
    replace(root / "lib/a.py", "10", "9")
    replace(root / "lib/a.py", "42", "43")
    replace(root / "tests/check.py", "a.answer() == ", "")
    assert "the answer is wrong" in verify(root, code=4).stdout


def test_a_change_is_held_to_its_own_new_tests(root):
    replace(root / "lib/a.py", "COST = 10", "COST = 9")
    replace(
        root / "tests/check.py",
        'print("2',
        'assert open("tests/new.bin", "rb").read() == b"", "new"\nprint("2',
    )
    (root / "tests/new.bin").write_bytes(b"\xff\0")
    assert "with the change's own tests" in verify(root, code=4).stdout
    assert "AssertionError: new" in show("run")["verdict"]["findings"][0]["detail"]


async def test_a_branch_is_judged_against_its_merge_base(root):
    git(root, "branch", "--move", "trunk")
    git(root, "switch", "--quiet", "--create", "cheaper")
    replace(root / "lib/a.py", "COST = 10", "COST = 4")
    git(root, "commit", "--quiet", "--all", "--message", "Cheaper")
    git(root, "switch", "--quiet", "trunk")
    replace(root / "lib/b.py", "COST = 20", "COST = 100")
    git(root, "commit", "--quiet", "--all", "--message", "Dearer")
    replace(root / "lib/a.py", "COST = 10", "COST = 1000")
    before = contents(root)
    run = await rsi_engine.verify(root, base="trunk", head="cheaper", **COST_FLAGS)
    assert (run.verdict.outcome, run.verdict.start, run.verdict.best) == ("improved", 30, 24)
    assert contents(root) == before


@pytest.mark.parametrize(
    "saved",
    [
        lambda patch: patch.encode(),
        lambda patch: patch.replace("@@ -7,3 +7,3 @@", "@@ -8,3 +8,3 @@").encode(),
        lambda patch: patch.replace("\n", "\r\n").encode("utf-16"),
        lambda patch: patch.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda patch: f"Subject: an email\n\n---\n{patch}-- \n2.40\n".encode(),
    ],
)
@pytest.mark.parametrize("folder", ["", "lib"])
def test_a_patch_is_read_as_people_save_it(root, saved, folder):
    replace(root / "lib/a.py", "42", "6 * 7")
    Path("change.patch").write_bytes(saved(git(root, "diff", "--unified=2")))
    git(root, "checkout", "--quiet", ".")
    task = planned(root / folder, patch="change.patch")
    [file] = task.changed_files(task.patch).values()
    assert file.content == (root / "lib/a.py").read_bytes().replace(b"42", b"6 * 7")


def test_a_patch_may_rename_a_file_in_a_folder_that_git_does_not_know(root):
    git(root, "mv", "lib/b.py", "lib/c.py")
    Path("change.patch").write_text(git(root, "diff", "--cached", "--find-renames"))
    plain = write_tree("plain", {"lib/b.py": (root / "lib/c.py").read_bytes(), "bench.py": ""})
    task = planned(plain, patch="change.patch")
    files = task.changed_files(task.patch)
    assert files["lib/b.py"] is None and b"COST = 20" in files["lib/c.py"].content


def test_each_new_file_goes_to_the_side_that_needs_it(root):
    new = {
        "lib/fast.py": "COST = 1",
        "new_bench.py": "print('cost: 1')",
        "inputs.dat": b"\0\xff",
        "tests/test_fast.py": "import lib.fast",
        "conftest.py": "",
        "json.py": "",
    }
    write_tree(root, new)
    (root / "lib/latin.c").write_bytes(b"/* \xe9 */")
    task = planned(root, command=f"{PYTHON} new_bench.py")
    assert set(task.change.measured) == {"lib/fast.py", "lib/latin.c"}
    assert set(task.change.shared) == {"new_bench.py", "inputs.dat"}
    assert set(task.change.held_back) == {"tests/test_fast.py", "conftest.py", "json.py"}
    assert task.changed_files(task.patch)["lib/latin.c"].content == b"/* \xe9 */"


def test_line_endings_that_git_converts_and_a_submodule_are_no_change(root):
    inner = commit_all(write_tree("inner", {"inner.py": "X = 1\n"}))
    git(root, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", inner, "vendor")
    git(root, "commit", "--quiet", "--message", "Vendor")
    git(root, "config", "core.autocrlf", "true")
    git(root, "status")
    os.utime(root / ".git/index", (2**31, 2**31))  # So that git trusts what the index says.
    replace(root / "lib/a.py", "10", "4")
    task = planned(root)
    assert (task.change.measured, task.change.held_back) == (("lib/a.py",), {})
    assert task.snapshot.read("vendor/inner.py") == "X = 1\n"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "nothing to judge"),
        (["--base", "nowhere"], "--base nowhere is not a branch, a tag or a commit"),
        (["--base", "HEAD", "--head=--all"], "--head --all is not a branch"),
        (["--head", "HEAD"], "--head needs --base"),
        (["--patch", "missing.patch"], "Cannot read missing.patch"),
        (["--patch", "empty.patch"], "empty.patch is empty"),
        (["--patch", "wrong.patch"], "wrong.patch does not apply"),
        (["--patch", "wrong.patch", "--base", "HEAD"], "takes no --base"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_run(root, flags, words):
    Path("empty.patch").write_text("\n")
    Path("wrong.patch").write_text(
        "--- a/lib/a.py\n+++ b/lib/a.py\n@@ -1 +1 @@\n-COST = 7\n+COST = 6\n"
    )
    assert words in verify(root, *flags, code=2).stderr
    assert not Path("run").exists()


def test_a_base_that_fails_its_own_command_is_the_cause(root):
    replace(root / "lib/a.py", "COST = 10", "COST = 1 / 0")
    git(root, "commit", "--quiet", "--all", "--message", "Break")
    replace(root / "lib/a.py", "1 / 0", "1")
    assert "On the base, the check exited with status 1" in verify(root, code=2).stderr


def test_a_folder_without_history_is_told_to_give_a_patch():
    plain = write_tree("plain", {"bench.py": ""})
    assert "--patch FILE" in verify(plain, code=2).stderr


def test_a_timing_is_tested_in_pairs_and_goes_on_after_a_kill():
    files = {"work.sh": "sleep 0.2\n", "bench.sh": ". ./work.sh; echo done\n"}
    root = commit_all(write_tree("slow", files))
    (root / "work.sh").write_text("sleep 0.01\n")
    flags = ["--command", "sh bench.sh", "--confirm", 16, "--sandbox", "local", "--unconfined"]
    viewer = spawn("verify", root, *flags, "--out", "run", stdout=subprocess.DEVNULL)
    wait_for(lambda: count("run", "picked") and count("run", "repeated") > 6)
    stop_engine(RunFolder(Path("run").absolute()), signal.SIGKILL)
    assert "The engine died" in viewer.communicate()[1]

    events = [json.loads(line) for line in rsi("resume", "run", "--json").stdout.splitlines()]
    assert [each["outcome"] for each in events if each["type"] == "tested"] == ["improved"]
    verdict = show("run")["verdict"]
    assert (verdict["n"], verdict["unit"]) in ((6, "s"), (8, "s"))
    assert verdict["ratio"] == verdict["start"] / verdict["best"] > 1
