"""`train` and `lab`, as commands."""

import io
import json
import os
import re
from pathlib import Path

import pytest
import torch

from rsi_engine.labs import batches, gridworld, ppo, reinforce
from rsi_engine.rl.session import Session
from rsi_engine.runner.study_planning import plan_lab, plan_training
from rsi_engine.storage.reader import read_state
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError
from rsi_tui.app import RsiApp
from support.cli import count, rsi, show, spawn, stop_engine, wait_for
from support.screen import shown

TRAIN = [
    "train",
    "CartPole-v1",
    "--hidden",
    "32,32",
    "--batch-size",
    16,
    "--seeds",
    "0-2",
    "--device",
    "cpu",
]


def folder(name="run"):
    return RunFolder(Path(name).absolute())


def headlines(run):
    first = {}
    for result in run["results"]:
        first.setdefault(result["arm"], result)
    return first


async def test_a_training_that_is_stopped_and_killed_equals_one_that_is_not():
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
    curves = [(await read_state(folder(name))).findings.curves for name in ("run", "whole")]
    ours, theirs = (
        [(p.x, p.values) for arms in each.values() for p in arms["dqn"]] for each in curves
    )
    assert ours == theirs and count("run", "observed") > len(ours), "redone points supersede"


def test_an_agent_is_scored_replayed_and_compared_like_an_evolved_policy():
    common = ["--heldout-seeds", "1000-1009", "--max-steps", 60]
    rsi(
        "train",
        "CartPole-v1",
        "--algo",
        "ppo",
        "--steps",
        1500,
        "--seeds",
        "0-3",
        *common,
        "--out",
        "run",
    )
    run = show("run")
    assert headlines(run)["ppo"].items() >= {"metric": "heldout", "n": 4}.items()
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


async def test_a_diverging_loss_gets_a_message_and_the_app_lives():
    assert "lower --lr" in rsi(*TRAIN, "--lr", "1e8", "--out", "run", code=1).stderr
    app = RsiApp(folder())
    async with app.run_test(size=(160, 48)) as pilot:
        await shown(app, "Failed: Training diverged")
        await pilot.press("j", "x", "enter")
        await shown(app, "seed 2")


def test_what_cannot_be_trained_is_refused_and_leaves_no_run():
    assert "use --algo ppo" in rsi("train", "Pendulum-v1", code=2).stderr
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert "no such GPU" in rsi("lab", "dqn", "--device", "cuda", code=2, env=no_gpu).stderr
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


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("bandits", {}, "Did you mean bandit?"),
        ("bandit", {"factorial": True}, "--factorial is a setting of lab codelab only"),
        ("controller", {"from_run": ["nowhere"]}, "There is no run 'nowhere'"),
    ],
)
async def test_a_labs_bad_setting_is_named(name, options, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        await plan_lab(name, options)


async def test_the_bandit_lab_gives_the_published_regrets_and_shows_them():
    rsi("lab", "bandit", "--out", "run")
    regrets = {arm: round(result["mean"], 2) for arm, result in headlines(show("run")).items()}
    assert regrets == {
        "greedy": 520.92,
        "epsilon-greedy": 224.74,
        "ucb": 152.03,
        "optimistic": 137.07,
    }
    app = RsiApp(folder())
    async with app.run_test(size=(160, 48)) as pilot:
        for words in ("regret by pulls", "152.03", "✓ held"):
            await shown(app, words)
        await pilot.press("x")
        await shown(app, "optimum 1, random 0.1")


def test_the_gridworld_route_switches_with_the_discount_and_the_step_cost():
    patient, hasty, misled = (
        gridworld.score(gridworld.optimal_policy(*given))
        for given in ((0.99, -0.01), (0.8, -0.01), (0.99, -0.04))
    )
    assert (
        patient["shortcut share"] < 0.1
        and min(hasty["shortcut share"], misled["shortcut share"]) > 0.9
    )
    # The published figures are means of 400 episodes.
    assert (hasty["goal rate"], patient["goal rate"]) == pytest.approx((0.7925, 0.89), abs=0.04)
    assert (patient["return"], misled["return"]) == pytest.approx((0.6568, 0.5497), abs=0.06)


@pytest.mark.parametrize(
    ("name", "arms"),
    [
        ("gridworld", {"value-iteration", "q-learning", "q-learning-true-cost"}),
        ("dqn", {"both", "replay", "target", "neither"}),
    ],
)
def test_a_lab_reports_each_arm_beside_what_was_published(name, arms):
    assert "Published" in rsi("lab", name, "--seeds", "0-1", "--out", "run").stdout
    run = show("run")
    assert arms <= set(headlines(run)) and run["claims"]
    assert all(
        each["low"] <= each["mean"] <= each["high"] for each in run["results"] if each["n"] == 2
    )


@pytest.mark.parametrize("lab", [ppo, reinforce])
def test_the_gradient_labs_report_every_arm(lab, monkeypatch, tmp_path):
    monkeypatch.setattr(batches, "EPISODES", 48)
    out = io.BytesIO()
    lab.run(Session(out, None, tmp_path, None, torch.device("cpu")), [0, 1])
    told = [event for line in out.getvalue().splitlines() for event in json.loads(line)]
    assert {e["arm"] for e in told if e["type"] == "concluded"} == set(lab._ARMS)
    held = {e["text"]: e["held"] for e in told if e["type"] == "claimed"}
    assert held.get(
        "With one update, the clip changes nothing",
        held.get("The baseline cuts the gradient's norm (in logs)"),
    )
