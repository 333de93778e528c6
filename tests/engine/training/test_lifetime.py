"""Tests that nothing that a training run has started outlives its engine."""

import contextlib
from pathlib import Path

import psutil

from rsi_engine.runs.storage.run_folder import RunFolder
from support import own_env
from support.cli import spawn, stop_engine, wait_for


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_killed_engine_takes_a_stuck_environment_and_its_simulator_with_it():
    mark = Path("stuck").absolute()
    sticks = f"""self.episodes += 1
        if self.episodes == 10:
            __import__("os").system("touch '{mark}'; sleep 60")"""
    own_env.write(own_env.SOURCE.replace("self.episodes += 1", sticks))
    viewer = spawn("train", own_env.ID, "--seeds", "0-1", "--device", "cpu", "--out", "run")
    wait_for(mark.exists)
    folder = RunFolder(Path("run").absolute())
    started = psutil.Process(folder.engine_pid()).children(recursive=True)
    try:
        stop_engine(folder)
        wait_for(lambda: not any(map(is_running, started)), seconds=10)
    finally:
        for process in filter(is_running, started):
            process.kill()
        viewer.communicate()
