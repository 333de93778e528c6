"""Checks that a worker refuses a kind of task that it does not know."""

import pytest

from rsi_sandbox.backends.local import LocalBackend
from rsi_sandbox.client import WorkerSandbox
from rsi_sandbox.protocol import BadTask, Resources, Scoring


@pytest.mark.parametrize("kind", ["chess", ""])
async def test_an_unknown_kind_is_refused_with_the_known_kinds(kind):
    sandbox = WorkerSandbox(LocalBackend(), Scoring(kind=kind), Resources(), print)
    with pytest.raises(BadTask, match=f"no kind of task named '{kind}', only policy, function"):
        await sandbox.start()
