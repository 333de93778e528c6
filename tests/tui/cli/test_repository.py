"""Runs the manual's example repository with the real command, from `run` to an applied patch."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from rsi_engine.runs.storage.run_index import known_runs
from support.cli import count, rsi, show, spawn, wait_for
from support.cluster import Cluster
from support.repositories import (
    CHEAPER_A,
    COST_FLAGS,
    FASTER_COUNTS,
    FASTER_WORDS,
    PYTHON,
    USELESS,
    contents,
    example,
    git,
    write_costs,
)

CHECK = f"{PYTHON} -m unittest discover -s tests"


@pytest.mark.docker
def test_a_speed_up_in_two_files_survives_a_kill_and_is_committed(server):
    root = example("wordstats")
    before = contents(root)
    server.script = [f"Name: count once\n{FASTER_WORDS}{USELESS}{FASTER_COUNTS}"]
    flags = ["--command", f"{PYTHON} bench.py", "--check", CHECK, "--sandbox", "docker"]
    viewer = spawn("run", ".", *flags, *server.flags, "--proposals", 1, "--confirm", 20, cwd=root)
    [folder] = wait_for(known_runs)
    wait_for(lambda: count(folder.path, "ablated"))
    os.kill(folder.engine_pid(), signal.SIGKILL)
    viewer.communicate()
    assert contents(root) == before
    assert "rsi-tui apply wordstats-" in rsi("resume", folder.path).stdout
    shown = show(folder.path)
    assert shown["verdict"]["improved"] and contents(root) == before
    assert len(server.prompts) == 2, "one for the edit, and one for inputs"
    patch = Path(shown["best"]["path"]).read_text()
    assert (
        "+    return list(dict.fromkeys" in patch
        and "+    tally" in patch
        and "UNUSED" not in patch
    )

    rsi("apply", shown["id"], "--branch", "faster")
    git(root, "switch", "faster")
    message = git(root, "log", "-1", "--format=%B")
    assert (
        message.startswith("Speed up vocabulary and most_common\n")
        and "% interval" in " ".join(message.split())
        and CHECK in message
    )
    subprocess.run(CHECK, shell=True, cwd=root, check=True)
    assert "already applied" in rsi("apply", shown["id"], code=1).stderr
    exported = json.loads(rsi("export", shown["id"], "--json").stdout)
    assert "tally = Counter" in Path(exported["report"]).read_text()


def test_a_cluster_scores_a_repository_and_eval_takes_a_patch(server):
    root, server.script = write_costs(), [CHEAPER_A]
    flags = [
        word
        for key, value in COST_FLAGS.items()
        for word in (f"--{key}", value)
        if word is not True
    ]
    with Cluster(workers=1, threads=2) as cluster:
        cluster.wait_for_workers()
        more = ["--cluster", cluster.address, "--concurrency", 2, "--proposals", 1, "--out", "run"]
        rsi("run", root, *flags, *server.flags, *more)
    assert (show("run")["sandbox"], show("run")["verdict"]["best"]) == ("cluster", 24)
    assert json.loads(rsi("eval", root, "run/best.patch", *flags, "--json").stdout)["score"] == 24
