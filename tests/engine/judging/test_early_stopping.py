"""Stops a trial whose metric, as it is printed, stays behind the best trials'."""

from rsi_sandbox.worker.commands.curves import Curve
from support import inprocess
from support.repositories import PYTHON, write_tree

TRAIN = """
    import math, time
    lr = 0.01
    floor = (math.log10(lr) + 1) ** 2
    for epoch in range(1, 21):
        print(f"epoch {epoch} val_loss: {floor + 1 / epoch:.5f}", flush=True)
        time.sleep(0.004)
"""


def tuned(**options):
    flags = {"command": f"{PYTHON} train.py", "metric": "val_loss", "direction": "minimise"}
    flags |= {"edit": ["train.py"], "sandbox": "local", "unconfined": True, "proposals": 14}
    return inprocess.run(write_tree("repo", {"train.py": TRAIN}), **flags | options)


async def test_hopeless_trials_are_stopped_and_the_winner_is_not():
    state = await tuned(stop_early=True)
    stopped = [each for each in state.candidates.scored if each.stopped_at]
    assert stopped and all(each.number > 3 for each in stopped)
    assert all(each.stopped_at < 20 and each.score > state.best.score for each in stopped)
    assert state.verdict.improved and not state.best.stopped_at


async def test_by_default_none_is_stopped():
    state = await tuned(proposals=7)
    assert [each.stopped_at for each in state.candidates.scored] == [0] * 8


def follow(values, bars, sign):
    curve = Curve("acc", "", bars, sign)
    answers = [curve.take(f"step {n}: acc={value}\nother text") for n, value in enumerate(values)]
    return answers.index(True) + 1 if True in answers else None


def test_a_trial_must_be_behind_twice_in_a_row():
    bars = (None, 0.5, 0.5, 0.5, 0.5)
    assert follow([0.1, 0.4, 0.6, 0.4, 0.5], bars, 1) is None
    assert follow([0.1, 0.6, 0.4, 0.4, 0.9], bars, 1) == 4
    assert follow([0.9, 0.6, 0.6, 0.1, 0.1], bars, -1) == 3
    assert follow([0.1, "nan", 0.1, 0.1, 0.1], bars, 1) is None


def test_a_long_curve_is_kept_at_few_points():
    curve = Curve("loss", None)
    curve.take("".join(f"loss: {n}\n" for n in range(1, 20_001)))
    assert curve.values[:10] == [1, 2, 3, 4, 5, 6, 7, 8, 10, 12] and len(curve.values) < 50
