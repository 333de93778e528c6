"""Checks that a scorer starts afresh each time, and sees what a program does in place."""

import pytest

from rsi_engine.launching.scoring import evaluate_plan, plan_evaluation
from support import inprocess
from support.cli import write

LOCAL = {"sandbox": "local", "unconfined": True}
COUNTING = """
    import concurrent.futures
    calls = []
    pool = concurrent.futures.ThreadPoolExecutor(1)
    {warm_up}

    def evaluate(program, seed):
        calls.append(seed)
        return pool.submit(len, calls).result() * sum(program.weights())
"""


async def scored(program, scorer, seeds="0"):
    task = write("task", task_toml="", program_py=program, evaluate_py=scorer)
    return await evaluate_plan(plan_evaluation(str(task), LOCAL | {"seeds": seeds}), print)


@pytest.mark.parametrize("warm_up", ["", "pool.submit(int).result()"])
async def test_a_scorers_globals_do_not_outlast_an_evaluation(warm_up):
    score = await scored(inprocess.HILL.format(0.5), COUNTING.format(warm_up=warm_up), "0-2")
    assert score.scores == (0.5, 0.5, 0.5)


async def test_nor_do_they_outlast_a_burst_of_solve():
    scorer = """
        calls = []

        def evaluate(program, seed):
            calls.append(seed)
            return 100 * (len(calls) > 50) - abs(program.weights()[0] - 2)
    """
    task = write("task", task_toml="", program_py=inprocess.HILL.format(0.5), evaluate_py=scorer)
    state = await inprocess.run(task, operators="solve", proposals=2, seeds="0", **LOCAL)
    assert all(each.score <= 0 for each in state.candidates.scored)


@pytest.mark.parametrize(
    ("body", "call", "score"),
    [
        ("items.sort()", "items = [2, 1]; program.sort(items)", 1),
        ("items.sort()", "items = np.array([2, 1]); result = program.sort(items=items)", 1),
        ("items.sort(); return 7", "items = [2, 1]; program.sort(items)", 1),
        ("items.sort(); return 7", "items = [2, 1]; result = program.sort(items)", 2),
    ],
)
async def test_a_change_in_place_is_seen_if_the_call_is_made_for_it(body, call, score):
    scorer = f"import numpy as np\ndef evaluate(program, seed):\n    {call}\n    return items[0]"
    assert (await scored(f"def sort(items):\n    {body}", scorer)).score == score
