"""Checks SkyDiscover and Harbor folders, in their own images and without them."""

import signal
from pathlib import Path

import docker
import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError
from rsi_sandbox.backends.docker.backend import RUN_LABEL
from rsi_sandbox.backends.local import LocalBackend
from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.common.reports import read_harbor, read_skydiscover
from support.cli import rsi, show, spawn, stop_engine, wait_for
from support.model_server import fenced
from support.tasks import base_image, evaluate, write_tree

SCRIPT = """
    #!/bin/bash
    set -e
    . "$1"
    [ ! -e /benchmark/mark ]; : > /benchmark/mark
    bonus=$(cat /benchmark/$2.txt); extra=$(cat /built 2>/dev/null || echo 0)
    echo a library says hello
    echo "{\\"status\\": \\"success\\", \\"combined_score\\": $((VALUE + bonus + extra)),"
    echo " \\"artifacts\\": {\\"tip\\": \\"go higher\\"}}"
"""


def skydiscover(build, **more):
    files = {
        "initial_program.sh": "VALUE=3\n",
        "config.yaml": "prompt: {system_message: Raise it.}",
    }
    files |= {
        "evaluator/evaluate.sh": SCRIPT,
        "evaluator/train.txt": "10",
        "evaluator/test.txt": "20",
    }
    files["evaluator/Dockerfile"] = f"{build}\nWORKDIR /benchmark\nCOPY . .\nENTRYPOINT ['x']"
    return write_tree("sky", files | more)


def harbor(base="scratch", **more):
    tests = """
        #!/bin/bash
        . ./solver.sh; echo checked $VALUE
        echo "{\\"reward\\": $VALUE, \\"passed\\": 2}" > /logs/verifier/reward.json; exit 1
    """
    files = {
        "task.toml": 'version = "1.0"\n[agent]\ntimeout_sec = 1\n[verifier]\ntimeout_sec = 30.0',
        "instruction.md": "Set VALUE as high as you can.",
        "environment/Dockerfile": f"FROM {base}\nWORKDIR /app\nCOPY solver.sh .",
        "environment/solver.sh": "VALUE=1\n",
        "solution/solve.sh": "cat > solver.sh <<'EOF'\nVALUE=424242\nEOF",
        "tests/test.sh": tests,
    }
    return write_tree("harbor", files | more)


@pytest.mark.docker
def test_a_skydiscover_task_is_searched_in_its_image_and_tested_in_test_mode(server):
    folder = skydiscover(f"FROM {base_image()}\nRUN echo 100 > /built")
    server.script = [fenced("exit 7", "sh"), fenced("VALUE=5", "sh")]
    rsi("run", folder, *server.flags, "--proposals", 1, "--sandbox", "docker", "--out", "run")
    run = show("run")
    assert (run["candidates"][0]["score"], run["best"]["score"], run["best"]["heldout"]) == (
        113,
        115,
        125,
    )
    assert "Raise it." in server.prompts[0] and "go higher" in server.prompts[0]
    assert "exited with status 7" in server.prompts[1] and "123" not in str(server.prompts)


@pytest.mark.parametrize(
    "sandbox", [pytest.param("docker", marks=pytest.mark.docker), "local", "landlock"]
)
async def test_without_its_image_the_script_runs_on_this_machines_tools(sandbox, monkeypatch):
    monkeypatch.setattr(LocalBackend, "can_mount", sandbox == "local" and LocalBackend().can_mount)
    folder = skydiscover("FROM scratch\nCOPY absent /")
    result, said = await evaluate(folder, sandbox=sandbox.replace("landlock", "local"))
    assert (result.score, result.heldout) == (13, 23), result
    assert "image cannot be used" in said and "evaluator/evaluate.sh scores" in said


