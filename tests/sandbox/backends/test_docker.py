"""Checks the Docker backend against a real daemon: its container, its failures and `doctor`."""

import asyncio
import contextlib
import json
import os
import socket
import threading

import docker
import pytest

from rsi_sandbox.backends.docker.backend import RUN_LABEL, DockerBackend
from rsi_sandbox.protocol import Resources, Scoring
from support.cli import count, rsi, show, spawn, wait_for
from support.policies import policy
from support.sandboxes import job, program_sandbox

pytestmark = pytest.mark.docker


def containers_of(run):
    label = f"{RUN_LABEL}={os.path.realpath(run)}"
    return docker.from_env().containers.list(
        all=True, filters={"label": label}, ignore_removed=True
    )


async def test_the_container_is_hardened_replaced_if_lost_and_removed_on_close(tmp_path):
    scoring = Scoring(kind="policy", env_id="CartPole-v1")
    sandbox = program_sandbox(DockerBackend(str(tmp_path), print), scoring, Resources(), print)
    await sandbox.start()
    try:
        [container] = containers_of(tmp_path)
        host = container.attrs["HostConfig"]
        assert host["NetworkMode"] == host["LogConfig"]["Type"] == "none"
        assert host["CapDrop"] == ["ALL"]
        assert host["ReadonlyRootfs"] and host["Init"] and host["PidsLimit"]
        assert host["Memory"] == host["MemorySwap"] > 0
        assert "no-new-privileges" in host["SecurityOpt"]
        assert not container.attrs["Config"]["User"].startswith("0")
        assert not any(mount["RW"] for mount in container.attrs["Mounts"])
        assert sandbox.report.gaps == {}

        slow = policy("return 0", "import time; time.sleep(0.5)")
        evaluation = asyncio.create_task(sandbox.evaluate(job([slow], [0, 1])))
        await asyncio.sleep(0.2)
        container.remove(force=True)
        assert (await evaluation)[0].scores == (11, 10), "the work is retried, and nobody blamed"
    finally:
        await sandbox.close()
    wait_for(lambda: not containers_of(tmp_path))


class DaemonProxy:
    """Forwards a socket of the test's own to the Docker daemon, so connections can be dropped."""

    def __init__(self, path):
        self.url, self._open, self.is_up = f"unix://{path}", [], True
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        daemon = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix(
            "unix://"
        )
        while True:
            ours, _ = self._listener.accept()
            if not self.is_up:
                ours.close()
                continue
            theirs = socket.socket(socket.AF_UNIX)
            theirs.connect(daemon)
            self._open += [ours, theirs]
            for ends in ((ours, theirs), (theirs, ours)):
                threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def drop(self):
        while self._open:
            with contextlib.suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)


def test_a_dropped_daemon_is_retried_and_a_lost_one_stops_the_run_resumably(tmp_path):
    proxy = DaemonProxy(tmp_path / "d.sock")
    flags = ["--sandbox", "docker", "--operators", "mutate", "--minutes", 5, "--seeds", "0-1"]
    viewer = spawn(
        "run", "CartPole-v1", *flags, "--out", "run", env=os.environ | {"DOCKER_HOST": proxy.url}
    )
    wait_for(lambda: count("run", "scored") > 3)
    proxy.drop()
    before = wait_for(lambda: count("run", "noticed") and count("run", "scored"))
    wait_for(lambda: count("run", "scored") > before + 5)
    proxy.is_up = False
    proxy.drop()
    _, errors = viewer.communicate(timeout=120)
    assert viewer.returncode == 1
    assert "Docker could not" in errors and "rsi-tui resume" in errors

    resumed = spawn("resume", "run")
    wait_for(lambda: count("run", "opened") == 2)
    rsi("stop", "run")
    assert resumed.wait() == 0
    blamed = [c["error"] for c in show("run")["candidates"] if c["status"] == "failed"]
    assert all("ZeroDivision" in error for error in blamed)
    assert not containers_of("run")


def test_an_image_that_is_missing_is_named():
    assert (
        "no image nothing-such"
        in rsi("eval", "CartPole-v1", "--image", "nothing-such", code=1).stderr
    )


def test_doctor_tries_both_sandboxes_and_the_endpoint(server):
    findings = json.loads(rsi("doctor", "--json", *server.flags).stdout)
    levels = {each["name"]: each["level"] for each in findings}
    assert {
        levels[name]
        for name in ("Docker", "Image", "Confinement: docker", "Local sandbox", "Model")
    } == {"ok"}
    assert all(each["fix"] for each in findings if each["level"] != "ok")
    assert not server.bodies, "nothing is spent"
