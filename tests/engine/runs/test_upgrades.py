"""Checks the upgrades of older formats that none of the stored sample runs needs."""

from pathlib import Path

from rsi_engine.config.spec import Budget
from rsi_engine.launching import process
from rsi_engine.runs import commands, events, upgrades
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.run_folder import RunFolder
from support import inprocess, stored
from support.cli import query
from support.repositories import PYTHON, write_tree

SCRIPT = """
    import json
    config = json.load(open("config.json"))
    print("loss:", abs(config["betas"][0] - 0.5) + abs(config["lr"] - 0.03))
"""


async def test_tuning_starts_again_if_its_stored_values_have_no_names():
    config = '{"betas": [0.9, 0.99], "lr": 0.001}\n'
    root = write_tree("repo", {"train.py": SCRIPT, "config.json": config})
    options = {"command": f"{PYTHON} train.py", "metric": "loss", "direction": "minimise"}
    await inprocess.run(root, edit=["config.json"], proposals=3, confirm=0, out="out", **options)
    folder = RunFolder(Path("out").absolute())
    # Format 2 found only `lr`, so its one value would now be taken for `betas[0]`.
    for change, kind in [
        ("'$.format', 2", "opened"),
        ("'$.tuning.values', json('[5.0]')", "written"),
    ]:
        query(
            folder.path, f"UPDATE events SET data = json_set(data, {change}) WHERE type = '{kind}'"
        )

    inbox.send(folder, commands.Extend(Budget(proposals=3)))
    assert (await process.run_engine(folder)).status == "finished"

    state = await inprocess.read_state(folder)
    assert state.proposals == 6 and not state.candidates.failed
    written = await inprocess.logged(folder.path, events.Written)
    assert [each.operator_state for each in written[1:4]] == [None] * 3
    assert len(written) == 7
    for each in written[4:]:
        assert sorted(each.operator_state["params"]) == ["betas[0]", "betas[1]", "lr"]


async def test_the_first_dqn_keeps_learning_without_the_later_options():
    settings = (await inprocess.read_state(stored.unpack("training", "1"))).study.settings
    assert (settings["n_step"], settings["normalise"], settings["average_over"]) == (1, "none", 0)


async def test_a_run_that_never_measured_its_noise_is_noisy_if_it_has_held_out_seeds():
    state = await inprocess.read_state(stored.unpack("policy", "1"))
    assert state.evidence.noise is None and state.is_noisy


async def test_a_training_run_that_ended_in_format_1_has_lost_its_weights():
    folder = stored.unpack("ppo", "2")
    assert not upgrades.has_lost_weights(await inprocess.read_state(folder))
    query(folder.path, "UPDATE events SET data = json_remove(data, '$.format')")
    assert upgrades.has_lost_weights(await inprocess.read_state(folder))
