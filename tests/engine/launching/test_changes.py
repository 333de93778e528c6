"""Changes a run's settings on the way, and forks it, through the real commands."""

import hashlib
from pathlib import Path
from subprocess import DEVNULL

import pytest

from rsi_engine.analysis.comparison import Comparison
from rsi_engine.config.spec import Budget, Models, Spec
from rsi_engine.launching import launch
from rsi_engine.launching.changes import changed_spec
from rsi_engine.launching.forking import plan_fork
from rsi_engine.runs import commands
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError
from support import stored
from support.cli import count, rsi, show, spawn, wait_for, write
from support.inprocess import climber, finish, run, write_hill
from support.model_server import streamed
from support.repositories import CHEAPER_A, COST_FLAGS, write_costs

LOCAL = ["--sandbox", "local", "--unconfined", "--out", "run"]


async def fork(task=None, source="run", **options):
    plan = await plan_fork(RunFolder(Path(source).absolute()), task and str(task), options)
    return await finish(await launch.create_run(plan, Path("fork")))


def test_a_run_moves_from_a_model_to_tune_to_another_model(server):
    server.script = climber(seed=1)
    rsi("run", write_hill(), *server.flags, "--price", "1,1", "--proposals", 3, *LOCAL)
    rsi("resume", "run", "--operators", "tune", "--controller", "dqn", "--proposals", 2)
    printed = rsi("resume", "run", "--model", "other", "--concurrency", 1, "--proposals", 3).stdout
    shown = show("run")
    assert [each["model"] for each in shown["candidates"][1:6]] == ["scripted"] * 3 + [None] * 2
    assert {each["operator"] for each in shown["candidates"][4:6]} == {"tune"}
    assert [each["proposals"] for each in shown["changes"]] == [3, 5]
    assert shown["changes"][0]["text"] == "--operators default → tune, --controller mix → dqn"
    assert "--model scripted → other" in printed and "--price 1,1 → unset" in printed
    assert "after 5 proposals" in rsi("show", "run").stdout and shown["models"] == ["other"]
    assert "rsi-tui fork RUN --seeds" in rsi("resume", "run", "--seeds", "0-9", code=2).stderr
    assert (
        "needs a model"
        in rsi("resume", "run", "--model", "none", "--operators", "edit", code=2).stderr
    )


def test_a_live_run_changes_its_model_and_loses_no_reply(server):
    server.script = climber(seed=1)
    watcher = spawn(
        "run",
        write_hill(),
        *server.flags,
        "--operators",
        "edit",
        "--minutes",
        5,
        *LOCAL,
        stdout=DEVNULL,
    )
    wait_for(lambda: count("run", "scored") > 3)
    second = spawn("resume", "run", "--model", "other", stdout=DEVNULL)
    wait_for(lambda: server.bodies[-1]["model"] == "other")
    rsi("stop", "run")
    assert watcher.wait(60) == second.wait(60) == 0
    assert show("run")["model_calls"] == len(server.bodies)


def test_new_models_keep_nothing_that_was_only_right_for_the_old():
    old = Spec(
        operators={"tune": 1.0},
        models=Models(names=("a",), base_url="http://own", prices=((1, 2),)),
    )
    new = changed_spec(old, {"model": ("b",)})
    assert (new.operators, new.models) == ({}, Models(names=("b",), base_url="http://own"))
    assert changed_spec(old, {"model": ("None",)}) == Spec(operators={"tune": 1.0})
    assert changed_spec(old, {"model": ("openai/b",), "base_url": "none"}).models == Models(
        names=("openai/b",)
    )
    assert changed_spec(old, {"base_url": "http://other"}).models.prices == ()
    with pytest.raises(UsageError, match="--base-url none"):
        changed_spec(old, {"model": ("openai/b",)})


@pytest.mark.parametrize("search", ["elite", "alphaevolve", "shinka", "lineage", "sample"])
async def test_a_fork_under_a_mended_scorer_picks_by_the_new_scores_alone(hill, search):
    write(hill, evaluate_py="def evaluate(program, seed):\n    return 10 * sum(program.weights())")
    old = await run(hill, proposals=12, operators="mutate", search=search, seeds="0-2")
    before = hashlib.sha256(Path("run/events.db").read_bytes()).digest()
    write(
        hill,
        evaluate_py="def evaluate(program, seed):\n    return -abs(sum(program.weights()) - 8.3)",
    )
    new = await fork(hill, proposals=2)
    inherited = [each for each in new.candidates.values() if each.order.operator == "fork"]
    assert inherited[0].code == old.best.code and inherited[0].title.startswith(
        f"{old.best.id} of {old.id}"
    )
    assert (
        new.proposals == 2
        and new.best.score == max(each.score for each in new.candidates.scored) <= 0
    )
    assert (new.spec.search, new.spec.operators, new.search_seeds) == (
        search,
        {"mutate": 1},
        (0, 1, 2),
    )
    assert hashlib.sha256(Path("run/events.db").read_bytes()).digest() == before
    with pytest.raises(UsageError, match="different scorers"):
        Comparison([old, new])


