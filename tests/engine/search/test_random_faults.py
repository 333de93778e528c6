"""Throws random faults and kills at a paid run of 200 proposals, and audits it against the server."""

import math
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rsi_engine.config.spec import Budget
from rsi_engine.runs import commands, events
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.reader import read_state
from support.cli import write
from support.inprocess import HILL, create, logged, write_hill
from support.model_server import Raw, asks_for_tactics, delta, error, fenced, sse, streamed

ENGINE = """
import sys, pathlib
from rsi_engine.launching import process, opening
from support.inprocess import open_fake_sandbox
opening.open_sandbox = open_fake_sandbox
sys.exit(process.main(pathlib.Path("run")))
"""
SCORER = """
    import os
    def evaluate(program, seed):
        assert not os.path.exists("broken"), "the data is gone"
        return sum(program.weights())
"""
COST, MOST, IN_FLIGHT, CAP = 0.05, 0.1, 4, 6.0  # A reply has 50 tokens, and may have 100.
SOON = {"retry-after-ms": "1"}
BYOK = {"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": COST}}


class FaultyProvider:
    """Answers with good programs, goes wrong at random, and keeps its own bill."""

    def __init__(self, seed):
        self.rng, self.bill, self.whole, self.is_over_limit = random.Random(seed), [], {}, False

    def __call__(self, prompt):
        draw = self.rng.random()
        if self.is_over_limit:
            return error(400, "You have reached your specified API usage limits")
        if draw < 0.12:
            return self.rng.choice(
                [error(503, "down", SOON), error(429, "slow", SOON), error(400, "odd"), None]
            )
        if draw < 0.14:
            return error(403, "Flagged", metadata={"reasons": ["violence"]})
        self.bill.append(COST)
        time.sleep(0.05)
        if draw < 0.19:
            return Raw([*sse(delta("```python\ndef"), done=False).chunks, None])
        text = "" if asks_for_tactics(prompt) else fenced(HILL.format(self.rng.random()))
        self.whole[text] = time.time()
        if draw < 0.22:
            return streamed(text, "content_filter")
        chunks = streamed(text, **BYOK if draw > 0.8 else {}).chunks
        return Raw(self.rng.choice([chunks, chunks, [*chunks, None], [*chunks[:2], None]]))


def run_engine(provider, fault, rng, kills):
    """Starts an engine, makes one thing go wrong soon after its first call, and waits for its end."""
    paths = [str(Path(__file__).parents[2]), *sys.path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    wanted = len(provider.bill) + rng.randint(5, 20)
    engine = subprocess.Popen([sys.executable, "-c", ENGINE], env=environment)
    while engine.poll() is None and len(provider.bill) < wanted:
        time.sleep(0.003)
    if fault == "kill":
        engine.send_signal(signal.SIGKILL)
        kills.append(time.time())
    elif fault == "scorer":
        Path("broken").touch()
    provider.is_over_limit = fault == "limit"
    status = engine.wait(120)
    Path("broken").unlink(missing_ok=True)
    provider.is_over_limit = False
    return status


@pytest.mark.parametrize("seed", [0, 1, 5])  # Each begins with a different fault.
async def test_the_bill_is_covered_no_reply_is_lost_and_no_good_program_fails(server, seed):
    rng, kills = random.Random(seed), []
    server.script = provider = FaultyProvider(seed)
    options = {"proposals": 200, "dollars": CAP, "price": "0,1000", "max_tokens": 100}
    task = write(write_hill(), evaluate_py=SCORER)
    folder = await create(
        task, server=server, operators="edit", generation_concurrency=IN_FLIGHT, **options
    )

    faults = rng.sample([("kill", -9), ("scorer", 1), ("limit", 1)], 3)
    for fault, expected in [*faults, (None, 0)]:
        assert run_engine(provider, fault, rng, kills) == expected
    state = await read_state(folder)
    assert "dollars" in state.engine.stopped.reason
    assert math.fsum(provider.bill) <= state.usage.total.dollars <= CAP + MOST

    inbox.send(folder, commands.Extend(Budget(dollars=100)))
    for fault in ("kill", "kill", "scorer", None):
        run_engine(provider, fault, rng, kills)
    state = await read_state(folder)
    assert (state.engine.stopped.status, state.proposals) == ("finished", 200)
    assert math.fsum(provider.bill) <= state.usage.total.dollars and not state.usage.open_calls
    kept = {each.text for each in await logged("run", events.Replied)}
    lost = [sent for text, sent in provider.whole.items() if text not in kept]
    assert len(lost) <= IN_FLIGHT * len(kills), "only calls that a kill caught in flight"
    assert all(any(abs(sent - kill) < 2 for kill in kills) for sent in lost)
    assert all("refused" in each.error for each in state.candidates.failed)
    assert not any(each.repairs for each in state.candidates.values())
