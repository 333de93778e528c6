"""Runs the real command from end to end, with a detached engine and a real sandbox."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading
from pathlib import Path

import docker
import pytest

from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_sandbox.backends.docker.backend import RUN_LABEL
from support.cli import count, query, rsi, show, spawn, stop_engine, wait_for, write
from support.inprocess import climber, write_hill
from support.model_server import fenced
from support.policies import policy

LOCAL = ["--sandbox", "local", "--unconfined"]
LONG_RUN = ["run", "CartPole-v1", *LOCAL, "--minutes", 5, "--concurrency", 1, "--out", "run"]


def folder():
    return RunFolder(Path("run").absolute())


def test_broken_code_is_repaired_and_scored(server):
    server.script = [fenced(policy("return undefined_name")), "Name: steady\n" + fenced(policy())]
    flags = ["--proposals", 1, "--seeds", "0-1", "--heldout-seeds", "7", "--price", "1,2"]
    done = rsi("run", "CartPole-v1", *LOCAL, *server.flags, *flags, "--json", "--out", "run")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    event_types = [event["type"] for event in events if event.get("candidate") == "c1"]
    assert (
        " ".join(event_types[:9])
        == "asked sent replied written rejected sent replied repaired scored"
    )
    assert "NameError" in server.prompts[1] and "return undefined_name" in server.prompts[1]
    run = show("run")
    assert (run["proposals"], run["model_calls"], run["dollars"]) == (1, 2, 0.0004)
    assert (run["best"]["id"], run["best"]["score"], run["best"]["heldout"]) == ("c1", 500, 500)
    assert query("run", "SELECT id, status, score FROM candidates")[1] == ("c1", "scored", 500)
    assert query("run", "SELECT purpose FROM calls") == [("new",), ("repair",)]


@pytest.mark.docker
def test_a_killed_engine_resumes_with_every_stored_reply_and_leaves_no_container(server):
    answer, gate = climber(seed=1), threading.Event()

    def script(prompt):
        if len(server.bodies) == 5:
            gate.wait(60)
        return answer(prompt)

    server.script = script
    flags = ["--proposals", 8, "--generation-concurrency", 1, "--sandbox", "docker"]
    viewer = spawn("run", write_hill(), *server.flags, *flags, "--out", "run")
    wait_for(lambda: len(server.bodies) == 5 and count("run", "replied") == 4)
    stop_engine(folder())
    gate.set()
    assert "rsi-tui resume" in viewer.communicate()[1]
    assert (viewer.returncode, show("run")["status"]) == (1, "interrupted")
    label = {"label": f"{RUN_LABEL}={folder().path}"}
    wait_for(lambda: not docker.from_env().api.containers(all=True, filters=label))

    Path("hill").rename("moved")
    rsi("resume", "run")
    run = show("run")
    assert (run["status"], run["proposals"]) == ("finished", 8)
    assert run["model_calls"] == len(server.bodies) - 1, "only the call in flight is made again"
    assert {each["status"] for each in run["candidates"]} == {"scored"}


def hang_up_on_a_run(handler):
    """Opens a run in the app with this SIGHUP handler, hangs up, and returns the exit code."""
    ours, theirs = pty.openpty()
    before = signal.signal(signal.SIGHUP, handler)  # The viewer inherits it.
    viewer = spawn(*LONG_RUN, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
    signal.signal(signal.SIGHUP, before)
    os.close(theirs)
    try:
        with os.fdopen(ours, "rb", buffering=0) as screen:
            shown = b""
            while b"Leaderboard" not in shown:
                shown += screen.read(1 << 16)
            os.killpg(viewer.pid, signal.SIGHUP)
        return viewer.wait(30)
    finally:
        viewer.kill()


def test_a_closed_terminal_ends_only_the_viewer_when_sighup_is_ignored():
    assert hang_up_on_a_run(signal.SIG_IGN) == 128 + signal.SIGHUP
    assert show("run")["status"] == "running"


def test_a_hangup_ends_only_the_viewer_and_a_second_engine_is_refused():
    assert hang_up_on_a_run(signal.SIG_DFL) == -signal.SIGHUP
    pid = show("run")["pid"]

    second = subprocess.run(
        [sys.executable, "-m", "rsi_engine", "run"], capture_output=True, text=True
    )
    assert second.returncode == 2
    assert f"already has an engine (process {pid})" in second.stderr
    follower = spawn("resume", "run", "--json")
    assert json.loads(follower.stdout.readline())["seq"] > 1
    follower.stdout.close()
    assert follower.wait(60) == 0, "a closed pipe ends only the viewer"
    assert show("run")["pid"] == pid
    assert "rsi-tui resume run" in rsi("stop", "run").stdout
    assert show("run")["status"] == "stopped"


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_the_run_cleanly(number, code):
    viewer = spawn(*LONG_RUN)
    viewer.stdout.readline()
    viewer.send_signal(number)
    assert "Go on from where it stopped: rsi-tui resume run" in viewer.communicate(timeout=60)[0]
    assert (viewer.returncode, show("run")["status"]) == (code, "stopped")


def test_a_budget_flag_on_resume_adds_that_much():
    rsi("run", write_hill(), *LOCAL, "--operators", "mutate", "--proposals", 3, "--out", "my run")
    assert "has finished" in rsi("resume", "my run").stderr
    rsi("resume", "my run", "--proposals", 4)
    assert show("my run")["proposals"] == 7
    assert "finished" in rsi(cwd="hill").stdout, "the index finds it from any folder"


def test_without_docker_the_run_says_so_or_refuses(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    done = rsi("eval", "CartPole-v1", "--seeds", "2,0", "--json")
    assert "local sandbox" in done.stderr
    assert (
        json.loads(done.stdout).items()
        >= {
            "status": "scored",
            "score": 10,
            "scores": [9, 11],
            "metrics": {},
            "error": None,
        }.items()
    )
    refusal = rsi("run", "CartPole-v1", "--sandbox", "docker", code=1).stderr
    assert "No Docker daemon" in refusal and "--sandbox local" in refusal


def test_eval_of_a_failing_program_exits_1_and_prints_its_error_as_plain_text():
    write(".", bad_py=policy("raise ValueError('[/bold] \\x1b[2J obs[i]')"))
    output = rsi("eval", "CartPole-v1", "bad.py", *LOCAL, code=1).stdout
    assert "[/bold]" in output and "obs[i]" in output and "\x1b" not in output


def test_an_unreachable_model_stops_the_run_resumably(server):
    server.shutdown()
    server.server_close()
    output = rsi("run", write_hill(), *LOCAL, *server.flags, "--out", "run", code=1).stderr
    assert f"Cannot reach scripted at {server.url}" in output and "rsi-tui resume" in output
    assert {each["status"] for each in show("run")["candidates"][1:]} == {"pending"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "Cartpol-v1", *LOCAL], "Did you mean CartPole-v1?"),
        (["run", "blackjak"], "Did you mean blackjack?"),
        (["run", "CartPole-v1", "--proposals", "many"], "--proposals must be a whole number"),
        (["run", "CartPole-v1", "--propsals", "3"], "--proposals"),
        (["run", "CartPole-v1", "--out", "full"], "is not empty"),
        (["run", "CartPole-v1", "--program", "full/a.py", *LOCAL], "starting program fails"),
        (["show", "nothing"], "There is no run"),
    ],
)
def test_bad_input_gets_one_clear_line_and_leaves_no_run(arguments, words):
    write("full", a_py=policy("return 7"))
    assert words in rsi(*arguments, code=2).stderr.splitlines()[-1]
    assert not list(Path().glob("*/events.db")) + list(Path().glob("runs/*"))


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "rsi_tui", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"torch", "gymnasium", "numpy", "textual", "docker", "httpx"}


def test_completion_knows_the_searches():
    words = {
        "_RSI_TUI_COMPLETE": "bash_complete",
        "COMP_WORDS": "rsi-tui run --search sh",
        "COMP_CWORD": "3",
    }
    assert rsi(env=os.environ | words).stdout.split() == ["plain,shinka"]
