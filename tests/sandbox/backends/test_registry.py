"""Checks that a backend is added by one file and one line in `BACKENDS`, and how it is chosen."""

import subprocess
import sys

import pytest

from rsi_sandbox.backends.base import Backend, BackendSettings, BackendUnavailable
from rsi_sandbox.backends.choice import choose_backend
from rsi_sandbox.backends.registry import BACKENDS
from rsi_sandbox.protocol import Resources, SandboxError, Scoring
from support.policies import policy
from support.sandboxes import job, program_sandbox

CARTPOLE = Scoring(kind="policy", env_id="CartPole-v1")
TOY_BACKEND = """
import asyncio
import sys
from subprocess import PIPE

from rsi_sandbox.backends import base
from rsi_sandbox.backends.local import ProcessConnection

class ToyBackend(base.Backend):
    name = "toy"

    async def connect(self, resources):
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", base.boot_script(),
            stdin=PIPE, stdout=PIPE, stderr=PIPE,
            env=base.WORKER_ENVIRONMENT, limit=base.MAX_LINE_BYTES,
        )
        settings = {"root": None, "site_packages": base.host_site_packages()}
        return ProcessConnection(process, settings, protections=set())
"""


class StoppedDocker(Backend):
    @classmethod
    def create(cls, *_):
        raise BackendUnavailable("Start Docker")


@pytest.fixture
def stopped_docker(monkeypatch):
    monkeypatch.setitem(BACKENDS, "docker", f"{__name__}:StoppedDocker")


async def test_a_registered_backend_scores_a_program(tmp_path, monkeypatch):
    (tmp_path / "toy_backend.py").write_text(TOY_BACKEND)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(BACKENDS, "toy", "toy_backend:ToyBackend")

    backend = choose_backend(BackendSettings("toy"), CARTPOLE, print)
    sandbox = program_sandbox(backend, CARTPOLE, Resources(), print)
    await sandbox.start()
    try:
        [outcome] = await sandbox.evaluate(job([policy("return 0")], [0, 1, 2]))
    finally:
        await sandbox.close()
    assert outcome.scores == (11, 10, 9)
    assert sandbox.report.backend == "toy"


def test_importing_the_registry_loads_no_heavy_library():
    code = "import sys, rsi_sandbox.backends.registry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"asyncio", "docker", "gymnasium", "msgspec", "numpy"} & set(loaded)


def test_an_unknown_backend_is_refused_with_the_known_names():
    with pytest.raises(SandboxError, match="no sandbox named 'vm', only auto, docker, local"):
        choose_backend(BackendSettings("vm"), CARTPOLE, print)


def test_auto_falls_back_to_the_local_backend_and_says_so(stopped_docker):
    notices = []
    assert choose_backend(BackendSettings(), CARTPOLE, notices.append).name == "local"
    assert notices == ["Docker is not available, so candidates run in the local sandbox."]


@pytest.mark.parametrize("asked", [{"sandbox": "docker"}, {"image": "x"}, {"base_image": "x"}])
def test_asking_for_docker_or_an_image_does_not_fall_back(stopped_docker, asked):
    with pytest.raises(SandboxError, match="Start Docker, or use --sandbox local"):
        choose_backend(BackendSettings(**asked), CARTPOLE, print)
