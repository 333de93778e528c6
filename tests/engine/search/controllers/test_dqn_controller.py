"""Checks the DQN controller: its choices, its features, its weights and the lab that trains it."""

import asyncio
import csv
import io
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from rsi_engine.config.labs import ControllerSettings
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import events
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.search.algorithms.registry import SEARCHES
from rsi_engine.search.controllers import dqn
from rsi_engine.search.controllers.features import FEATURES, FeatureTracker, features_of
from rsi_engine.training.algorithms import offline_dqn
from rsi_engine.training.labs.controller import lab, tasks, trial
from rsi_engine.training.studies.session import Session
from rsi_engine.util.errors import UsageError
from rsi_tui.app.application import RsiApp
from support.inprocess import climber, logged, run
from support.screen import shown
from support.search_driver import SearchDriver


@pytest.mark.parametrize("search", SEARCHES)
async def test_it_drives_every_search_with_operators_that_it_never_met(hill, server, search):
    server.script = climber(seed=0)
    small = {"families": 2, "vote_lead": 1, "batch_size": 4} if search == "lineage" else {}
    operators = {"operators": "edit,rewrite,mutate,tune", "generation_concurrency": 1}
    state = await run(
        hill,
        server=server,
        search=search,
        controller="dqn",
        proposals=30,
        concurrency=1,
        **operators,
        **small,
    )
    orders = (await logged("run", events.Asked))[1:]
    assert state.best.score > state.candidates["c0"].score
    for order in orders:
        is_on_trial = order.operator not in order.values
        assert len(order.values) == 4 - is_on_trial
        assert is_on_trial or order.values[order.operator] == max(order.values.values())


async def test_the_app_shows_its_choice_and_the_run_keeps_its_weights(hill):
    state = await run(hill, controller="dqn", proposals=12, concurrency=1)
    assert dqn.read_weights(Path("run/controller.json")) == dqn.read_weights(dqn.SHIPPED_WEIGHTS)
    app = RsiApp(RunFolder(Path("run").absolute()))
    async with app.run_test(size=(80, 24)):
        assert f"▸{state.last_choice.operator} " in await shown(app, "Q-values")


@pytest.mark.parametrize(("scale", "offset", "steps"), [(1e6, 5e6, 1), (1e-6, -1.0, 1000)])
def test_what_it_measures_does_not_depend_on_units_or_names(scale, offset, steps):
    def features_and_gains(scale, offset, steps, names):
        driver, tracker = (
            SearchDriver("sample", start=(offset,)),
            FeatureTracker(keeps_intervals=True),
        )
        tracker.tell(driver.state.best.result, driver.state)
        for n, name in zip(range(60), itertools.cycle(names)):
            id = driver.order(operator=name)
            driver.score(
                id, offset + scale * (n * 7 % 31), steps=steps * (1 + 8 * (name == names[0]))
            )
            tracker.tell(driver.state.candidates[id].result, driver.state)
        return [
            [*itertools.chain(*s.features.values()), *s.gains.values()] for s in tracker.intervals
        ]

    plain, scaled = (
        features_and_gains(1.0, 0.0, 1, ["tune", "mutate"]),
        features_and_gains(scale, offset, steps, ["a", "b"]),
    )
    assert len(plain) == len(scaled) > 10
    assert [*itertools.chain(*scaled)] == pytest.approx([*itertools.chain(*plain)], abs=1e-6)


def test_skipped_proposals_do_not_look_free():
    driver, tracker = SearchDriver("sample"), FeatureTracker()
    tracker.tell(driver.state.best.result, driver.state)
    for n in range(100):
        id = driver.order(operator="splice" if n % 10 else "tune")
        scored = events.Scored(candidate=id, score=n, scores=(n,), fingerprint=id, steps=50)
        driver.log(event := events.Skipped(candidate=id, reason="") if n % 10 else scored)
        tracker.tell(event, driver.state)
    splice = dict(zip(FEATURES, features_of("splice", tracker.features), strict=True))
    assert splice["cost"] > 0.05 and splice["share"] > 0.05


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        json.dumps({"design": "", "features": ["luck"], "layers": [[[[1]], [0]]]}),
        json.dumps({"design": "", "features": FEATURES, "layers": []}),
        json.dumps({"design": "", "features": FEATURES, "layers": [[[[1], [1, 2]], [0]]]}),
        json.dumps({"design": "", "features": FEATURES, "layers": [[[[]] * len(FEATURES), []]]}),
    ],
)
def test_a_file_that_holds_no_weights_is_refused(text):
    Path("w.json").write_text(text)
    with pytest.raises(UsageError, match=r"w\.json"):
        make_plan("CartPole-v1", {"controller": "dqn", "controller_weights": "w.json"})


