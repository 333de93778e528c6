"""Tests `rsi-tui train` as a command: stopping, resuming, its agents and its error messages."""

import json
import re
from pathlib import Path

import pytest
import torch

from rsi_engine.runner.study_planning import plan_training
from rsi_engine.storage.reader import read_state
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError
from rsi_tui.app.application import RsiApp
from support.cli import count, rsi, show, spawn, stop_engine, wait_for
from support.screen import shown

SMALL = ["--hidden", "32,32", "--batch-size", 16, "--seeds", "0-2", "--device", "cpu"]
TRAIN = ["train", "CartPole-v1", *SMALL]


def folder(name="run"):
    return RunFolder(Path(name).absolute())


async def test_a_stopped_killed_and_resumed_run_equals_an_uninterrupted_one():
    whole = spawn(*TRAIN, "--steps", 9000, "--out", "whole")
    viewer = spawn(*TRAIN, "--steps", 9000, "--out", "run")
    wait_for(lambda: count("run", "observed") > 2)
    rsi("stop", "run")
    assert viewer.wait() == 0 and show("run")["status"] == "stopped"
    [checkpoint] = Path("run/checkpoints").iterdir()
    assert torch.load(checkpoint, weights_only=True)["arrays"]["counts"][0] > 0
    assert "fixed length" in rsi("resume", "run", "--minutes", 1, code=2).stderr

    viewer, seen = spawn("resume", "run"), count("run", "observed")
    wait_for(lambda: count("run", "observed") > seen + 2)
    stop_engine(folder())
    assert viewer.wait() == 1
    rsi("resume", "run")
    assert whole.wait() == 0
    assert show("run")["results"] == show("whole")["results"]
    assert Path("run/best.py").read_text() == Path("whole/best.py").read_text()
    curves = [(await read_state(folder(name))).results.curves for name in ("run", "whole")]
    ours, theirs = (
        [(p.x, p.values) for arms in each.values() for p in arms["dqn"]] for each in curves
    )
    assert ours == theirs and count("run", "observed") > len(ours), (
        "repeated points replace old ones"
    )


def test_an_agent_is_scored_replayed_and_compared_like_an_evolved_policy():
    common = ["--heldout-seeds", "1000-1009", "--max-steps", 60]
    short = ["--algo", "ppo", "--steps", 1500, "--seeds", "0-3"]
    rsi("train", "CartPole-v1", *short, *common, "--out", "run")
    run = show("run")
    assert run["results"][0].items() >= {"arm": "ppo", "metric": "heldout", "n": 4}.items()
    scored = json.loads(rsi("eval", "CartPole-v1", run["best"]["path"], *common, "--json").stdout)
    assert (scored["score"], scored["heldout"]) == (run["best"]["score"], run["best"]["heldout"])
    [video] = json.loads(rsi("replay", "run", "--top", 1, "--json").stdout)
    assert Path(video["path"]).stat().st_size > 1000
    rsi(
        "run", "CartPole-v1", *common, "--proposals", 1, "--operators", "mutate", "--out", "evolved"
    )
    report = json.loads(rsi("compare", "run", "evolved", "--json").stdout)
    assert [(arm["name"], arm["heldout"]["n"]) for arm in report["arms"]] == [
        ("train ppo", 4),
        ("elite", 1),
    ]


async def test_a_diverging_loss_is_reported_and_the_app_keeps_working():
    assert "lower --lr" in rsi(*TRAIN, "--lr", "1e8", "--out", "run", code=1).stderr
    app = RsiApp(folder())
    async with app.run_test(size=(160, 48)) as pilot:
        await shown(app, "Failed: Training diverged")
        await pilot.press("j", "x", "enter")
        await shown(app, "seed 2")


def test_dqn_on_continuous_actions_is_refused_and_leaves_no_run():
    assert "use --algo ppo" in rsi("train", "Pendulum-v1", code=2).stderr
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (
            lambda: plan_training("CartPole-v1", {"epochs": 3}),
            "--epochs is a setting of --algo ppo only",
        ),
        (lambda: plan_training("CartPole-v1", {"hidden": "64,0"}), "such as 64,64"),
        (lambda: plan_training("circle-packing", {}), "needs a Gymnasium id"),
    ],
)
def test_a_bad_setting_is_named(plan, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        plan()
