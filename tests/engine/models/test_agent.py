"""Drives runs with a stand-in coding agent: a shell script that behaves well, or badly."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import events
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError
from support import inprocess
from support.cli import count, rsi, show, spawn, wait_for, write
from support.repositories import COST_FLAGS, PYTHON, contents, write_costs

IN_ORDER = {"generation_concurrency": 1, "concurrency": 1}
RAISE = "sed -i 's/1.0/3.0/' program.py"


def agent(*steps):
    """Writes an agent that keeps each prompt, and takes the next of these steps each time."""
    log, cases = Path.cwd(), "\n".join(f"{n}) {step}\n;;" for n, step in enumerate(steps))
    script = f"#!/bin/sh\nn=$(ls {log} | grep -c ^prompt)\ncat > {log}/prompt$n\ncase $n in\n{cases}\nesac\n"
    Path("agent.sh").write_text(script)
    Path("agent.sh").chmod(0o755)
    return "./agent.sh"


def is_alive(pid_file):
    return Path(f"/proc/{Path(pid_file).read_text().strip()}").exists()


async def test_an_agent_edits_a_file_is_repaired_and_harms_nothing_when_it_misbehaves(
    hill, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted-0123456789")
    here = Path.cwd()
    command = agent(
        f"sleep 60 & echo $! > {here}/hung; wait",
        f"{RAISE}; echo it broke >&2; exit 3",
        "echo Looks fine to me.",
        f"ls -A > {here}/seen; {RAISE}; echo 1/0 >> program.py; touch notes.md; echo 'Description: raise one'",
        f"sed -i '$d' program.py; setsid sleep 60 & echo $! > {here}/left; echo $OPENAI_API_KEY",
        "rm program.py",
    )
    state = await inprocess.run(hill, agent=command, proposals=4, model_timeout=1, **IN_ORDER)
    assert [each.error for each in state.candidates.values()][1:] == [
        "the agent took over 1 s (see --model-timeout)",
        "the agent exited with status 3: it broke",
        None,
        "the agent did not leave 'program.py' as an ordinary file of at most 2 MB",
    ]
    assert (state.best.id, state.best.description, state.best.repairs) == ("c3", "raise one", 2)
    assert state.best.code == inprocess.HILL.format("3.0" + ", 1.0" * 7) and state.verdict.improved
    assert Path("seen").read_text() == "program.py\n" and not (is_alive("hung") or is_alive("left"))
    assert (
        "changed nothing" in Path("prompt3").read_text()
        and "ZeroDivision" in Path("prompt4").read_text()
    )
    assert b"planted" not in Path("run/events.db").read_bytes()
    assert not Path(os.environ["XDG_CACHE_HOME"], "rsi-tui/agents", state.id).exists()


async def test_an_agent_edits_a_repository_but_not_its_protected_files():
    root = write_costs()
    before, cheaper = contents(root), "sed -i 's/= 10/= 4/' lib/a.py"
    command = agent(
        f"{cheaper}; echo > tests/check.py",
        f"{cheaper}; touch conftest.py",
        f"test ! -e unseen.py && {cheaper}; echo 'COST = 1' > lib/c.py; sed -i '1c from lib.c import COST' lib/b.py; mkdir .cache; touch .cache/x.py NOTES.md",
    )
    options = COST_FLAGS | IN_ORDER | {"holdout": f"{PYTHON} unseen.py"}
    state = await inprocess.run(root, agent=command, proposals=1, **options)
    assert [each.error for each in await inprocess.logged("run", events.Rejected)] == [
        "tests/check.py may not be changed: a command names it",
        "conftest.py may not be changed: it sets up the build or the tests",
    ]
    assert (
        state.verdict.best == 5 and state.best.code.count("+++ ") == 3 and contents(root) == before
    )


async def test_a_usage_limit_is_waited_out_and_a_reported_cost_counts(hill):
    result = (
        """echo '{"result": "Name: up", "total_cost_usd": 0.6, "usage": {"output_tokens": 7}}'"""
    )
    limit = """echo '{"is_error": true, "result": "Claude AI usage limit reached"}'"""
    command = agent('echo "You\'ve hit your usage limit."', limit, *[f"{RAISE}; {result}"] * 3)
    state = await inprocess.run(hill, agent=command, dollars=1)
    assert (
        state.usage.total.calls,
        state.usage.total.dollars,
        state.usage.total.output_tokens,
    ) == (
        2,
        1.2,
        14,
    )
    assert not state.candidates.failed and state.best.name == "up"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("no-such-agent", "not found"),
        ("echo Not logged in; exit 1", "Not logged in"),
        ("exit 1", "5 times in a row"),
        ("echo 'File quota.py, line 429'; exit 1", "5 times in a row"),
        ("echo Disk quota exceeded; exit 1", "5 times in a row"),
        ("echo The rate limit logic is fine.", "5 times in a row, last as it changed nothing"),
    ],
)
async def test_an_agent_that_cannot_work_stops_the_run(hill, command, words):
    state = await inprocess.run(hill, agent=command, proposals=20, **IN_ORDER)
    assert state.engine.stopped.status == "failed" and words in state.engine.stopped.reason


async def test_an_edit_outside_the_markers_is_sent_back_but_a_final_blank_line_is_not(hill):
    start = f"# EVOLVE-BLOCK-START\n{(hill / 'program.py').read_text()}# EVOLVE-BLOCK-END\n"
    (hill / "program.py").write_text(start)
    command = agent(f"{RAISE}; echo 'Y = 1' >> program.py", f"{RAISE}; echo >> program.py")
    state = await inprocess.run(hill, agent=command, proposals=1, **IN_ORDER)
    assert "text outside them" in Path("prompt1").read_text()
    assert state.best.code == start.replace("1.0", "3.0", 1)


async def test_a_users_templates_need_know_nothing_of_agents_or_of_newer_macros(hill):
    macros = "{% macro summary(p) %}{% endmacro %}{% macro listing(p, t, s) %}MINE{% endmacro %}"
    prompts = write("mine", parts_md=macros, **{"answer-edits_md": "Print your edits."})
    await inprocess.run(hill, agent=agent(RAISE), proposals=1, prompts=prompts, out="run")
    assert re.search("(?s)MINE.*Print your edits.*Edit it in place", Path("prompt0").read_text())


async def test_an_agent_works_beside_a_model(hill, server):
    server.script = inprocess.climber(seed=0)
    state = await inprocess.run(hill, server=server, agent=RAISE, proposals=3, **IN_ORDER)
    assert {each.order.model for each in state.candidates.scored[1:]} == {"scripted", "agent"}


def test_a_command_that_is_missing_or_holds_a_key_is_refused():
    for command, words in (
        ("./gone.sh -p", "missing"),
        ("X_API_KEY=sk-0123456789abcdef x", "no key"),
    ):
        with pytest.raises(UsageError, match=words):
            make_plan("CartPole-v1", {"agent": command})


def test_an_edit_that_is_finished_after_a_kill_is_not_paid_for_again():
    here = Path.cwd()
    command = agent(f"while [ ! -e {here}/go ]; do sleep 0.05; done; {RAISE}")
    flags = [
        "--agent",
        command,
        "--proposals",
        1,
        "--sandbox",
        "local",
        "--unconfined",
        "--out",
        "run",
    ]
    viewer = spawn("run", inprocess.write_hill(), *flags)
    wait_for(lambda: Path("prompt0").exists() and count("run", "asked") == 2)
    os.kill(RunFolder(Path("run")).engine_pid(), signal.SIGKILL)
    viewer.communicate()
    Path("go").touch()
    rsi("resume", "run")
    assert show("run")["verdict"]["improved"] and not Path("prompt1").exists()


async def test_the_cost_in_a_long_list_of_messages_is_counted_and_keeps_agents_in_turn(hill):
    result = {"type": "result", "result": "Done.", "total_cost_usd": 0.42}
    messages = [{"type": "system"}, {"type": "assistant", "text": "a " * 200_000}, result]
    Path("said.json").write_text(json.dumps(messages))
    command = f"{RAISE}; cat {Path.cwd()}/said.json"
    state = await inprocess.run(hill, agent=command, dollars=1, price="0,0", proposals=9)
    assert state.usage.total.dollars == pytest.approx(1.26)


async def test_a_price_for_tokens_cannot_keep_an_agent_within_dollars(hill):
    state = await inprocess.run(hill, agent=RAISE, dollars=1, price="3,15", proposals=9)
    assert "does not print its cost" in state.engine.stopped.reason and state.usage.total.calls == 1


@pytest.mark.parametrize(
    ("printed", "ending", "cause"),
    [
        (
            "Loading\n" + json.dumps({"error": {"message": "Please set an Auth method"}}, indent=2),
            ">&2; exit 41",
            "Please set an Auth method",
        ),
        (
            "Aider v0.86\n"
            + "Added a file.\n" * 50
            + "litellm.AuthenticationError: Incorrect\nkey",
            "",
            "litellm.AuthenticationError: Incorrect key",
        ),
    ],
)
async def test_an_agents_own_error_is_the_cause_that_is_given(hill, printed, ending, cause):
    Path("said").write_text(printed)
    state = await inprocess.run(hill, agent=f"cat {Path.cwd()}/said {ending}", proposals=3)
    assert state.engine.stopped.reason.startswith(f"The agent cannot run: {cause}.")
