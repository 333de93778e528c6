"""Checks that another tool's scorer can do what it does under that tool, and nothing more."""

import shutil
import socket
from pathlib import Path

import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.scoring.sandbox import open_sandbox
from rsi_sandbox.backends.local import bubblewrap_works
from rsi_sandbox.jobs import ProgramJob
from support.cli import rsi
from support.tasks import evaluate, write_tree

PROGRAM = "def value():\n    return 5\n"
SANDBOXES = [
    pytest.param("docker", marks=pytest.mark.docker),
    pytest.param("local", marks=pytest.mark.skipif(not bubblewrap_works(), reason="no bubblewrap")),
]
EVERYDAY = """
    import multiprocessing, os, random, shutil, socket, subprocess, sys, pickle
    from pathlib import Path
    sys.path.append(str(Path(__file__).parent.parent))
    import common

    def fill(box):
        box["n"] = 1

    def refused(attempt):
        try:
            attempt()
        except OSError:
            return True

    def evaluate(path):
        sys.stdout.reconfigure(line_buffering=True)
        is_fresh = not any(map(os.path.exists, ["/tmp/mark", "/dev/shm/mark", "results/mark"]))
        is_fresh &= "old" in Path("solver.py").read_text()
        is_fresh &= not any(b"sleep" in p.read_bytes() for p in Path("/proc").glob("[0-9]*/comm"))
        for mark in ("/tmp/mark", "/dev/shm/mark", "results/mark"):
            Path(mark).touch()
        subprocess.Popen(["sleep", "60"], start_new_session=True)
        shutil.copy(path, "solver.py")
        with multiprocessing.Manager() as manager:
            child = multiprocessing.Process(target=fill, args=(box := manager.dict(),))
            child.start(), child.join()
            shared = box["n"]
        with socket.create_server(("localhost", 0)) as server:
            socket.create_connection(server.getsockname()).close()
        Path("made").write_text("#!/bin/sh\\nyes | head -c 300000; exit 0")
        os.chmod("made", 0o755)
        subprocess.run(["./made"], check=True)
        pickle.dumps(random.random)
        return {
            "combined_score": int(subprocess.check_output([sys.executable, "driver.py"], env={})),
            "fresh": is_fresh,
            "shared": shared,
            "script": int(subprocess.check_output(["./tool"])),
            "above": common.NUMBER,
            "no_files": refused(lambda: open(SECRET)) and not os.path.exists("../other.py"),
            "no_network": refused(lambda: socket.create_connection(("127.0.0.1", PORT), 2)),
        }
"""


def openevolve(evaluator, config="", **more):
    files = {"initial_program.py": PROGRAM, "evaluator.py": evaluator, "config.yaml": config}
    return write_tree("tasks/mine", files | more)


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_each_evaluation_has_a_machine_of_its_own(sandbox):
    write_tree(
        "tasks",
        {"common.py": "from deeper import NUMBER", "deeper.py": "NUMBER = 4", "other.py": ""},
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        scorer = EVERYDAY.replace("SECRET", repr(str(Path("tasks/other.py").absolute())))
        files = {"solver.py": "value = 'old'", "tool": "#!/bin/sh\necho 2"}
        files["driver.py"] = "import numpy, solver\nprint(solver.value())"
        folder = openevolve(scorer.replace("PORT", str(server.getsockname()[1])), **files)
        (folder / "results").mkdir()
        plan = make_plan(str(folder), {"sandbox": sandbox, "concurrency": 1})
        async with open_sandbox(plan.spec, plan.task, plan.files, print) as opened:
            outcomes = await opened.evaluate(
                ProgramJob((PROGRAM, PROGRAM.replace("5", "6")), seeds=(0,))
            )
    assert [each.failure or each.score for each in outcomes] == [5, 6]
    expected = {"fresh": 1, "shared": 1, "script": 2, "above": 4, "no_files": 1, "no_network": 1}
    assert outcomes[1].metrics == expected | {"combined_score": 6}
    assert "old" in (folder / "solver.py").read_text()


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_a_c_program_is_built_with_this_machines_compiler(sandbox):
    scorer = """
        import subprocess
        def evaluate(path):
            subprocess.run(["cc", path, "-o", "main"], check=True, capture_output=True)
            return {"combined_score": subprocess.run(["./main"]).returncode}
    """
    files = {"initial_program.c": "int main(void) { return 9; }", "evaluator.py": scorer}
    folder, options = write_tree("c", files), {"sandbox": sandbox}
    assert (await evaluate(folder, **options))[0].score == 9
    assert (
        "undeclared" in (await evaluate(folder, "int main() { return x; }", **options))[0].feedback
    )


def stages(*results):
    lines = [f"def evaluate_stage{n}(p): {body}" for n, body in enumerate(results, 1)]
    return "\n".join(["import time, numpy as np", "evaluate = None", *lines])


SLOW = "time.sleep(0.7); return {'combined_score': %s}"


@pytest.mark.parametrize(
    ("evaluator", "config", "score", "words"),
    [
        (stages("return {'combined_score': np.array(0.25)}"), "", 0.25, ""),
        (stages("return {'combined_score': '0.25'}"), "evaluator: {timeout: 999999}", 0.25, ""),
        (
            stages("return {'a': 0.2, 'b': 0.4, 'size': 900, 'ok': True, 'c': float('nan')}"),
            "database: {feature_dimensions: [size]}",
            0.3,
            "the mean of a, b",
        ),
        # A threshold leaves `error` out. Merged stages count a boolean, and lose `error`.
        (stages("return {'a': 0.6, 'error': 0.0}", "return {'ok': True}"), "", 0.8, ""),
        (stages(SLOW % 0.8, SLOW % 0.9, SLOW % 2), "evaluator: {timeout: 1.5}", 2, ""),
        (stages("return {'combined_score': 0.6}", "1 / 0"), "", 0.6, "Stage 2 failed: ZeroDiv"),
        (stages("return {'a': 0.6}", "time.sleep(9)"), "evaluator: {timeout: 1}", 0.3, "took over"),
        # SkyDiscover has a lower threshold, and no third stage.
        (
            stages(*(f"return {{'combined_score': {n}}}" for n in (0.4, 0.9, 7))),
            "max_solution_length: 9000",
            0.9,
            "SkyDiscover",
        ),
    ],
)
async def test_scores_and_cascades_follow_the_tools_own_rules(evaluator, config, score, words):
    result, said = await evaluate(openevolve(evaluator, config))
    assert result.score == pytest.approx(score), result.error
    assert words in said


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("import cv2_or_so", "install cv2_or_so"),
        ("subprocess.run(['iverilog-x'])", "iverilog-x is not on your PATH"),
    ],
)
async def test_what_is_missing_is_named_even_if_the_scorer_hides_it(body, words):
    folder = openevolve(f"import subprocess\ndef evaluate(p):\n    {body}")
    error = rsi("run", folder, "--sandbox", "local", "--unconfined", code=2).stderr
    assert words.split()[0] in error and words.split()[-1] in error
    hiding = f"import subprocess\ndef evaluate(p):\n    try: {body}\n    except Exception: return {{'a': 0}}"
    _, said = await evaluate(openevolve(hiding))
    assert "score may be wrong" in said and words.split()[-1] in said


async def test_a_task_with_no_start_takes_one_from_the_user():
    folder = write_tree("t", {"evaluator.py": "evaluate = lambda p: {'a': p.endswith('.txt') * 2}"})
    assert "--program" in rsi("eval", folder, code=2).stderr
    Path("prompt.txt").write_text("Hello")
    assert (await evaluate(folder, program="prompt.txt"))[0].score == 2
