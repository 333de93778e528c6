"""Tests that each failure is put down to its true cause, and that `--dollars` holds through it."""

import contextlib
import errno
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from rsi_engine.config.spec import Budget
from rsi_engine.launching import launch
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import events
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError
from support.cli import count, query, wait_for, write
from support.inprocess import HILL, finish, logged, run, write_hill
from support.model_server import Raw, asks_for_tactics, delta, error, fenced, sse, streamed

ONE_AT_A_TIME = {"concurrency": 1, "generation_concurrency": 1}
NEEDS_DATA = """
    import os
    def evaluate(program, seed):
        if not os.path.exists({0!r}):
            raise FileNotFoundError("the data is gone")
        return sum(program.weights())
"""


def folder():
    return RunFolder(Path("run").absolute())


def program(number):
    return fenced(HILL.format(", ".join([f"{number}.5"] * 8)))


async def test_a_lasting_refusal_after_a_success_spends_no_proposal(hill, server):
    server.script = [program(2), error(400, "You have reached your specified API usage limits")]
    state = await run(hill, server=server, proposals=100, **ONE_AT_A_TIME)
    stopped = state.engine.stopped
    assert (stopped.status, stopped.exit_code) == ("failed", 1) and "usage limits" in stopped.reason
    assert not state.candidates.failed and state.proposals - len(state.candidates.pending) == 1


async def test_one_refused_request_is_given_back_and_a_flagged_prompt_is_one_failure(hill, server):
    flagged = error(403, "Flagged", metadata={"reasons": ["violence"]})
    server.script = [flagged, program(2), error(400, "odd"), program(3)]
    state = await run(hill, server=server, proposals=3, operators="edit", **ONE_AT_A_TIME)
    statuses = [each.status for each in state.candidates.values()]
    assert statuses == ["scored", "failed", "scored", "skipped", "scored"]
    assert state.proposals == 3 and "violence" in state.candidates["c1"].error


async def test_a_refusal_is_one_failed_proposal_and_a_streak_of_them_stops_the_run(hill, server):
    server.script = [streamed(program(2), "content_filter")]
    state = await run(hill, server=server, proposals=50, operators="edit", **ONE_AT_A_TIME)
    assert {(c.error, c.code, c.repairs) for c in state.candidates.failed} == {
        ("the model refused", None, 0)
    }
    assert state.proposals == len(server.bodies) == 8
    assert state.engine.stopped.exit_code == 1 and "refused" in state.engine.stopped.reason


async def test_a_model_that_never_writes_a_working_program_is_stopped(hill, server):
    server.script = lambda _: fenced(f"raise ValueError({len(server.bodies)})")
    state = await run(
        hill, server=server, proposals=100, max_repairs=0, operators="edit", **ONE_AT_A_TIME
    )
    assert state.proposals == 25 and "25 proposals all failed" in state.engine.stopped.reason


async def test_fields_that_a_server_refuses_are_changed_once(hill, server):
    def script(prompt):
        body = server.bodies[-1]
        if "max_tokens" in body:
            words = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
            return error(400, words, param="max_tokens", code="unsupported_parameter")
        if "temperature" in body:
            return error(
                400, "Unsupported value: 'temperature' does not support 0.2", param="temperature"
            )
        return program(len(server.bodies))

    server.script = script
    state = await run(
        hill, server=server, proposals=4, temperature=0.2, operators="edit", **ONE_AT_A_TIME
    )
    assert len(state.candidates.scored) == 5 and len(server.bodies) == 4 + 2
    assert server.bodies[-1]["max_completion_tokens"] == 16_000
    assert any("--temperature" in warning for warning in state.warnings())


@pytest.mark.parametrize(
    ("tokens", "cause"), [(3000, "OLLAMA_CONTEXT_LENGTH"), (16_000, "(see --max-tokens)")]
)
async def test_a_cut_reply_names_the_limit_that_cut_it(hill, server, tokens, cause):
    server.script = [streamed("```python\ndef wei", "length", completion_tokens=tokens)]
    assert cause in (await run(hill, server=server, proposals=1)).candidates["c1"].error


async def test_a_call_that_breaks_off_counts_at_its_most_and_an_error_status_not_at_all(
    hill, server
):
    cut = Raw([*sse(delta("half"), done=False).chunks, None])
    server.script = [error(503, "down", {"retry-after-ms": "1"}), cut, program(2)]
    state = await run(hill, server=server, proposals=1, price="0,1000", max_tokens=500)
    total = state.usage.total
    assert (total.lost_calls, total.lost_dollars, total.calls) == (1, 0.5, 1)
    assert (
        total.dollars == pytest.approx(0.55)
        and "$0.5 for calls that broke off" in state.warnings()[-1]
    )


