"""Checks that task folders load and score, in our format and in other tools' formats."""

import json
import re
from pathlib import Path

import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.tasks import function
from rsi_engine.util.errors import UsageError
from support.cli import rsi, show, write
from support.model_server import fenced
from support.tasks import evaluate

PROGRAM = (
    "# EVOLVE-BLOCK-START\ndef guess(seed=0):\n    return 0.6\n# EVOLVE-BLOCK-END\nLIMIT = 1.0\n"
)
LOADER = """
import runpy
from openevolve.evaluation_result import EvaluationResult

def guess(path):
    return runpy.run_path(path)["guess"]()
"""
SHINKA = """
    import argparse
    from shinka.core import run_shinka_eval

    def aggregate(results):
        print("hidden-metric 77")
        return {"combined_score": sum(results), "public": {"runs": len(results), "note": "fine"}, "private": {"hidden-metric": 77}, "text_feedback": "go higher"}

    if __name__ == "__main__":
        parser = argparse.ArgumentParser()
        parser.add_argument("--program_path")
        parser.add_argument("--results_dir")
        given = parser.parse_args()
        run_shinka_eval(given.program_path, given.results_dir, "guess", 2, aggregate_metrics_fn=aggregate, validate_fn=lambda x: (x <= 1, "too high"), verbose=True)
"""
FLAGS = ["--sandbox", "local", "--unconfined", "--out", "run"]


def openevolve(evaluator, **more):
    return write("their task", initial_program_py=PROGRAM, evaluator_py=LOADER + evaluator, **more)


def test_init_makes_a_task_that_improves_with_no_model():
    rsi("init", "my task")
    assert "exists already" in rsi("init", "my task", code=2).stderr
    rsi("run", "my task", *FLAGS, "--episodes", 250)
    run = show("run")
    assert run["best"]["heldout"] < run["candidates"][0]["score"] / 2


async def test_our_format_reads_the_same_from_windows_and_has_its_data_and_helpers():
    function.create_example(folder := Path("a task"))
    clean, _ = await evaluate(folder)
    write(folder, helper_py="SPAN = int(open('span.txt').read())", span_txt="3")
    source = (
        (folder / "evaluate.py")
        .read_text()
        .replace("uniform(-3, 3", "uniform(-3, __import__('helper').SPAN")
    )
    (folder / "evaluate.py").write_text(source)
    for name, encoding in (
        ("task.toml", "utf-8-sig"),
        ("program.py", "utf-16"),
        ("evaluate.py", "utf-8-sig"),
    ):
        (folder / name).write_bytes(
            (folder / name).read_text().replace("\n", "\r\n").encode(encoding)
        )
    assert (await evaluate(folder))[0] == clean
    assert "largest at x" in clean.feedback and "worst_error" in clean.metrics


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        (
            {"task_toml": "timeuot = 3"},
            "task.toml has an unknown key 'timeuot'. Did you mean timeout?",
        ),
        ({"task_toml": "timeout = 'long'"}, "task.toml, timeout must be a number"),
        ({"task_toml": "\ntimeout = "}, "task.toml cannot be read"),
        (
            {"program_py": "x = 1\n# EVOLVE-BLOCK-START\n"},
            "EVOLVE-BLOCK-START on line 2 has no partner",
        ),
        (
            {"program_py": "def approximate(x):\n    return y"},
            "starting program fails: NameError: name 'y' is not defined (line 2)",
        ),
        ({"helper_py": "", "program_py": "import helper"}, "A program cannot import helper.py"),
        (
            {
                "evaluate_py": "from program import approximate as f\ndef evaluate(p, s): return f(1)"
            },
            "evaluate.py imports program.py, which is always the start",
        ),
        ({"evaluate_py": "import absent"}, "No module named 'absent' (evaluate.py, line 1)"),
    ],
)
def test_a_slip_is_named_before_any_money_is_spent(server, changed, words):
    function.create_example(Path("task"))
    write("task", **changed)
    assert words in rsi("run", "task", *server.flags, *FLAGS, code=2).stderr
    assert not server.bodies


