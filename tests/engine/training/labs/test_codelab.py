"""Tests CodeLab: its checks of programs, its separation of held-out data, and its report."""

import csv
import io
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rsi_engine.config.labs import CodeLabSettings
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.training.algorithms.stage import FunctionStage, StageResult
from rsi_engine.training.labs.codelab import lab
from rsi_engine.training.labs.codelab.env import EditEnv
from rsi_engine.training.labs.codelab.programs import every_program, library_sources
from rsi_engine.training.labs.codelab.report import main_effects
from rsi_engine.training.labs.codelab.suites import SUITES, Workload
from rsi_engine.training.labs.codelab.timing import TimingMethod, TimingStage
from rsi_engine.training.studies.session import Session
from rsi_tui.app.application import RsiApp
from support.cli import rsi, show
from support.screen import shown


async def test_the_published_protocol_checks_every_program_and_shows_its_edits():
    printed = rsi("lab", "codelab", "--published", "--device", "cpu", "--out", "run").stdout
    assert "96 of 96" in printed and "72 of 72" in printed and "no test can pass" in printed
    run = show("run")
    speed_ups = {each["arm"]: each["mean"] for each in run["results"]}
    assert {"online", "target", "double", "dueling", "scipy-tree", "scikit-learn"} < set(speed_ups)
    assert all(1 < speed_ups[arm] <= speed_ups["oracle"] for arm in ("random", "dueling", "fixed"))
    assert json.loads(Path("run/results/report.json").read_text())["limits"] == run["limits"]
    with Path("run/results/heldout_results.csv").open(encoding="utf-8-sig") as file:
        rows = [float(row["speed_up"]) for row in csv.DictReader(file) if row["arm"] == "double"]
    assert len(rows) == 18 and np.exp(np.log(rows).mean()) == pytest.approx(speed_ups["double"])
    assert len([*Path("run/results").glob("*.png")]) == 2

    app = RsiApp(RunFolder(Path("run").absolute()))
    async with app.run_test(size=(160, 48)) as pilot:
        await shown(app, "on nearest 18×400×48")
        await pilot.press("2", "j", "enter")
        await shown(app, "def nearest(queries, points, k)")


def time_programs(workloads, sources):
    timing = TimingStage(workloads, sources, TimingMethod("auto", 1, interleaved=True), (0, 1))
    list(timing.run())
    return np.array(timing.result().value)


def test_a_planted_wrong_program_gets_no_time_and_is_never_kept():
    suite = SUITES["published"]
    sources = [program.source("nearest") for program in every_program(3)]
    sources[8] = sources[8].replace("[:, :k]", "[:, 1 : k + 1]")
    sources[16] = "def nearest(*_):\n    raise MemoryError"
    sources[4] = sources[4].replace("near, order, axis=1)", "near, order[:, ::-1], axis=1)")
    seconds = time_programs(suite.training[:1], lambda _: sources)
    assert np.flatnonzero(np.isinf(seconds)).tolist() == [4, 8, 16]
    env, start = EditEnv(suite, suite.training[:1], seconds), np.zeros(3, int)
    programs, rewards = env.step(start, start, np.arange(3))
    assert not programs.any() and not rewards.any()


def test_every_program_is_exact_but_for_float32_products_on_shifted_data():
    cases = [
        Workload(job, 40, 300, 20, 5, shift, 1)
        for job in ("nearest", "within")
        for shift in (0, 1000)
    ]
    programs = every_program(4)
    seconds = time_programs(
        cases, lambda job: [*(p.source(job) for p in programs), *library_sources(job).values()]
    )
    assert np.isfinite(seconds[::2]).all()
    for times in seconds[1::2]:
        wrong = {p for p, time in zip(programs, times, strict=False) if time == math.inf}
        assert wrong == {p for p in programs if p.float32 and p.kernel in (1, 2)}