@pytest.mark.parametrize("with_model", [True, False])
async def test_a_scorer_that_breaks_stops_the_run_and_blames_nobody(
    hill, server, monkeypatch, with_model
):
    (data := Path("data").absolute()).touch()
    write(hill, evaluate_py=NEEDS_DATA.format(str(data)))
    real = os.path.exists
    calls = iter(range(10**6))
    monkeypatch.setattr(os.path, "exists", lambda p: next(calls) < 8 if p == str(data) else real(p))
    server.script = lambda _: program(len(server.bodies))
    options = {"server": server, "operators": "edit"} if with_model else {"operators": "mutate"}
    state = await run(hill, proposals=12, **options)
    assert (
        "scorer has stopped working" in state.engine.stopped.reason
        and "data is gone" in state.engine.stopped.reason
    )
    assert state.engine.stopped.exit_code == 1 and state.candidates.pending
    assert not [each for each in state.candidates.failed if "data is gone" in each.error]
    calls_before = len(server.bodies)
    assert (await finish(folder())).engine.stopped.exit_code == 1 and len(
        server.bodies
    ) == calls_before
    monkeypatch.setattr(os.path, "exists", real)
    state = await finish(folder())
    assert state.engine.stopped.status == "finished"
    if with_model:
        paid = [prompt for prompt in server.prompts if not asks_for_tactics(prompt)]
        assert len(state.candidates.scored) == 13 and len(paid) == 12


async def test_an_edited_scorer_is_refused_and_changed_data_gets_a_warning(hill):
    (data := Path("data").absolute()).write_text("1")
    scorer = f"def evaluate(program, seed):\n    return sum(program.weights()) * int(open({str(data)!r}).read())\n"
    write(hill, evaluate_py=scorer)
    await run(hill, proposals=2, operators="mutate")
    write("run/task", evaluate_py=scorer.replace("return", "return 10 *"))
    with pytest.raises(UsageError, match="rsi-tui fork"):
        await launch.resume(folder(), Budget(proposals=2), print)
    assert not any(folder().inbox.iterdir())
    assert "rsi-tui fork" in (await finish(folder())).engine.stopped.reason
    write("run/task", evaluate_py=scorer)
    Path("run/task/.evaluate.py.swp").touch()
    data.write_text("10")
    assert (
        "scored 8 on its first seed, and on a resume 80" in (await finish(folder())).warnings()[0]
    )


async def test_the_error_that_tune_meets_is_in_the_summary(hill):
    scorer = "def evaluate(program, seed):\n    assert program.weights() == [1.0] * 8, 'off the grid'\n    return 1"
    write(hill, evaluate_py=scorer)
    state = await run(hill, proposals=3, operators="tune")
    assert sum("off the grid" in warning for warning in state.warnings()) == 1


async def test_metrics_past_the_limits_are_left_out_with_a_warning():
    scorer = "def evaluate(program, seed):\n    return {'score': 1, 'x' * 10**6: 1} | {f'm{n}': n for n in range(5000)}"
    options = {"proposals": 1, "operators": "mutate", "sandbox": "local", "unconfined": True}
    state = await run(write(write_hill(), evaluate_py=scorer), **options)
    assert [*state.candidates["c0"].metrics] == [f"m{n}" for n in range(200)]
    assert any("200 metrics" in warning for warning in state.warnings())


@pytest.mark.parametrize("frozen", ["the machine", "the sandbox"])
async def test_a_freeze_fails_no_candidate_and_uses_no_minutes(server, frozen):
    slow = "import time\nfor _ in range(6):\n    time.sleep(0.1)\n" + HILL.format(
        ", ".join(["2.0"] * 8)
    )
    server.script = [fenced(slow)]
    options = {"model": "scripted", "base_url": server.url, "sandbox": "local", "unconfined": True}
    options |= {"proposals": 1, "timeout": 2.5, "max_repairs": 0, "concurrency": 1}
    await launch.start(make_plan(str(write_hill()), options), Path("run"), lambda *_: None)
    wait_for(lambda: count("run", "written") == 2)
    engine = psutil.Process(folder().engine_pid())
    processes = engine.children(recursive=True) + [engine] * (frozen == "the machine")
    for how in (signal.SIGSTOP, signal.SIGCONT):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(how)
        time.sleep(4.5 * (how == signal.SIGSTOP))
    wait_for(lambda: not folder().is_live())
    state, [opened] = await read_state(folder()), await logged("run", events.Opened)
    assert state.candidates["c1"].status == "scored" and state.engine.stopped.status == "finished"
    if frozen == "the machine":
        assert state.clock.seconds < state.engine.stopped.time - opened.time - 4


async def test_a_file_system_without_locks_is_named_and_left_clean(hill, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    with monkeypatch.context() as patch, pytest.raises(UsageError, match="has no locks"):
        patch.setattr("fcntl.flock", flock)
        await run(hill, proposals=1)
    assert not Path("run").exists()


async def test_the_time_between_a_crash_and_a_failed_resume_is_not_counted(hill):
    await run(hill, proposals=2, operators="mutate")
    query("run", "DELETE FROM events WHERE type = 'stopped'")
    query(
        "run",
        "UPDATE events SET data = json_set(data, '$.time', json_extract(data, '$.time') - 36000)",
    )
    write("run/task", extra_py="")
    state = await finish(folder())
    assert state.engine.stopped.status == "failed" and state.clock.seconds < 600


async def test_one_long_prompt_does_not_shrink_the_replies_to_short_ones(hill, server):
    def script(prompt):
        if len(prompt) // 4 + server.bodies[-1]["max_tokens"] > 5000:
            return error(400, "context length exceeded")
        is_first = len(server.bodies) == 1
        return fenced(f"1 / 0  # {'x' * 14_000}") if is_first else program(len(server.bodies))

    server.script = script
    await run(hill, server=server, proposals=2, max_tokens=4000, operators="edit", **ONE_AT_A_TIME)
    *_, repair, last = (body["max_tokens"] for body in server.bodies)
    assert repair <= 1000 and last > 3500