async def test_a_script_that_ignores_the_mode_has_no_held_out_score_and_gives_way_to_its_function():
    files = {"evaluator/evaluate.sh": '# $2 is ignored\npython /benchmark/evaluator.py "$1"'}
    files["evaluator/evaluator.py"] = """
        from skydiscover.evaluation.evaluation_result import EvaluationResult
        def evaluate(path): return EvaluationResult({"combined_score": int(open("test.txt").read())})
    """
    result, said = await evaluate(skydiscover("FROM scratch", **files))
    assert (result.score, result.heldout) == (20, None)
    assert "evaluator/evaluator.py scores" in said


@pytest.mark.docker
async def test_a_harbor_task_is_scored_by_its_tests_in_its_image():
    folder = harbor(base_image())
    result, said = await evaluate(folder, sandbox="docker")
    assert (result.score, result.metrics["passed"], result.output) == (1, 2, "checked 1\n")
    assert "/app/solver.sh" in said
    assert (await evaluate(folder, "exit", sandbox="docker"))[0].error == "test.sh wrote no reward"
    slow, _ = await evaluate(folder, "sleep 60", sandbox="docker", timeout=1)
    assert slow.error == "the scorer took over 1 s"
    plan = make_plan(str(folder), {}, with_models=False)
    assert plan.spec.evaluation.timeout == 30 and b"424242" not in b"".join(plan.files.values())
    with pytest.raises(RunError, match="needs Docker"):
        await evaluate(folder)


@pytest.mark.docker
def test_a_tasks_container_ends_when_its_engine_is_killed(server):
    folder = harbor(base_image(), **{"environment/solver.sh": "sleep 600"})
    viewer = spawn("run", folder, *server.flags, "--timeout", 600, "--out", "run")
    label = {"label": f"{RUN_LABEL}={Path('run').resolve()}"}
    wait_for(lambda: docker.from_env().api.containers(filters=label))
    stop_engine(RunFolder(Path("run")), signal.SIGKILL)
    viewer.communicate()
    wait_for(lambda: not docker.from_env().api.containers(all=True, filters=label), 30)


@pytest.mark.parametrize(
    ("solve", "instruction", "path"),
    [
        ("cat <<EOF > /srv/a.py\nif x > b.c: pass\nEOF", "", "/srv/a.py"),
        ("cd /work\n# not > this.py\ntee src/lib.rs <<EOF\nEOF", "", "/work/src/lib.rs"),
        (
            "echo > /tmp/gen.py\ncp /solution/x /app/main.cpp",
            "Write `/app/main.cpp`.",
            "/app/main.cpp",
        ),
        ("", "See https://x.org/a.py and /tests/t.py. Save it in /home/b.go.", "/home/b.go"),
        ("", "Solve it.", "/app/solution.py"),
    ],
)
def test_the_place_of_a_harbor_solution_is_found(solve, instruction, path):
    folder = harbor(**{"solution/solve.sh": solve, "instruction.md": instruction})
    assert make_plan(str(folder), {}, with_models=False).task.solution_path == path


def test_harbor_tests_that_download_their_tools_get_a_warning():
    folder = harbor(**{"tests/test.sh": "apt-get install -y curl"})
    assert "no network" in make_plan(str(folder), {}, with_models=False).task.cautions[-1]


def test_reports_give_their_score_or_fail_with_the_cause():
    assert [
        read_harbor(text, "", None).score
        for text in ("0.5\n", '{"speed": 2}', '{"a": 1, "score": 3}')
    ] == [0.5, 2, 3]
    assert (
        read_skydiscover(
            0, '{"combined_score": 1, "metrics": {"combined_score": 2}}', "", None
        ).score
        == 2
    )
    for attempt, words in (
        (lambda: read_harbor('{"a": 1, "b": 2}', "", None), "only a, b"),
        (lambda: read_harbor("nan", "", None), "no number"),
        (lambda: read_skydiscover(0, "{oops", "", None), "no JSON"),
        (
            lambda: read_skydiscover(
                0,
                '{"status": "error", "combined_score": 0, "artifacts": {"error": "bad"}}',
                "",
                None,
            ),
            "bad",
        ),
    ):
        with pytest.raises(ProgramFailure, match=words):
            attempt()