def run_lab(tmp_path, monkeypatch, heldout_seed, training_seed=0, wrong=(), **options):
    """Runs the whole lab on random times, in which the programs numbered `wrong` have none."""

    def fake_timing(workloads, sources, *_):
        rng = np.random.default_rng(training_seed if workloads[0].seed < 6000 else heldout_seed)
        times = rng.uniform(1, 9, (len(workloads), len(sources("nearest"))))
        times[:, list(wrong)] = math.inf
        return FunctionStage(lambda: StageResult(times.tolist()))

    monkeypatch.setattr(lab, "TimingStage", fake_timing)
    session = Session(io.BytesIO(), None, tmp_path / "checkpoints", None, torch.device("cpu"))
    lab.run(session, [0, 1], CodeLabSettings(published=True, **options))
    weights = torch.cat([part.ravel() for layer in session._results["training"] for part in layer])
    return weights, json.loads((tmp_path / "results/report.json").read_text())


def test_heldout_timings_cannot_affect_the_weights(tmp_path, monkeypatch):
    (first, report), (second, other) = (run_lab(tmp_path, monkeypatch, seed) for seed in (1, 2))
    assert torch.equal(first, second) and report["results"] != other["results"]
    assert not torch.equal(first, run_lab(tmp_path, monkeypatch, 1, training_seed=5)[0])


def test_the_factorial_recovers_the_effect_planted_in_each_part():
    targets = {"none": 0.0, "hard": 1.0, "soft": 2.0}
    gains = {
        arm: np.array([100 + targets[variant.target] + 4 * variant.double + 8 * variant.dueling])
        for arm, variant in lab._FACTORIAL_ARMS.items()
    }
    effects = {claim: effect.item() for claim, effect in main_effects(list(gains), gains)}
    assert effects == pytest.approx(
        {"A hard target helps": 1, "A soft target helps": 2, "Double helps": 4, "Dueling helps": 8}
    )


@pytest.mark.parametrize("is_faulty", [False, True])
def test_the_refusal_claim_fails_if_a_wrong_program_can_be_kept(tmp_path, monkeypatch, is_faulty):
    real_step = EditEnv.step

    def step_that_keeps_every_edit_of_the_last_program(env, workloads, programs, edits):
        kept, rewards = real_step(env, workloads, programs, edits)
        return np.where(programs == 31, env.next_program[programs, edits], kept), rewards

    if is_faulty:
        monkeypatch.setattr(EditEnv, "step", step_that_keeps_every_edit_of_the_last_program)
    # Program 31 is four edits from the start, so only the claim's check meets the fault.
    _, report = run_lab(tmp_path, monkeypatch, 1, wrong=[30], suite="harder")
    held = [claim["held"] for claim in report["claims"] if claim["text"].endswith("are refused")]
    assert held == [not is_faulty] * 2


def test_the_factorial_reports_twelve_arms_and_four_effects(tmp_path, monkeypatch):
    _, report = run_lab(tmp_path, monkeypatch, 1, factorial=True, suite="harder")
    assert sum(each["n"] == 2 for each in report["results"]) == 12 + 1
    assert sum(claim["text"].endswith("helps") for claim in report["claims"]) == 4


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_no_sequence_beats_the_oracle_and_none_makes_a_program_slower(seed):
    rng, suite = np.random.default_rng(seed), SUITES["published"]
    env = EditEnv(suite, suite.heldout, rng.uniform(1, 9, (3, 24)))
    fixed, oracle = (env.follow(edits)[0] for edits in env.best_sequences())
    gains, _ = env.follow(rng.integers(6, size=(50, 1, 5)))
    assert (gains >= 0).all() and (gains <= oracle).all() and gains.mean(1).max() <= fixed.mean()


def test_knn_times_a_program_from_outside_and_refuses_a_wrong_one():
    fast = every_program(3)[12].source("nearest")
    for name, code in (("fast.py", fast), ("wrong.py", fast.replace("2 * queries", "queries"))):
        Path(name).write_text(code)
    start, faster = (json.loads(rsi("eval", "knn", *f, "--json").stdout) for f in ([], ["fast.py"]))
    assert faster["score"] > start["score"]
    assert set(faster["metrics"]) == {f"in_{n}_dimensions" for n in (4, 24, 48)}
    assert "neighbours are wrong" in rsi("eval", "knn", "wrong.py", code=1).stdout
