"""Tests that MuJoCo's tasks are scored and filmed with no display, or say what they lack."""

import os
import subprocess
import sys

import numpy as np
import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.scoring.sandbox import open_sandbox
from rsi_sandbox.jobs import ProgramJob
from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.evaluators import environment, graphics, recording

STILL = "class Solution:\n    def act(self, observation):\n        return [0.0]\n"


@pytest.mark.parametrize("sandbox", ["local", pytest.param("docker", marks=pytest.mark.docker)])
async def test_a_task_is_scored_and_filmed(sandbox):
    options = {"sandbox": sandbox, "concurrency": 1, "max_steps": 3}
    plan = make_plan("InvertedPendulum-v5", options)
    async with open_sandbox(plan.spec, plan.task, {}, print) as started:
        [outcome] = await started.evaluate(ProgramJob((STILL,), record="frames", seeds=(0,)))
    assert outcome.failure is None
    assert outcome.score == 3
    frames, _ = recording.unpack(outcome.recording)
    assert np.ptp(frames[0]) > 50


def test_a_missing_library_for_drawing_is_named(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "egl")
    monkeypatch.setattr(graphics, "_has_egl", lambda: False)
    monkeypatch.setattr(graphics, "_has_osmesa", lambda: False)
    env, _ = environment.make_checked("InvertedPendulum-v5", {})
    assert "MUJOCO_GL" not in os.environ
    recorder = recording.Recorder(env, "frames")
    monkeypatch.setattr(env.unwrapped, "render", lambda: None)
    recorder.reset(seed=0)
    with pytest.raises(ProgramFailure, match="apt install libosmesa6"):
        recorder.finish()


def test_the_missing_extra_is_named():
    script = f"""
import sys
sys.modules["mujoco"] = None
from {environment.__name__} import make_checked
make_checked("Hopper-v5", {{}})
"""
    failed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Hopper-v5 needs the mujoco extra" in failed.stderr