@pytest.mark.parametrize(
    ("evaluator", "config", "score"),
    [
        ("def evaluate(p): return {'combined_score': guess(p), 'other': 9, 'note': 'x'}", "", 0.6),
        (
            "async def evaluate(p): await __import__('asyncio').sleep(0.01); return {'combined_score': guess(p)}",
            "",
            0.6,
        ),
        ("def evaluate(p): return {'a': guess(p), 'b': 1, 'c': 'text'}", "", 0.8),
        (
            "def evaluate(p): return {'combined_score': float(__import__('subprocess').check_output(['python', '-c', 'import numpy; print(numpy.ones(2).sum())']))}",
            "",
            2,
        ),
        (
            "def evaluate(p): open('note.txt', 'w'); return {'combined_score': len(open('config.yaml').read())}",
            "log_level: x",
            12,
        ),
        *(
            (
                "evaluate = lambda p: {'combined_score': -1}\n"
                "evaluate_stage1 = lambda p: {'combined_score': guess(p)}\n"
                "evaluate_stage2 = lambda p: {'combined_score': 0.7}\n"
                "evaluate_stage3 = lambda p: {'combined_score': 3}",
                f"evaluator: {{{settings}}}",
                score,
            )
            for settings, score in (
                ("", 0.7),
                ("cascade_thresholds: [0.65]", 0.6),
                ("cascade_thresholds: [0.6, 0.7]", 3),
                ("cascade_evaluation: false", -1),
            )
        ),
    ],
)
async def test_an_openevolve_evaluator_scores_as_it_does_at_home(evaluator, config, score):
    result, said = await evaluate(openevolve(evaluator, config_yaml=config))
    assert result.score == pytest.approx(score), result.error
    assert "could fake its score" in said
    assert ("--metric" in said) == ("combined_score" not in evaluator)


async def test_openevolve_artifacts_are_feedback_and_a_caught_crash_is_no_score():
    folder = openevolve(
        "def evaluate(p):\n"
        "    try: return EvaluationResult({'combined_score': -guess(p), 'speed': 4}, {'tip': b'go lower'})\n"
        "    except Exception as error: return {'combined_score': 0.0, 'error': repr(error)}"
    )
    result, _ = await evaluate(folder, metric="speed")
    assert (result.score, result.feedback) == (4, "tip: go lower")
    assert "ZeroDivisionError" in (await evaluate(folder, "1 / 0"))[0].error
    assert "(evaluator.py, line 6)" in (await evaluate(openevolve("import absent")))[0].error


CONFIG = """
    max_iterations: 7
    random_seed: 3
    diff_based_evolution: false
    log_level: INFO
    llm:
      api_base: {url}
      api_key: {key}  # ours
      models:
        - {{name: big, weight: 0.8, api_key: sk-in-a-flow-mapping}}
    prompt:
      system_message: Guess high.
    database: {{num_islands: 3}}
    evaluator: {{timeout: 9}}
"""


def test_a_configs_model_is_used_only_when_asked_and_never_picks_the_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-from-the-environment")
    config = CONFIG.format(url=server.url, key="${OPENAI_API_KEY}")
    folder = openevolve(
        "evaluate = lambda p: {'combined_score': guess(p)}",
        config_phase_1_yaml=config,
        _env="SECRET=1",
    )
    plan = make_plan(str(folder), {"search": "shinka"})
    spec = plan.spec
    assert (spec.models.names, spec.budget.proposals, spec.seed, spec.evaluation.timeout) == (
        (),
        7,
        3,
        9,
    )
    assert spec.search_settings["islands"] == 3
    assert make_plan(str(folder), {"minutes": 1}).spec.budget.proposals is None

    server.script = [fenced(PROGRAM.replace("0.6", "0.9").replace("1.0", "5.0"))]
    flags = [
        "--config",
        folder / "config_phase_1.yaml",
        "--search",
        "alphaevolve",
        "--proposals",
        1,
        "--seed",
        1,
    ]
    done = rsi("run", folder, *flags, *FLAGS)
    assert (done.stdout + done.stderr).count("log_level") == 1
    assert server.bodies[0]["model"] == "big" and "authorization" not in server.headers[0]
    assert "Guess high." in server.prompts[0] and "Rewrite the current program" in server.prompts[0]
    assert Path("run/best.py").read_text() == PROGRAM.replace("0.6", "0.9")
    assert "could fake its score" in show("run")["warnings"][-1]
    assert not Path("run/task/.env").exists()
    assert "sk-" not in Path("run/task/config_phase_1.yaml").read_text()


