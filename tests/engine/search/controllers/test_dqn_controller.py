"""Checks the DQN controller: its moves, its weights and the lab that trains it."""

import asyncio
import csv
import io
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
from rsi_engine.search.controllers.features import FEATURES
from rsi_engine.training.algorithms import offline_dqn
from rsi_engine.training.labs.controller import lab, tasks, training
from rsi_engine.training.studies.session import Session
from rsi_engine.util.errors import UsageError
from rsi_tui.app.application import RsiApp
from support.inprocess import logged, run
from support.screen import shown


@pytest.mark.parametrize("search", SEARCHES)
async def test_in_every_search_it_makes_the_move_that_it_values_most(hill, search):
    options = {"search": search, "operators": "tune", "concurrency": 1}
    state = await run(hill, controller="dqn", proposals=12, **options)
    assert state.best.score > state.candidates["c0"].score
    for order in await logged("run", events.Asked):
        assert not order.move or order.values[order.move] == max(order.values.values())


async def test_the_app_shows_its_move_and_the_run_keeps_its_weights(hill):
    state = await run(hill, controller="dqn", proposals=12, concurrency=1)
    assert dqn.read_weights(Path("run/controller.json")) == dqn.read_weights(dqn.SHIPPED_WEIGHTS)
    app = RsiApp(RunFolder(Path("run").absolute()))
    async with app.run_test(size=(80, 24)):
        assert f"▸{state.last_choice.move} " in await shown(app, "Q-values")


@pytest.mark.parametrize(
    ("move", "verb"), [("polish", "polished"), ("widen", "retuned"), ("restart", "tuned")]
)
async def test_weights_that_like_one_move_get_it(hill, move, verb):
    weights = {"design": "", "features": [move], "layers": [[[[1.0]], [0.0]]]}
    Path("w.json").write_text(json.dumps(weights))
    options = {"controller": "dqn", "controller_weights": "w.json", "concurrency": 1}
    state = await run(hill, operators="tune", proposals=4, **options)
    later = [state.candidates[id] for id in ("c2", "c3", "c4")]
    assert {(each.order.move, each.name.split()[0]) for each in later} == {(move, verb)}
    assert {each.order.parents == ("c0",) for each in later} == {move == "restart"}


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


def test_fitting_values_a_choice_for_what_it_leads_to(monkeypatch):
    """A pays 0.2 and ends it. B pays nothing, and then C, which pays 1, is on offer beside A."""
    monkeypatch.setattr(offline_dqn, "_UPDATES", 1500)
    a, b, c = np.eye(3)
    taken, offered = np.array([a, b, c]), np.array([[a, a], [a, c], [a, a]])
    objectives = [offline_dqn.Objective([0.2, 0, 1], [0, gamma, 0]) for gamma in (0.9, 0.0)]
    fitted = offline_dqn.fit(taken, offered, objectives, torch.device("cpu"))
    assert dqn.q_values(fitted[0], taken) == pytest.approx([0.2, 0.9, 1], abs=0.03)
    assert dqn.q_values(fitted[1], taken) == pytest.approx([0.2, 0.0, 1], abs=0.03)


async def test_the_lab_trains_on_stored_runs_and_its_weights_drive_a_run(
    hill, tmp_path, monkeypatch
):
    few = {"episodes": 260, "seeds": "0-3", "heldout_seeds": "1000-1019"}

    def shortened(task):
        return {"decoys": task._replace(options=task.options | few)}

    await run(hill, "stored", proposals=20, concurrency=1)
    monkeypatch.setattr(lab, "TRAINING_SEEDS", [100])
    monkeypatch.setattr(tasks, "TRAINING", shortened(tasks.TRAINING["decoys 1"]))
    monkeypatch.setattr(tasks, "HELDOUT", shortened(tasks.HELDOUT["decoys 11"]))
    monkeypatch.setattr(offline_dqn, "_UPDATES", 50)
    monkeypatch.setattr(training, "_DESIGNS", training._DESIGNS[:1])
    session = Session(
        out := io.BytesIO(), None, tmp_path / "checkpoints", None, torch.device("cpu")
    )
    settings = ControllerSettings(train=True, from_runs=(str(tmp_path / "stored"),))
    await asyncio.to_thread(lab.run, session, [0], settings)
    assert b"in stored runs" in out.getvalue() and b" 0 in stored" not in out.getvalue()
    report = json.loads(Path("results/report.json").read_text())
    with Path("results/heldout_results.csv").open(encoding="utf-8-sig") as file:
        scores = {row["arm"]: float(row["best_score"]) for row in csv.DictReader(file)}
    assert set(scores) == {"dqn", "rules", "luby"} and min(scores.values()) > 0
    shares = {r["arm"]: r["mean"] for r in report["results"] if r["metric"] == "on decoys"}
    assert shares == pytest.approx({arm: scores[arm] / max(scores.values()) for arm in scores})
    assert len(report["claims"]) == 2 and report["limits"]
    weights = Path("results/controller.json")
    options = {"controller": "dqn", "controller_weights": weights, "operators": "tune"}
    state = await run(hill, proposals=3, **options)
    assert state.last_choice.values
    assert Path("run/controller.json").read_bytes() == weights.read_bytes()
