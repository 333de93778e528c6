"""Isolates each test from the developer's runs and keys, and defines the shared fixtures."""

import functools
import gc
import os

import docker
import pytest
from hypothesis import HealthCheck, settings

from rsi_engine.launching import opening
from rsi_engine.runs.storage import run_index
from support import inprocess
from support.cli import stop_engine
from support.model_server import ModelServer

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@functools.cache
def _docker_answers():
    try:
        return docker.from_env().ping()
    except docker.errors.DockerException:
        return False


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Adds a worker to those of `-n auto`, since many tests mostly wait."""
    return (yield) + 1


def pytest_collection_finish():
    # Otherwise each full collection walks every object of torch and of the collected tests.
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("docker") and not _docker_answers():
        if os.environ.get("CI"):
            pytest.fail("CI needs a Docker daemon")
        pytest.skip("no Docker daemon answers")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Gives each test its own folder and list of runs, hides keys, and stops its engines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in [name for name in os.environ if name.endswith("_API_KEY") or name == "NO_COLOR"]:
        monkeypatch.delenv(name)
    yield
    for folder in run_index.known_runs():
        if folder.path.is_relative_to(tmp_path.resolve()):  # Never one of the developer's own.
            stop_engine(folder)


@pytest.fixture
def server():
    with ModelServer() as model_server:
        yield model_server


@pytest.fixture
def hill(monkeypatch):
    """Gives the hill-climbing task's folder, and makes the engine score it in this process."""
    monkeypatch.setattr(opening, "open_sandbox", inprocess.open_fake_sandbox)
    return inprocess.write_hill()
