"""Runs the real engine, database and model client in the test's process, with a fake sandbox."""

import asyncio
import contextlib
import random
import re
import time
import types
import zlib
from pathlib import Path

from rsi_engine.launching import launch, process
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs.storage.reader import open_reader, read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_sandbox.outcomes import Failure, Observation, Outcome, failed
from rsi_sandbox.protocol import Environment, Report
from support.cli import write

HILL = "def weights():\n    return [{}]\n"
SIZE = 8


def write_hill(folder="hill", *, noisy=False):
    """Writes a hill-climbing task: the score rises as eight weights near their hidden values."""
    return write(
        folder,
        task_toml='description = "Find the hidden weights."',
        program_py=HILL.format(", ".join(["1.0"] * SIZE)),
        evaluate_py=f"""
            def evaluate(program, seed):
                weights = program.weights()
                assert len(weights) == {SIZE}
                luck = {noisy} * (seed % 997) / 1e5
                return luck - sum(abs(weight - 3.0 - n) for n, weight in enumerate(weights))
        """,
    )


def climber(seed=None):
    """Scripts a model that changes two weights. With no seed, a prompt always gets one reply."""
    shared = random.Random(seed)

    def answer(prompt):
        rng = random.Random(zlib.crc32(prompt.encode())) if seed is None else shared
        if "JSON array" in prompt:
            item = '{{"name": "n{0}", "idea": "i{0}", "hypothesis": "h{0}", "mechanism": "m"}}'
            return "[" + ", ".join(item.format(rng.randrange(10**6)) for _ in range(10)) + "]"
        if "Vote: N" in prompt:
            return "Vote: 1"
        if "numbered list" in prompt:
            return "1. Raise the last weight."
        listed = re.findall(r"return \[([-\d.,\se]+)\]", prompt)[-1]
        weights = [float(weight) for weight in listed.replace(",", " ").split()]
        for place in rng.sample(range(SIZE), 2):
            weights[place] = round(weights[place] + rng.gauss(0, 2), 3)
        code = HILL.format(", ".join(map(str, weights)))
        is_broken = "# It fails" not in prompt and rng.random() < 0.15
        return f"Name: step\n```python\n{code}{'1 / 0' * is_broken}\n```"

    return answer


class FakeSandbox:
    environment = Environment()

    def __init__(self, files, slots, names):
        self.slots, self.report = slots, Report("local", "3", ("numpy",), {}, slots)
        self.scorer, self.names = {}, names
        exec(files["evaluate.py"], self.scorer)

    async def evaluate(self, job):
        if job.record:
            return [Outcome()]
        await asyncio.sleep(0)
        return [self._score(code, job.seeds) for code in job.programs]

    def _score(self, code, seeds):
        program, scores, began = types.ModuleType("program"), [], time.perf_counter()
        try:
            exec(code, vars(program))
            for seed in seeds:
                case = self.names[seed] if self.names else seed
                scores.append(float(self.scorer["evaluate"](program, case)))
        except Exception as error:
            failure = Failure("error", repr(error), seed=seeds[len(scores)])
            return Outcome(
                observations=failed(failure), episodes=len(scores) + 1, steps=len(scores) + 1
            )
        cost = {"episodes": len(seeds), "steps": len(seeds), "seconds": time.perf_counter() - began}
        return Outcome(observations=tuple(map(Observation, seeds, scores)), **cost)


@contextlib.asynccontextmanager
async def open_fake_sandbox(spec, task, files, notify, owner=None, earlier=None):
    yield FakeSandbox(files, spec.concurrency, task.names)


async def create(task, out="run", server=None, **options):
    model = {"model": "scripted", "base_url": server.url} if server else {}
    return await launch.create_run(make_plan(str(task), model | options), Path(out))


async def finish(folder):
    await process.run_engine(folder)
    return await read_state(folder)


async def run(task, out="run", server=None, **options):
    return await finish(await create(task, out, server, **options))


async def logged(out, kind=object):
    found = []
    async with open_reader(RunFolder(Path(out).absolute())) as reader:
        await reader.catch_up(lambda event, _: found.append(event))
    return [event for event in found if isinstance(event, kind)]
