"""Runs the command with `--cluster` against a real Dask scheduler and workers."""

import json

import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.util.errors import UsageError
from support.cli import count, query, rsi, show, spawn, wait_for, write
from support.cluster import Cluster, reserved_port
from support.tuning import FLAGS, PARAMS, write_trainer

LOCAL = ["--sandbox", "local", "--unconfined"]


@pytest.fixture(scope="module")
def cluster():
    with Cluster(workers=2, threads=1) as cluster:
        cluster.wait_for_workers()
        yield cluster


def notices(run):
    rows = query(run, "SELECT data FROM events WHERE type = 'noticed'")
    return " ".join(json.loads(data)["text"] for (data,) in rows)


def test_scores_equal_those_of_one_machine(cluster):
    flags = ["CartPole-v1", *LOCAL, "--proposals", 4, "--concurrency", 1, "--max-steps", 40]
    rsi("run", *flags, "--out", "here")
    rsi("run", *flags, "--cluster", cluster.address, "--out", "there")
    here, there = show("here"), show("there")
    assert there["sandbox"] == "cluster"
    assert (there["candidates"], there["episodes"]) == (here["candidates"], here["episodes"])
    assert (
        "Did you mean CartPole-v1"
        in rsi("eval", "CartPol-v1", *LOCAL, "--cluster", cluster.address, code=2).stderr
    )


def test_a_script_is_tuned_on_several_workers_at_once(cluster):
    flags = [f"--{key}={FLAGS[key]}" for key in ("command", "metric", "direction")]
    flags += [f"--param={each}" for each in PARAMS]
    flags += ["--cluster", cluster.address, "--concurrency", 2, "--proposals", 8, "--confirm", 0]
    rsi("run", write_trainer(), *LOCAL, *flags, "--out", "run")
    trials = show("run")["candidates"][:9]
    assert {each["status"] for each in trials} == {"scored"}
    assert len({str(each["params"]) for each in trials}) == 9


def test_a_run_survives_the_loss_of_its_workers_and_its_scheduler(cluster):
    task = write(
        "slow",
        task_toml="",
        program_py="def f(x):\n    return 1.5 * x + 2.5\n",
        evaluate_py="import time\ndef evaluate(program, seed):\n    time.sleep(0.2)\n    return len(str(program.f(2.0)))",
    )
    flags = ["--operators", "mutate", "--cluster", cluster.address, "--minutes", 5, "--out", "run"]
    viewer = spawn("run", task, *LOCAL, *flags)
    wait_for(lambda: count("run", "scored") > 3)
    for worker in cluster.workers:
        worker.kill()
    wait_for(lambda: "Waiting for another" in notices("run"))
    in_flight = [each["id"] for each in show("run")["candidates"] if each["status"] == "pending"]
    scored = count("run", "scored")
    cluster.add_worker()
    wait_for(lambda: count("run", "scored") > scored + 5)
    assert "joined" in notices("run") and in_flight
    for each in show("run")["candidates"]:
        assert each["id"] not in in_flight or each["status"] != "pending"
        assert each["status"] != "failed" or "Error" in each["error"], "only its own fault"

    cluster.scheduler.kill()
    _, stderr = viewer.communicate(timeout=90)
    assert viewer.returncode == 1 and "was lost" in stderr and "rsi-tui resume" in stderr
    cluster.workers[-1].kill()
    cluster.start_scheduler()
    cluster.add_worker()
    scored, viewer = count("run", "scored"), spawn("resume", "run")
    wait_for(lambda: count("run", "scored") > scored + 2)
    rsi("stop", "run")
    assert viewer.wait() == 0


def test_an_address_where_nothing_listens_is_a_clear_error():
    with reserved_port() as port:
        address = f"127.0.0.1:{port}"
        stderr = rsi("run", "CartPole-v1", "--cluster", address, code=1, own_process=True).stderr
    assert f"No Dask scheduler answers at tcp://{address}" in stderr
    assert len(stderr.splitlines()) == 1


@pytest.mark.parametrize("address", ["head", "tcp://head:port", "tcp://me:secret@head:8786", ""])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(UsageError, match="--cluster") as refusal:
        make_plan("CartPole-v1", {"cluster": address})
    assert "secret" not in str(refusal.value)


def test_a_cluster_with_no_workers_is_asked_for_one():
    from distributed import Client

    with Cluster(workers=0) as empty, Client(empty.address, set_as_default=False) as client:
        viewer = spawn("run", "CartPole-v1", *LOCAL, "--cluster", empty.address)
        wait_for(lambda: client.sync(client.scheduler.adaptive_target) == 1)
        viewer.terminate()
        viewer.wait()
