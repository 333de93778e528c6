"""Tunes small scripts and one-file tasks with the real engine."""

import csv
import itertools
import json
from pathlib import Path

import pytest

from rsi_engine.analysis.json_output import describe
from rsi_engine.launching import launch
from rsi_engine.launching.forking import plan_fork
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import events
from rsi_engine.runs.state import tuned
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError
from rsi_tui.export.exporter import export
from support import inprocess
from support.cli import query, write
from support.repositories import edit, git
from support.tuning import FLAGS, PARAMS, write_trainer


async def test_an_unedited_script_is_tuned_within_its_guard_and_the_results_are_data():
    root = write_trainer()
    state = await inprocess.run(root, param=PARAMS, guard=["size<=600"], proposals=24, **FLAGS)
    shown = describe(state, RunFolder(Path("run").absolute()), "finished")
    parameters = {each["name"]: each for each in shown["parameters"]}
    assert state.verdict.improved and state.verdict.best < state.verdict.start / 3
    assert parameters["lr"]["domain"] == "1e-5..1.0:log" and parameters["lr"]["start"] == 1e-4
    assert parameters["depth"]["best"] <= 6 and parameters["lr"]["importance"] > 0.25
    assert shown["candidates"][0]["params"] == {"lr": 1e-4, "depth": 2, "kind": "a"}
    for each in state.candidates.scored:
        assert each.metrics["size"] == 100 * tuned.params_of(state, each)["depth"]

    before = (root / "config.json").read_bytes()
    git(root, "apply", str(Path("run/best.patch").absolute()))
    after = (root / "config.json").read_bytes()
    assert after == before.replace(b": 2", f": {parameters['depth']['best']}".encode())
    assert f"default={parameters['lr']['best']})  # The step." in (root / "train.py").read_text()

    await export(RunFolder(Path("run").absolute()))
    with Path("run/export/candidates.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [json.loads(row["param.lr"]) for row in rows] == [
        each["params"]["lr"] for each in shown["candidates"]
    ]
    assert rows[0]["metric.size"] == "200.0"
    report = Path("run/export/report.html").read_text()
    assert report.count("The score against") == 3 and "Family tree" not in report
    assert "&lt;b&gt;" in report and "<b>'" not in report


async def test_a_winner_that_is_trimmed_has_the_values_of_its_patch():
    root = write_trainer()
    params = ["IDLE=5,6", "lr=0.01..0.05"]
    state = await inprocess.run(root, param=params, proposals=3, **FLAGS)
    assert state.best.order.operator == "trim" and "+IDLE" not in state.best.code
    assert state.best.params["IDLE"] == 1


async def test_a_setting_is_still_tuned_once_a_model_has_moved_it(server):
    server.script = lambda prompt: edit("train.py", "IDLE = 1", "IDLE = 1\nloss_offset = -1")
    root = write_trainer()
    options = {
        "edit": ["train.py", "config.json"],
        "operators": "edit:1,tune:2",
        "confirm": 0,
        "generation_concurrency": 1,
    }
    state = await inprocess.run(root, server=server, param=PARAMS, proposals=8, **FLAGS | options)
    edited = [each for each in state.candidates.scored if "loss_offset = -1" in each.code]
    assert {each.order.operator for each in edited} == {"edit", "tune"}
    for each in edited:
        assert f"{each.params['lr']!r}" in each.code or each.params["lr"] == 1e-4


def test_a_name_unlocks_only_its_own_file_and_only_with_no_model_and_a_metric():
    root = str(write_trainer())
    assert make_plan(root, FLAGS | {"param": ["depth"]}).task.repository.edit == ("config.json",)
    with pytest.raises(UsageError, match=r"train.py has lr, but is protected. Add --edit train.py"):
        make_plan(root, FLAGS)
    model = {"model": "m", "base_url": "http://localhost:1/v1"}
    for options in (model, {"metric": None, "direction": None}):
        with pytest.raises(UsageError, match="Give the exact path of one with --edit"):
            make_plan(root, FLAGS | {"param": ["lr"]} | options)
    with pytest.raises(UsageError, match="--operators leaves `tune` out"):
        make_plan(root, FLAGS | {"param": ["lr"], "edit": ["train.py"], "operators": "mutate"})


def write_task():
    return write(
        "task",
        task_toml='description = "Fit it."',
        program_py='LR = 0.0001\nKIND = "a"\nOTHER = 2.0\n',
        evaluate_py="""
            import math
            def evaluate(program, seed):
                return program.OTHER - abs(math.log(program.LR / 0.01)) + (program.KIND == "c")
        """,
    )


ONE_FILE = {"param": ["LR=1e-5..1.0:log", "KIND=a,b,c"], "concurrency": 1}


async def test_one_file_is_tuned_by_its_params_alone(hill):
    state = await inprocess.run(write_task(), proposals=20, **ONE_FILE)
    assert state.best.score > 2.7 and 'KIND = "c"\nOTHER = 2.0' in state.best.code
    assert all(each.order.operator == "tune" for each in state.candidates.scored[1:])


async def test_a_fork_tries_only_what_its_inherited_trials_have_not(hill):
    params = ["KIND=a,b,c", "OTHER=2.0,3.0,4.0"]
    await inprocess.run(write_task(), param=params, proposals=4, concurrency=1)
    plan = await plan_fork(RunFolder(Path("run").absolute()), None, {"proposals": 4})
    fork = await inprocess.finish(await launch.create_run(plan, Path("fork")))
    assert len(fork.candidates) == len(fork.candidates.scored) == 9


@pytest.mark.parametrize(("slow_seconds", "is_searched"), [(0.0, True), (1e9, False)])
async def test_unasked_one_file_has_its_hyperparameters_searched_if_it_is_slow_to_score(
    slow_seconds, is_searched, hill, monkeypatch
):
    monkeypatch.setattr(tuned, "_SLOW_SECONDS", slow_seconds)
    state = await inprocess.run(write_task(), proposals=6, operators="tune", concurrency=1)
    assert ("LR" in state.best.params) == is_searched
    assert ("OTHER = 2.0" in state.best.code) == is_searched


async def test_a_small_space_ends_the_search_when_it_is_used_up(hill):
    state = await inprocess.run(write_task(), param=["KIND=a,b,c", "OTHER=2.0,3.0"], concurrency=2)
    assert len(state.candidates) == len(state.candidates.scored) == 6


async def test_trials_fill_every_slot_and_are_chosen_no_sooner(hill):
    state = await inprocess.run(write_task(), proposals=18, **ONE_FILE | {"concurrency": 6})
    log = await inprocess.logged("run", (events.Asked, events.Scored))
    steps = (1 if isinstance(each, events.Asked) else -1 for each in log)
    assert 1 < max(itertools.accumulate(steps)) <= 6
    assert len(state.candidates.scored) == 19


async def test_a_resume_from_any_point_makes_the_same_trials(hill):
    state = await inprocess.run(write_task(), proposals=9, **ONE_FILE)
    written = query("run", "SELECT seq FROM events WHERE type = 'written'")
    for seq in (written[-1][0], written[-2][0] - 1, written[3][0] + 1):
        query("run", f"DELETE FROM events WHERE seq > {seq}")
        resumed = await inprocess.finish(RunFolder(Path("run").absolute()))
        assert [each.params for each in resumed.candidates.values()] == [
            each.params for each in state.candidates.values()
        ]