def test_a_typo_in_a_config_is_named():
    with pytest.raises(
        UsageError, match=re.escape("'max_iteratons'. Did you mean max_iterations?")
    ):
        make_plan(str(openevolve("", config_yaml="max_iteratons: 3")), {})


def test_a_shinka_folder_runs_and_private_metrics_reach_no_prompt(server):
    script = 'task_sys_msg = "Guess high."\nraise SystemExit("this file is never run")'
    folder = write("theirs", initial_py=PROGRAM, evaluate_py=SHINKA, run_evo_py=script)
    server.script = [fenced(PROGRAM.replace("0.6", guess)) for guess in ("1.5", "0.9")]
    rsi("run", folder, *server.flags, *FLAGS, "--proposals", 1, "--operators", "edit")
    assert [each["score"] for each in show("run")["candidates"]] == [1.2, 1.8]
    assert all(words in server.prompts[0] for words in ("Guess high.", "go higher", "runs = 2"))
    assert "too high" in server.prompts[1]
    assert "hidden-metric" not in json.dumps(server.bodies)


async def test_a_shinka_evaluator_that_writes_no_verdict_has_failed():
    folder = write(
        "theirs", initial_py=PROGRAM, evaluate_py="pass", a_yaml="evo_config: {task_sys_msg: Hello}"
    )
    assert make_plan(str(folder), {}).task.description == "Hello"
    assert "no correct.json" in (await evaluate(folder))[0].error


def test_a_program_in_another_language_needs_a_model(server):
    start = "// EVOLVE-BLOCK-START\nlet x = 1;\n// EVOLVE-BLOCK-END\n"
    evaluator = "def evaluate(path):\n    assert path.endswith('.rs')\n    return {'combined_score': len(open(path).read())}"
    folder = write("theirs", initial_program_rs=start, evaluator_py=evaluator)
    assert "Python only" in rsi("run", folder, *FLAGS, code=2).stderr
    server.script = [fenced(start.replace("1", "123"))]
    rsi("run", folder, *server.flags, *FLAGS, "--search", "shinka", "--proposals", 6)
    assert Path("run/best.rs").read_text() == start.replace("1", "123")


@pytest.mark.parametrize(
    "returned",
    [
        "np.array(program.double(3))",
        "decimal.Decimal(program.double(3))",
        "{'score': program.double(3), 'feedback': np.arange(3)}",
        "start.double(1) + program.double(2)",
        "6 * (list(ThreadPoolExecutor(8).map(program.double, range(400))) == list(range(0, 800, 2)))",
    ],
)
async def test_an_evaluator_may_use_other_numbers_threads_and_the_start(returned):
    imports = "import decimal, numpy as np, program as start\nfrom concurrent.futures import *"
    task = write(
        "task",
        task_toml="",
        program_py="def double(x): return 2 * x",
        evaluate_py=f"{imports}\ndef evaluate(program, seed): return {returned}",
    )
    assert (await evaluate(task))[0].score == 6


async def test_a_shell_scorer_saved_with_crlf_runs():
    script = """set -eu\r\necho '{"combined_score": 3}'\r\n"""
    task = write("task", initial_program_py=PROGRAM)
    (task / "evaluator").mkdir()
    (task / "evaluator" / "Dockerfile").write_text("FROM python:3.12")
    (task / "evaluator" / "evaluate.sh").write_bytes(script.encode())
    assert (await evaluate(task))[0].score == 3


def test_a_weight_too_large_to_add_up_is_refused():
    with pytest.raises(UsageError, match="1e9 at most"):
        make_plan("CartPole-v1", {"operators": "tune:1e308,mutate:1e308"})
