"""Checks that the free operators make valid programs, and change only what they may."""

import contextlib
import random

import numpy as np
import pytest

from rsi_engine.config.task import TaskSpec
from rsi_engine.files import parsing
from rsi_engine.proposing.operators.base import NoProposal, OperatorContext
from rsi_engine.proposing.operators.mutate import Mutate
from rsi_engine.proposing.operators.splice import Splice
from rsi_engine.proposing.operators.tune.restarts import RestartState
from rsi_engine.runs import events
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.tasks.registry import task_of
from rsi_engine.tuning.optimiser import Optimiser
from support import inprocess
from support.cli import write
from support.programs import MODEL_STYLE
from support.search_driver import SearchDriver


def context_with(seed, *codes):
    driver = SearchDriver("sample")
    parents = [driver.order() for _ in codes]
    for id, code in zip(parents, codes, strict=True):
        driver.log(events.Written(candidate=id, code=code))
    child = driver.state.candidates[driver.order(parents=tuple(parents))]
    evaluator = Evaluator(None, driver.state, task_of(TaskSpec(name="any", kind="function")))
    return OperatorContext(driver.state, child, random.Random(seed), evaluator)


async def test_a_long_series_of_mutations_and_splices_stays_valid_and_in_its_block():
    line, ran = [MODEL_STYLE], 0
    for seed in range(150):
        with contextlib.suppress(NoProposal):
            made = (
                Splice().propose(context_with(seed, line[-1], line[seed % len(line)]))
                if seed % 5 == 4
                else Mutate().propose(context_with(seed, line[-1]))
            )
            code, names = (await made).code, {}
            assert parsing.frozen_parts(code) == parsing.frozen_parts(MODEL_STYLE)
            assert "range(3)" in code and "[0.0] * HISTORY" in code
            with contextlib.suppress(ArithmeticError):
                exec(code, names)
                names["control"]([1, 2, 3, 4])
                line.append(code)
                ran += 1
    assert ran > 100


@pytest.mark.parametrize("size", [1, 5])
def test_an_optimiser_goes_on_from_its_stored_state(size):
    style = RestartState().config(is_noisy=False)
    optimiser = Optimiser(np.zeros(size), np.ones(size), style, seed=0)
    for seed in range(60):
        optimiser = Optimiser.load(optimiser.dump(), size, style, seed)
        optimiser.tell([-np.sum((point - 30) ** 2) for point in optimiser.ask()])
    assert optimiser.mean == pytest.approx([30] * size, abs=0.1)


async def test_tune_improves_a_model_style_program_along_one_chain(hill):
    write(
        hill,
        program_py=MODEL_STYLE,
        evaluate_py="def evaluate(program, seed):\n    return -abs(program.control([1, 2, 3, 4]) + 7)",
    )
    state = await inprocess.run(hill, proposals=8, operators="tune", concurrency=1)
    assert state.best.score > -0.1 > state.candidates["c0"].score
    assert not state.candidates.failed
    assert [each.order.parents for each in state.candidates.scored[1:4]] == [
        ("c0",),
        ("c1",),
        ("c2",),
    ]
    assert "HISTORY = 5" in state.best.code and "window[4]" in state.best.code
    assert parsing.frozen_parts(state.best.code) == parsing.frozen_parts(MODEL_STYLE)


async def test_tuning_and_racing_never_touch_heldout_seeds(hill, monkeypatch):
    played, evaluate = [], inprocess.FakeSandbox.evaluate
    monkeypatch.setattr(
        inprocess.FakeSandbox,
        "evaluate",
        lambda self, job: played.append(list(job.seeds)) or evaluate(self, job),
    )
    state = await inprocess.run(
        hill, proposals=40, seeds="0-15", heldout_seeds="1000-1004", concurrency=1
    )
    reports = [e for e in await inprocess.logged("run", events.Measured) if e.panel == "heldout"]
    assert sum(bool({*range(1000, 1005)} & set(seeds)) for seeds in played) == len(reports)
    raced = [
        e for e in await inprocess.logged("run", events.Skipped) if "first 2 seeds" in e.reason
    ]
    assert raced and {each.episodes for each in raced} == {2}
    assert {len(each.result.scores) for each in state.candidates.scored} == {16}
