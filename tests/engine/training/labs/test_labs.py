"""Tests `rsi-tui lab` and the five classic labs: their figures, claims and error messages."""

import io
import json
import re
from pathlib import Path

import msgspec
import pytest
import torch

from rsi_engine.launching.study_planning import plan_lab
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.training.labs import cartpole, dqn, gridworld, ppo, reinforce
from rsi_engine.training.studies.session import Session
from rsi_engine.util.errors import UsageError
from rsi_tui.app.application import RsiApp
from support.cli import rsi, show
from support.screen import shown

T_975_ONE_DEGREE = 12.7062


def first_result_by_arm(run):
    first = {}
    for result in run["results"]:
        first.setdefault(result["arm"], result)
    return first


def test_a_missing_gpu_is_refused_and_leaves_no_run(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "no such GPU" in rsi("lab", "dqn", "--device", "cuda", code=2).stderr
    assert not list(Path().glob("runs/*"))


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
    assert "Published" in rsi("lab", "bandit", "--out", "run").stdout
    assert show("run")["claims"]
    regrets = {
        arm: round(result["mean"], 2) for arm, result in first_result_by_arm(show("run")).items()
    }
    assert regrets == {
        "greedy": 520.92,
        "epsilon-greedy": 224.74,
        "ucb": 152.03,
        "optimistic": 137.07,
    }
    app = RsiApp(RunFolder(Path("run").absolute()))
    async with app.run_test(size=(160, 48)) as pilot:
        for words in ("regret by pulls", "152.03", "✓ held"):
            await shown(app, words)
        await pilot.press("x")
        await shown(app, "optimum 1, random 0.1")


def test_the_gridworld_route_switches_with_the_discount_and_the_step_cost():
    best, myopic, steep = (
        gridworld.score(gridworld.value_iteration(*given))
        for given in ((0.99, -0.01), (0.8, -0.01), (0.99, -0.04))
    )
    assert (
        best["shortcut share"] < 0.1
        and min(myopic["shortcut share"], steep["shortcut share"]) > 0.9
    )
    # The published figures are means of 400 episodes.
    assert (myopic["goal rate"], best["goal rate"]) == pytest.approx((0.7925, 0.89), abs=0.04)
    assert (best["return"], steep["return"]) == pytest.approx((0.6568, 0.5497), abs=0.06)


def emitted_by(lab, folder):
    """Runs a lab on two seeds in this process, and returns its events."""
    out = io.BytesIO()
    lab.run(Session(out, None, folder, None, torch.device("cpu")), [0, 1])
    return [event for line in out.getvalue().splitlines() for event in json.loads(line)]


def results_of(emitted, metric):
    return {e["arm"]: e for e in emitted if e["type"] == "concluded" and e["metric"] == metric}


def test_q_learning_is_reported_with_an_interval_and_never_beats_the_exact_optimum(tmp_path):
    returns = results_of(emitted_by(gridworld, tmp_path), "return")
    assert returns["value-iteration"]["published"] == 0.6568
    assert returns["q-learning"]["published"] == 0.5497
    for arm in ("q-learning", "q-learning-true-cost"):
        result = returns[arm]
        first, second = result["values"]
        assert first != second
        assert 0 < min(first, second) < max(first, second) <= returns["value-iteration"]["mean"]
        mean = (first + second) / 2
        margin = T_975_ONE_DEGREE * abs(first - second) / 2
        expected = pytest.approx([mean - margin, mean, mean + margin], rel=1e-3, abs=1e-3)
        assert [result["low"], result["mean"], result["high"]] == expected


def test_each_arm_of_the_dqn_lab_has_its_own_curve_which_ends_at_its_result(monkeypatch, tmp_path):
    monkeypatch.setattr(dqn, "_SETTINGS", msgspec.structs.replace(dqn._SETTINGS, steps=800))
    emitted = emitted_by(dqn, tmp_path)
    results = results_of(emitted, cartpole.SCORE)
    published = {arm: result["published"] for arm, result in results.items()}
    assert published == {"both": 144.20, "replay": 53.45, "target": 53.45, "neither": 48.81}
    assert len({result["mean"] for result in results.values()}) == 4
    last_points = {e["arm"]: e for e in emitted if e["type"] == "observed"}
    for arm, result in results.items():
        assert last_points[arm]["x"] == 800
        assert last_points[arm]["values"] == pytest.approx(result["values"], abs=0.01)
    assert sum(e["type"] == "claimed" for e in emitted) == 5


@pytest.mark.parametrize(
    ("lab", "claim"),
    [
        (ppo, "With one update, the clip changes nothing"),
        (reinforce, "The baseline cuts the gradient's norm (in logs)"),
    ],
    ids=["ppo", "reinforce"],
)
def test_the_policy_gradient_labs_report_every_arm(lab, claim, monkeypatch, tmp_path):
    monkeypatch.setattr(cartpole, "EPISODES", 48)
    emitted = emitted_by(lab, tmp_path)
    assert {e["arm"] for e in emitted if e["type"] == "concluded"} == set(lab._ARMS)
    assert [e["held"] for e in emitted if e.get("text") == claim] == [True]


@pytest.mark.parametrize(("margin", "held"), [(-0.01, True), (0.01, False)])
def test_worse_than_random_is_judged_by_the_measured_score(margin, held, monkeypatch, tmp_path):
    assert 21 < cartpole.random_score() < 24
    values = [cartpole.random_score() + margin, 200.0]
    metrics = dict.fromkeys([cartpole.SCORE, cartpole.TO_TARGET], values)
    monkeypatch.setattr(ppo, "run_arms", lambda *_: dict.fromkeys(ppo._ARMS, metrics))
    [claim] = (e for e in emitted_by(ppo, tmp_path) if "worse than random" in e.get("text", ""))
    assert claim["held"] is held
