"""Tests `rsi-tui train` as a command: stopping, resuming, its agents and its error messages."""

import csv
import json
import re
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rsi_engine
from rsi_engine.launching.study_planning import plan_training
from rsi_engine.runs import events
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.training.studies import training_report
from rsi_engine.training.studies.learners import Schedule
from rsi_engine.util.errors import UsageError
from rsi_tui.app.application import RsiApp
from support.cli import count, rsi, show, spawn, stop_engine, wait_for
from support.inprocess import logged
from support.screen import shown

SMALL = ["--hidden", "32,32", "--batch-size", 16, "--seeds", "0-2", "--device", "cpu"]
TRAIN = ["train", "CartPole-v1", *SMALL]


def folder(name="run"):
    return RunFolder(Path(name).absolute())


async def test_a_stopped_killed_and_resumed_run_equals_an_uninterrupted_one():
    whole = spawn(*TRAIN, "--steps", 9000, "--out", "whole")
    viewer = spawn(*TRAIN, "--steps", 9000, "--out", "run")
    wait_for(lambda: count("run", "observed") > 2)
    stop_engine(folder(), signal.SIGTERM)  # Training could end while `rsi-tui stop` starts.
    assert viewer.wait() == 0 and show("run")["status"] == "stopped"
    assert show("run")["best"]["heldout"] > 0 and Path("run/best.py").exists()
    [checkpoint] = Path("run/checkpoints").iterdir()
    assert torch.load(checkpoint, weights_only=True)["arrays"]["counts"][0] > 0
    assert "--steps" in rsi("resume", "run", "--proposals", 1, code=2).stderr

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
    board = EventAccumulator("run/tensorboard/seed-1").Reload().Scalars("Q-value")
    points = curves[0]["Q-value"]["dqn"]
    assert [each.step for each in board] == [point.x for point in points]
    assert [each.value for each in board] == pytest.approx([point.values[1] for point in points])


async def test_more_steps_go_on_from_the_final_weights_and_the_export_has_each_seeds_curves():
    Path("train.toml").write_text('algo = "ppo"\nsteps = 4000\nseeds = "0-1"\nhidden = [8]')
    run = await rsi_engine.train("CartPole-v1", config="train.toml", max_steps=50, out="run")
    final = Path("run/results/final-seed-1.py").read_text()
    assert (run.status, len(run.programs)) == ("finished", 2) and "4,000 steps" in final
    rsi("resume", "run", "--steps", 3000)
    shown, state = show("run"), await read_state(folder())
    results = {each["metric"]: each["mean"] for each in shown["results"]}
    assert len(results) == len(shown["results"]) and results["steps"] == 7000
    assert results["heldout, worst seed"] > results["heldout, random policy"] > 15
    assert shown["settings"]["hidden"] == [8] and shown["best"]["id"] in ("c2", "c3")
    assert sum(each.steps for each in await logged("run", events.Written)) == 14_000
    assert [p.x for p in state.results.curves["episode length"]["ppo"]] == [*range(250, 7001, 250)]
    rsi("export", "run")
    with Path("run/export/seed_curves.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["chart"], row["seed"]) for row in csv.DictReader(file)}
    assert rows >= {(chart, seed) for chart in ("entropy", "KL divergence") for seed in "01"}
    assert "quartiles of the seeds" in Path("run/export/curves.csv").read_text()
    assert "hidden,8" in Path("run/export/settings.csv").read_text()


def test_a_score_or_the_minutes_end_a_run_early_and_it_can_go_on():
    short = ["--max-steps", 100, "--heldout-seeds", "1000-1009"]
    rsi(*TRAIN, *short, "--steps", 200_000, "--until", 40, "--out", "run")
    run = show("run")
    results = {each["metric"]: each for each in run["results"]}
    assert run["reason"] == "every seed reached 40" and min(results["confirmed"]["values"]) >= 40
    rsi("resume", "run", "--steps", 10**8, "--minutes", 0.1)
    run = show("run")
    assert (run["status"], run["reason"]) == ("finished", "its minutes are used")
    assert results["steps"]["mean"] < run["results"][-1]["mean"] < 200_000


def test_a_run_that_learnt_nothing_says_so():
    tiny = ["--steps", 300, "--seeds", "0-1", "--heldout-seeds", "1000-1009"]
    printed = rsi("train", "MountainCar-v0", *tiny, "--out", "run")
    assert "Nothing was learnt" in printed.stdout and show("run")["reason"] == "nothing was learnt"


def test_a_seed_that_fell_back_from_its_best_is_named():
    random, noise = np.zeros(20), np.random.default_rng(0).normal(size=20)
    scores = {0: (100, 95), 1: (100, 20), 2: (0, 0)}
    learners = {
        seed: SimpleNamespace(heldout=best + noise, final_heldout=final - noise)
        for seed, (best, final) in scores.items()
    }
    idle, collapsed = training_report._warnings(learners, random)
    assert "seed 2 is no better" in idle and "collapsed for seed 1:" in collapsed


@pytest.mark.parametrize("seed", range(20))
def test_a_schedule_counts_the_points_that_it_lists(seed):
    planned, more = (
        np.random.default_rng(seed).integers([1, 0], [10 ** (1 + seed % 7), 5000]).tolist()
    )
    schedule = Schedule(planned, total := planned + more * (seed % 2))
    count = schedule.points_by(total)
    steps = [schedule.steps_at(point) for point in range(count)]
    assert steps == sorted(set(steps)) and steps[-1] == total and schedule.is_evaluated(count - 1)
    for point, step in enumerate(steps):
        assert (schedule.points_by(step - 1), schedule.points_by(step)) == (point, point + 1)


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
    # With one seed, its first points are sure to be logged before it diverges.
    flags = ["--lr", "1e8", "--seeds", 2, "--warmup", 20_000, "--out", "run"]
    assert "lower --lr" in rsi(*TRAIN, *flags, code=1).stderr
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
        (lambda: plan_training("CartPole-v1", {"stepz": 3}), "Did you mean steps"),
        (
            lambda: plan_training("CartPole-v1", {"algo": "ppo", "batch_episodes": 4, "envs": 2}),
            "--envs is for rollouts",
        ),
        (lambda: plan_training("CartPole-v1", {"hidden": "64,0"}), "such as 64,64"),
        (lambda: plan_training("circle-packing", {}), "needs a Gymnasium id"),
    ],
)
def test_a_bad_setting_is_named(plan, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        plan()
