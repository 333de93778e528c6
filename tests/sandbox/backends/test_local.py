"""Checks what may run when the local backend has no way to confine a candidate."""

import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.scoring.sandbox import open_sandbox
from rsi_engine.util.errors import UsageError
from rsi_sandbox.program_worker import ProgramWorker
from rsi_sandbox.protocol import Report
from support.policies import policy


async def test_with_no_confinement_outside_code_needs_the_unconfined_flag(monkeypatch):
    unconfined = Report("local", "3", (), {"files": "read your files"})
    monkeypatch.setattr(ProgramWorker, "_report", lambda *_: unconfined)

    async def opens(code, **options):
        plan = make_plan("CartPole-v1", {"sandbox": "local", "concurrency": 1} | options, code=code)
        async with open_sandbox(plan.spec, plan.task, {}, print):
            return True

    assert await opens(None)
    assert await opens(policy(), unconfined=True)
    for code, options in ((policy(), {}), (None, {"model": "ollama/x"})):
        with pytest.raises(UsageError, match="--unconfined"):
            await opens(code, **options)
