"""Checks what is asked of Docker on kinds of machine that the tests cannot have."""

import sys

import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.scoring.sandbox import open_sandbox
from rsi_engine.util.errors import RunError
from rsi_sandbox.backends.base import BackendSettings, BackendUnavailable
from rsi_sandbox.backends.choice import choose_backend
from rsi_sandbox.backends.docker import limits
from rsi_sandbox.backends.docker.backend import DockerBackend
from rsi_sandbox.protocol import Scoring

SELINUX = {"SecurityOptions": ["name=seccomp,profile=builtin", "name=selinux"]}


def test_selinux_labels_are_off_only_where_they_would_hide_a_mount():
    def options(daemon, mounts):
        return limits.isolation(daemon, {"mounts": mounts})["security_opt"]

    assert options(SELINUX, ["venv"]) == ["no-new-privileges", "label=disable"]
    assert options(SELINUX, []) == options({}, ["venv"]) == ["no-new-privileges"]


def test_an_ssh_host_names_what_it_needs(monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "ssh://me@127.0.0.1:9")
    monkeypatch.setitem(sys.modules, "paramiko", None)
    with pytest.raises(BackendUnavailable, match=r"docker\[ssh\]"):
        DockerBackend("", print)


@pytest.mark.docker
@pytest.mark.parametrize(("env_id", "wanted"), [("Acrobot-v1", False), ("LunarLander-v3", True)])
def test_only_a_task_that_needs_box2d_has_it_built(env_id, wanted):
    backend = choose_backend(
        BackendSettings("docker"), Scoring(kind="policy", env_id=env_id), print
    )
    assert backend._spec.has_box2d is wanted


@pytest.mark.docker
async def test_a_container_that_cannot_start_gives_way_to_a_confined_local_sandbox(monkeypatch):
    monkeypatch.setitem(limits._ISOLATION, "runtime", "no-such-runtime")
    notices, plan = [], make_plan("CartPole-v1", {})
    async with open_sandbox(plan.spec, plan.task, {}, notices.append) as sandbox:
        assert sandbox.report.backend == "local" and sandbox.report.confined
    assert "no-such-runtime" in notices[-1]
    plan = make_plan("CartPole-v1", {"sandbox": "docker"})
    with pytest.raises(RunError, match="no-such-runtime"):
        async with open_sandbox(plan.spec, plan.task, {}, print):
            pass
