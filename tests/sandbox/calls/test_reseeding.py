"""Checks that a script's own seeds follow the evaluation's, and change nothing else."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from rsi_sandbox.calls import reseeding

SCRIPT = """
import copy, json, pickle, random
import numpy as np
from numpy.random import RandomState

random.seed(1)
np.random.seed(1)
state = RandomState(seed=2**32 - 1)
assert isinstance(np.random.mtrand._rand, RandomState) and not isinstance(3, RandomState)
assert pickle.loads(pickle.dumps(state)).rand() == copy.deepcopy(state).rand()
assert random.Random(5).random() == random.Random(5).random() != random.Random(6).random()
assert np.random.default_rng(rng := np.random.default_rng()) is rng
print(json.dumps([
    random.random(), random.Random("text").random(), random.Random(2**70).random(),
    np.random.rand(), state.rand(), np.random.default_rng(np.int64(1)).random(),
    np.random.default_rng([1, 2]).random(),
]))
"""


def draws(script, **variables):
    command = [sys.executable, "-c", script]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def test_each_way_of_seeding_follows_the_evaluations_seed_and_seed_zero_changes_nothing():
    Path("hook").mkdir()
    shutil.copy(reseeding.__file__, "hook/sitecustomize.py")
    hook = str(Path("hook").absolute())
    plain = draws(SCRIPT)
    assert draws(SCRIPT, PYTHONPATH=hook, RSI_SEED="0") == plain
    assert Path("hook/seeds").read_text().split()[:2] == ["1", str(2**32 - 1)]
    fresh = draws(SCRIPT, PYTHONPATH=hook, RSI_SEED="12")
    assert all(old != new for old, new in zip(plain, fresh, strict=True))
    assert draws(SCRIPT, PYTHONPATH=hook, RSI_SEED="12") == fresh