async def test_a_fork_takes_edits_to_the_runs_own_task_and_keeps_the_cap_on_dollars(hill, server):
    server.script = climber(seed=0)
    old = await run(hill, server=server, proposals=4, price="1,1")
    inbox.send(
        folder := RunFolder(Path("run").absolute()), commands.Extend(Budget(proposals=1, dollars=3))
    )
    await finish(folder)
    mended = old.task.program + "# mended\n"
    write("run/task", task_toml='direction = "minimise"', program_py=mended)
    new = await fork(proposals=1, search="shinka")
    assert (new.task.maximise, new.task.name, new.task.program_path) == (
        False,
        "hill",
        old.task.program_path,
    )
    assert (new.budget.proposals, round(new.budget.dollars), new.spec.search) == (1, 3, "shinka")
    assert new.candidates["c0"].code == mended
    assert show("fork")["origin"]["id"] == old.id


async def test_a_fork_puts_old_blocks_into_the_new_tasks_frozen_text(hill):
    text = (
        "# EVOLVE-BLOCK-START\nX = 1.0\n# EVOLVE-BLOCK-END\ndef weights():\n    return [X] * 8{}\n"
    )
    old = await run(write(hill, program_py=text.format("")), proposals=2, operators="tune")
    new = await fork(write(hill, program_py=text.format("  # mended")), proposals=1)
    assert new.candidates["c1"].code == old.best.code.replace("* 8", "* 8  # mended")


async def test_a_repository_is_forked_with_another_check(server):
    server.script = [CHEAPER_A]
    await run(write_costs(), server=server, proposals=1, **COST_FLAGS)
    new = await fork(check="grep -q 'COST = 10' lib/a.py", proposals=1, max_repairs=0)
    assert new.candidates["c1"].status == "failed" and new.best.id == "c0"


def test_a_stored_run_is_forked_from_the_command_line_and_a_training_run_is_not():
    stored.unpack("policy")
    rsi("fork", "runs/policy", "--proposals", 1, "--confirm", 0, *LOCAL)
    assert show("run")["best"]["score"] >= show("runs/policy")["best"]["score"]
    assert "--program" in rsi("fork", stored.unpack("training").path, code=2).stderr


@pytest.mark.parametrize(
    ("details", "dollars"), [({"cached_tokens": 80}, 0.078), ({"cache_write_tokens": 80}, 0.17)]
)
def test_a_late_price_counts_the_cache_as_a_timely_one_does(server, details, dollars):
    answer, price = climber(seed=1), ("--price", "1000,1000,100")
    server.script = lambda prompt: streamed(answer(prompt), prompt_tokens_details=details)
    rsi("run", write_hill(), *server.flags, "--dollars", 2.5 * dollars, *LOCAL, code=2)
    rsi("resume", "run", *price)
    assert (len(server.bodies), show("run")["dollars"]) == (3, pytest.approx(3 * dollars))


def test_a_late_price_counts_earlier_calls_and_spent_dollars_do_not_stop_free_operators(server):
    server.script = climber(seed=1)
    stopped = rsi("run", write_hill(), *server.flags, "--dollars", 0.3, *LOCAL, code=2)
    assert "resume with --price" in stopped.stderr and show("run")["dollars"] is None
    rsi("resume", "run", "--price", "1000,1000")
    assert (len(server.bodies), show("run")["dollars"]) == (2, pytest.approx(0.3))
    before = show("run")["proposals"]
    assert "--model none" in rsi("resume", "run", "--proposals", 2, code=2).stderr
    rsi("resume", "run", "--model", "none", "--proposals", 2)
    assert (len(server.bodies), show("run")["proposals"]) == (2, before + 2)
    assert "is spent" in rsi("resume", "run", *server.flags, "--proposals", 1, code=2).stderr


@pytest.mark.parametrize(
    ("edits", "description", "start"),
    [
        ({"config_yaml": "prompt: {system_message: new}"}, "new", "X = 1.0\n"),
        ({"initial_program_py": "X = 2.0\n"}, "given", "X = 2.0\n"),
    ],
)
async def test_a_fork_takes_edits_to_the_runs_copy_of_another_tools_task(edits, description, start):
    task = write(
        "theirs",
        initial_program_py="X = 1.0\n",
        evaluator_py="import runpy\ndef evaluate(p): return {'combined_score': runpy.run_path(p)['X']}",
        config_yaml="prompt: {system_message: old}",
    )
    Path("other.yaml").write_text("prompt: {system_message: given}")
    rsi("run", task, "--config", "other.yaml", "--proposals", 1, "--operators", "mutate", *LOCAL)
    write("run/task", **edits)
    plan = await plan_fork(RunFolder(Path("run").absolute()), None, {})
    assert (plan.task.description, plan.task.program) == (description, start)