def test_fitting_values_a_choice_for_what_it_leads_to():
    """A pays 0.2 and ends it. B pays nothing, and then C, which pays 1, is on offer beside A."""
    a, b, c = np.eye(3)
    taken, offered = np.array([a, b, c]), np.array([[a, a], [a, c], [a, a]])
    objectives = [
        offline_dqn.Objective([0.2, 0, 1], [0, gamma, 0], np.ones(3)) for gamma in (0.9, 0.0)
    ]
    fitted = offline_dqn.fit(taken, offered, objectives, torch.device("cpu"))
    assert dqn.q_values(fitted[0], taken) == pytest.approx([0.2, 0.9, 1], abs=0.03)
    assert dqn.q_values(fitted[1], taken) == pytest.approx([0.2, 0.0, 1], abs=0.03)


async def test_weights_that_know_fewer_features_still_choose_and_cannot_stall_a_run(hill):
    """These weights choose the cheapest operator, and so `splice`, which soon has nothing to do."""
    layers = [[[[-1.0]], [0.0]]]
    weights = {"design": "", "features": ["cost"], "layers": layers, "exploration": 0}
    Path("w.json").write_text(json.dumps(weights))
    options = {"controller": "dqn", "controller_weights": "w.json", "concurrency": 1}
    state = await run(hill, operators="splice,tune", elites=2, proposals=400, **options)
    assert state.proposals == 400
    assert state.usage.by_operator["splice"].asked > 300


@pytest.mark.parametrize(
    "task",
    {name: t for name, t in (tasks.TRAINING | tasks.HELDOUT).items() if Path(t.target).is_dir()},
)
def test_each_of_the_labs_own_tasks_can_be_improved(task):
    found = (tasks.TRAINING | tasks.HELDOUT)[task]
    arm = "solve" if "solve" in found.operators else "tune"
    budget = {"episodes": 12 if "command" in found.options else 300}
    result = trial.play(trial.Trial(found._replace(options=found.options | budget), 0, arm, 60))
    assert result.gains[-1] > 0 and len(result.gains) == trial.POINTS


async def test_the_lab_trains_on_stored_runs_and_its_weights_drive_a_run(
    hill, tmp_path, monkeypatch
):
    await run(hill, "stored", proposals=20, concurrency=1)
    monkeypatch.setattr(lab, "TRAINING_SEEDS", [100])
    monkeypatch.setattr(lab, "VALIDATION_SEEDS", [200])
    monkeypatch.setattr(lab, "SECONDS", 0.5)
    monkeypatch.setattr(tasks, "TRAINING", {"drag": tasks.TRAINING["drag"]})
    monkeypatch.setattr(tasks, "HELDOUT", {"tammes": tasks.HELDOUT["tammes"]})
    monkeypatch.setattr(offline_dqn, "_UPDATES", 50)
    session = Session(
        out := io.BytesIO(), None, tmp_path / "checkpoints", None, torch.device("cpu")
    )
    settings = ControllerSettings(train=True, from_runs=(str(tmp_path / "stored"),))
    await asyncio.to_thread(lab.run, session, [0], settings)
    assert b"in stored runs" in out.getvalue() and b" 0 in stored" not in out.getvalue()
    report = json.loads(Path("results/report.json").read_text())
    arms = [each["arm"] for each in report["results"]]
    assert {"dqn", "mix", "bandit", "tune", "mutate", "solve"} < set(arms)
    with Path("results/heldout_results.csv").open(encoding="utf-8-sig") as file:
        scores = {row["arm"]: float(row["best_score"]) for row in csv.DictReader(file)}
    shares = {r["arm"]: r["mean"] for r in report["results"] if r["metric"] == "on tammes"}
    assert shares == pytest.approx(
        {arm: scores[arm] / (max(scores.values()) or 1) for arm in scores}
    )
    assert len(report["claims"]) == 3 and report["limits"]
    state = await run(
        hill, controller="dqn", controller_weights="results/controller.json", proposals=3
    )
    assert (
        state.last_choice.values
        and Path("run/controller.json").read_bytes() == Path("results/controller.json").read_bytes()
    )
