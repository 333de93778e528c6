"""Provides started sandboxes, so that each test that uses one runs against every backend."""

import contextlib
import functools

import pytest

from rsi_sandbox.backends.base import BackendSettings
from rsi_sandbox.backends.docker.backend import DockerBackend
from rsi_sandbox.backends.local import LocalBackend, bubblewrap_works
from rsi_sandbox.cluster.dispatch import ClusterSandbox
from rsi_sandbox.protocol import Resources, Scoring
from support.cluster import Cluster
from support.sandboxes import program_sandbox

EVALUATOR = b"""
import time
import numpy as np

SECRET = "the evaluator's own text"

def evaluate(program, seed):
    data = np.random.default_rng(seed).normal(size=4)
    began = time.perf_counter()
    answer = program.solve(data)
    seconds = time.perf_counter() - began
    if isinstance(answer, str):
        return {"score": float(answer) if answer in ("inf", "nan") else 0, "feedback": answer}
    if answer is None:
        return -1000 - data.sum()
    return {"score": -1 - float(np.sum(np.abs(answer - data.sum()))), "seconds": seconds}
"""


@pytest.fixture(
    scope="session",
    params=[pytest.param("docker", marks=pytest.mark.docker), "bubblewrap", "landlock", "cluster"],
)
def make_sandbox(request):
    if request.param == "cluster":
        with Cluster() as cluster:
            cluster.wait_for_workers()
            yield functools.partial(ClusterSandbox, cluster.address, BackendSettings("local"))
    elif request.param == "docker":
        yield functools.partial(program_sandbox, DockerBackend("", lambda _: None))
    elif request.param == "bubblewrap" and not bubblewrap_works():
        pytest.skip("bubblewrap does not work here")
    else:
        backend = LocalBackend(bubblewrap=request.param == "bubblewrap")
        yield functools.partial(program_sandbox, backend)


@pytest.fixture(scope="session")
def start_sandbox(make_sandbox):
    @contextlib.asynccontextmanager
    async def start(resources=None, **scoring):
        resources = resources or Resources(slots=2, memory_mb=256, scratch_mb=16)
        notices = []
        sandbox = make_sandbox(Scoring(**scoring), resources, notices.append)
        sandbox.notices = notices
        await sandbox.start()
        try:
            yield sandbox
        finally:
            await sandbox.close()

    return start


@pytest.fixture(scope="session")
async def cartpole(start_sandbox):
    async with start_sandbox(
        kind="policy", env_id="CartPole-v1", timeout=2, call_timeout=1
    ) as sandbox:
        yield sandbox
        assert not sandbox.notices, "a candidate brought the worker down"


@pytest.fixture(scope="session")
async def function_task(start_sandbox):
    files = {"evaluate.py": EVALUATOR, "prices.csv": b"tomorrow,42"}
    async with start_sandbox(kind="function", files=files, timeout=10, call_timeout=10) as sandbox:
        yield sandbox
        assert not sandbox.notices, "a candidate brought the worker down"
