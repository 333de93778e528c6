"""Gives every flag awkward values, and moves folders, and expects a message, never a traceback."""

import os
import shutil
from pathlib import Path

import click
import pytest

from rsi_engine.launching import launch
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError
from rsi_tui.options import start_commands
from support import stored
from support.cli import count, rsi, show, spawn, stop_engine, wait_for
from support.inprocess import write_hill

AWKWARD = [
    "",
    " ",
    "~nobody-here/x",
    "a" * 5000,
    "-1",
    "1e999",
    "nan",
    "9" * 30,
    "a\nb",
    "[",
    "http://[",
    ".",
    "é/☃",
    "0-99999999999",
]
NUMBERS = {"-1", "9" * 30}
NOT_BLANK = {value for value in AWKWARD if value.strip()}
# Every other flag must refuse every awkward value.
ACCEPTED = {
    "--target": NUMBERS,
    "--until": NUMBERS,
    "--metric": {""},
    # Only the shell, the model's server or Docker can tell whether these are right.
    "--agent": NOT_BLANK,
    "--model": NOT_BLANK,
    "--image": set(AWKWARD),
    "--base-image": set(AWKWARD),
    "--out": {
        "~nobody-here/x",
        " ",
        "-1",
        "1e999",
        "nan",
        "9" * 30,
        "a\nb",
        "[",
        "http://[",
        "é/☃",
        "0-99999999999",
    },
}
LOCAL = ["--sandbox", "local", "--unconfined", "--proposals", 1, "--operators", "mutate"]


async def is_accepted(words):
    """Plans a command line, and makes its `--out` folder. Any error but a refusal is raised."""
    try:
        plan, out = await start_commands.plan_command_line(words)
        if out:
            await launch.create_run(plan, out)
    except RunError:
        return False
    except Exception as error:
        error.add_note(f"From {words[-2]} {words[-1][:20]!r}")
        raise
    return True


@pytest.mark.parametrize(
    ("line", "changes"),
    [
        ("run hill", {"--model": set()}),  # With no --base-url, a model needs a known provider.
        ("run CartPole-v1 --model x --base-url http://localhost:1", {}),
        ("train CartPole-v1", {"--target": set()}),  # Here it names a kind of target network.
    ],
    ids=["function", "policy", "training"],
)
async def test_each_flag_refuses_the_awkward_values_that_it_cannot_use(line, changes):
    write_hill()
    words = line.split()
    assert await is_accepted(words)
    expected = ACCEPTED | changes
    for option in getattr(start_commands, words[0]).params:
        if isinstance(option, click.Option) and not option.is_flag:
            flag = option.opts[0]
            accepted = {value for value in AWKWARD if await is_accepted([*words, flag, value])}
            assert accepted == expected.get(flag, set()), flag


def test_names_that_are_not_utf8_and_a_deleted_working_folder_are_named():
    assert "not UTF-8" in rsi("run", os.fsdecode(b"caf\xe9"), code=2, own_process=True).stderr
    (write_hill() / os.fsdecode(b"caf\xe9.csv")).touch()
    assert "not UTF-8" in rsi("run", "hill", code=2).stderr
    gone = Path("gone").absolute()
    gone.mkdir()
    assert "no longer exists" in rsi("list", code=2, cwd=gone, preexec_fn=gone.rmdir).stderr


def test_a_run_resumes_after_it_and_its_task_are_moved_and_names_a_missing_part():
    rsi("run", write_hill(), *LOCAL, "--out", "run")
    shutil.rmtree("hill")
    moved = Path("run").rename("a run? #1 100%")
    rsi("resume", moved, "--proposals", 1)
    assert show(moved)["proposals"] == 2
    shutil.rmtree(moved / "task")
    assert f"{moved.name}/task" in rsi("resume", moved, "--proposals", 1, code=2).stderr
    assert "Internal error" not in rsi("fork", moved, code=2).stderr


def test_a_run_without_its_small_folders_resumes():
    folder = stored.unpack("policy")
    for name in ("inbox", "programs"):
        shutil.rmtree(folder.path / name, ignore_errors=True)
    assert "finished" in rsi("resume", folder.path, "--proposals", 1).stdout


@pytest.mark.parametrize("flag", ["--command", "--model"])
def test_a_blank_value_is_refused_in_plain_words(flag):
    assert f"{flag} must be some text" in rsi("run", "CartPole-v1", flag, " ", code=2).stderr


def test_a_live_runs_folder_that_is_moved_is_said_to_be():
    viewer = spawn("run", "CartPole-v1", "--sandbox", "local", "--minutes", 1, "--out", "run")
    wait_for(lambda: count("run", "scored") > 3)
    Path("run").rename("moved")
    said = " ".join(viewer.communicate()[1].split())
    stop_engine(RunFolder(Path("moved").absolute()))
    assert "was moved or deleted while its run was live" in said
