"""Checks the `solve` operator in real sandboxes, and that a run with nothing to change ends."""

import ast

import pytest

import rsi_engine
from rsi_engine.files.results import functions_without_input, returning
from rsi_engine.runs import events
from support import inprocess
from support.cli import rsi, show, write
from support.tasks import LOCAL

POINTS = """
    import numpy as np

    # EVOLVE-BLOCK-START
    def points():
        \"\"\"Returns four points.\"\"\"
        np.random.seed(0)
        return np.random.rand(4, 2)
    # EVOLVE-BLOCK-END
"""
SPREAD = """
    import itertools, math, runpy

    def spread(points):
        distances = [math.dist(a, b) for a, b in itertools.combinations(points, 2)]
        return min(distances) / max(distances)
"""
OURS = f"{SPREAD}\n    def evaluate(program, seed):\n        return spread(program.points())\n"
THEIRS = f"""{SPREAD}
    BENCHMARK = 0.7

    def evaluate(path):
        return {{"combined_score": spread(runpy.run_path(path)["points"]()) / BENCHMARK}}
"""
SQUARE = 0.5**0.5


def task(program=POINTS, scorer=OURS, **more):
    return write(
        "task", task_toml='description = "x"', program_py=program, evaluate_py=scorer, **more
    )


@pytest.mark.parametrize("sandbox", ["local", pytest.param("docker", marks=pytest.mark.docker)])
async def test_random_points_become_a_square_by_default(sandbox):
    options = LOCAL | {"sandbox": sandbox}
    run = await rsi_engine.evolve(task(), target=0.9999 * SQUARE, episodes=100_000, **options)
    assert run.programs[0].score < 0.5
    assert run.best.score == pytest.approx(SQUARE, rel=1e-4) and run.best.operator == "solve"
    assert "Returns four points." in run.best.code and "random" not in run.best.code


async def test_another_tools_task_is_solved_and_a_passed_record_is_questioned():
    folder = write("theirs", initial_program_py=POINTS, evaluator_py=THEIRS)
    run = await rsi_engine.evolve(folder, target=1.005, episodes=100_000, **LOCAL)
    assert 1.005 <= run.best.score <= SQUARE / 0.7 + 1e-9
    assert any("passes the task's known record" in warning for warning in run.warnings)


async def test_an_order_stays_an_order_and_a_score_can_be_minimised():
    scorer = """
        def evaluate(program, seed):
            order = program.order()
            assert sorted(order) == list(range(8)) and all(type(n) is int for n in order)
            return sum(abs(n - (7 - place)) for place, n in enumerate(order))
    """
    folder = task("def order():\n    return list(range(8))\n", scorer)
    (folder / "task.toml").write_text('description = "x"\ndirection = "minimise"')
    run = await rsi_engine.evolve(folder, operators="solve", target=0, episodes=20_000, **LOCAL)
    assert run.best.score == 0 and "[7, 6, 5, 4, 3, 2, 1, 0]" in run.best.code


async def test_the_budget_of_episodes_holds_and_a_resume_goes_on_with_the_same_restart():
    program = POINTS.replace("rand(4, 2)", "rand(30, 2)")
    options = LOCAL | {"operators": "solve", "concurrency": 1, "confirm": 0}
    first = await rsi_engine.evolve(task(program), out="run", episodes=500, **options)
    assert 500 <= first.episodes < 520
    rsi("resume", "run", "--episodes", 500)
    second = await rsi_engine.open_run("run")
    assert second.best.score > first.best.score and 1000 <= second.episodes < 1040
    assert all(
        "in restart 1" in each.description
        for each in await inprocess.logged("run", events.Written)
        if each.operator_state
    )


@pytest.mark.parametrize(
    ("program", "scorer", "cause"),
    [
        (
            "def double(x):\n    return x\n",
            "def evaluate(program, seed):\n    return program.double(3)\n",
            "no editable function that takes no input",
        ),
        (
            "def word():\n    return 'a'\n",
            "def evaluate(program, seed):\n    return len(program.word())\n",
            "it returns no numbers",
        ),
        (
            POINTS,
            "def evaluate(program, seed):\n    return program.points().sum() + seed % 1009\n",
            "the same numbers get different scores",
        ),
        (
            POINTS,
            "def evaluate(program, seed):\n    return len(program.points())\n",
            "no change to its numbers gives another score",
        ),
    ],
)
async def test_a_program_that_does_not_suit_ends_the_run_with_the_cause(program, scorer, cause):
    run = await rsi_engine.evolve(task(program, scorer), operators="solve", minutes=5, **LOCAL)
    assert show(run.path)["reason"] == "there is nothing for its operators to change"
    assert any(cause in warning and "--model" in warning for warning in run.warnings)
    assert run.best.id == run.programs[0].id


async def test_a_default_run_with_nothing_to_change_ends_and_says_what_would_help():
    scorer = "def evaluate(program, seed):\n    return len(program.shout('a'))\n"
    folder = task("def shout(text):\n    return text.upper()\n", scorer)
    run = await rsi_engine.evolve(folder, minutes=5, **LOCAL)
    assert show(run.path)["reason"] == "there is nothing for its operators to change"
    [warning] = [each for each in run.warnings if "add --model or --agent" in each]
    assert "tune: the parent has no constants to tune" in warning


def test_only_editable_functions_that_take_nothing_and_return_something_are_found():
    code = (
        "def frozen():\n    return 1\n# EVOLVE-BLOCK-START\n"
        "def first():\n    return 1\ndef takes(n=3):\n    return n\ndef prints():\n    print(1)\n"
        "def kept():  # fixed\n    return 1\ndef last():\n    return 2\n# EVOLVE-BLOCK-END\n"
    )
    assert functions_without_input(code) == ["last", "first"]


@pytest.mark.parametrize(
    "code",
    [
        "def f(): return 1\n",
        "def f():\n\t# Old.\n\tx = 1\n\treturn x\n",
        'def f():\n    """Says é."""\n    if True:\n        return 1\n\n\ny = 2\n',
    ],
)
def test_a_replaced_body_returns_the_expression_and_keeps_the_rest(code):
    names = {}
    exec(child := returning(code, "f", "np.array([\n    4,\n])"), names)
    assert names["f"]().tolist() == [4] and "Old" not in child
    before, after = ast.parse(code).body, ast.parse(child).body
    assert ast.get_docstring(before[0]) == ast.get_docstring(after[0])
    assert list(map(ast.dump, before[1:])) == list(map(ast.dump, after[1:]))
