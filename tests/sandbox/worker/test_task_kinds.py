"""Checks that a worker refuses a kind of task that it does not know."""

import pytest

from rsi_sandbox.backends.local import LocalBackend
from rsi_sandbox.protocol import BadTask, Resources, Scoring
from support.sandboxes import program_sandbox


@pytest.mark.parametrize("kind", ["chess", ""])
async def test_an_unknown_kind_is_refused_with_the_known_kinds(kind):
    sandbox = program_sandbox(LocalBackend(), Scoring(kind=kind), Resources(), print)
    with pytest.raises(BadTask, match=f"no kind of task named '{kind}', only policy, function"):
        await sandbox.start()
