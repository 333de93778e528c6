"""Checks which of the user's other folders commands see, and what is said of the rest."""

import os
import shutil
from pathlib import Path

import pytest

from rsi_engine.launching.scoring import evaluate_plan, plan_evaluation
from rsi_sandbox.backends.local import bubblewrap_works
from support.cli import rsi
from support.repositories import write_tree

pytestmark = pytest.mark.skipif(not bubblewrap_works(), reason="bubblewrap does not work here")


@pytest.fixture
def evaluate(monkeypatch):
    files = {
        ".cache/huggingface/hub/rows": "x: 3",
        ".cache/huggingface/datasets/big": "x: 4\n" + " " * 2_000_000,
        ".cache/huggingface/token": "x: 5",
        ".cache/lab/rows": "x: 6",
    }
    monkeypatch.setenv("HOME", str(write_tree("home", files)))
    write_tree("all", {"common/rows": "x: 7", "project/lib.py": ""})

    async def score(command, sandbox="local"):
        said = []
        options = {"command": command, "metric": "x", "direction": "minimise", "sandbox": sandbox}
        result = await evaluate_plan(plan_evaluation("all/project", options), said.append)
        return result.score or " ".join(said)

    return score


@pytest.mark.parametrize("sandbox", ["local", pytest.param("docker", marks=pytest.mark.docker)])
async def test_downloaded_models_and_data_are_there_but_not_the_token_beside_them(
    evaluate, sandbox
):
    inside = "cd ~/.cache/huggingface; test ! -e token && ! touch hub/new && touch datasets/lock"
    assert await evaluate(f"{inside} && cat datasets/big hub/rows", sandbox) == 3
    assert not Path("home/.cache/huggingface/datasets/lock").exists()


@pytest.mark.parametrize(("path", "score"), [("~/.cache/lab/rows", 6), ("../common/rows", 7)])
async def test_a_hidden_path_is_named_with_the_link_that_brings_it_in(evaluate, path, score):
    said = await evaluate(f"cat {path}")
    assert "exists, but commands do not see" in said
    assert os.system(said.partition("read-only: ")[2]) == 0
    assert await evaluate(f"cat {path}") == score


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ('case " $* " in *" --size "*|*--help*) exit 1;; esac', "fill the disk"),
        ("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", "setting up uid map"),
    ],
)
def test_an_old_bubblewrap_is_used_and_a_forbidden_ones_error_is_given(monkeypatch, script, words):
    folder = write_tree("bin", {"bwrap": f'#!/bin/sh\n{script}\nexec {shutil.which("bwrap")} "$@"'})
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    done = rsi("eval", "CartPole-v1", "--sandbox", "local", "--seeds", 0, own_process=True)
    said = " ".join(done.stderr.split())
    assert words in said and ("bubblewrap fails" in said) == ("uid map" in words)


async def test_an_environment_that_a_command_names_by_its_path_is_there(evaluate):
    write_tree("home/venv", {"pyvenv.cfg": "", "bin/tool": "cat ~/venv/lib/x", "lib/x": "x: 8"})
    assert await evaluate("sh ~/venv/bin/tool") == 8
