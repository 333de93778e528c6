"""Tests how a whole run handles a model's cost, its outages and its prompts."""

import time
from pathlib import Path

import pytest

from rsi_engine.config.spec import Budget
from rsi_engine.launching import launch
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import events
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError
from support.cli import rsi, write
from support.inprocess import climber, finish, logged, run, write_hill
from support.model_server import error, fenced, plain, streamed

KEY = "sk-test-0123456789"
RETRY_SOON = {"retry-after-ms": "10"}


async def test_an_outage_spends_no_proposal_and_no_repair(hill, server):
    answer = climber(seed=2)
    server.script = lambda prompt: (
        error(503, "down", RETRY_SOON) if len(server.bodies) < 60 else answer(prompt)
    )
    state = await run(hill, server=server, proposals=3)
    assert [each.status for each in state.candidates.values()] == ["scored"] * 4
    assert state.usage.total.calls == len(server.bodies) - 59
    assert [each.level for each in await logged("run", events.Noticed)] == [
        "info",
        "trouble",
        "info",
    ]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (error(401, "bad key"), "refused the key"),
        (error(429, "no money", type="insufficient_quota"), "out of credit"),
        (error(503, "down", RETRY_SOON), "unavailable for over"),
        (error(400, "unknown field"), "unknown field"),
    ],
)
async def test_a_lasting_error_stops_the_run_and_it_can_be_resumed(hill, server, response, message):
    server.script = [response]
    state = await run(hill, server=server, proposals=5, outage_timeout=0.2)
    assert state.engine.stopped.status == "failed" and message in state.engine.stopped.reason
    assert not state.candidates.failed
    server.script = climber(seed=2)
    state = await finish(RunFolder(Path("run").absolute()))
    assert (state.engine.stopped.status, state.proposals) == ("finished", 5)


@pytest.mark.parametrize("reports_cost", [False, True])
async def test_dollars_are_exceeded_by_one_call_at_most(hill, server, reports_cost):
    answer, cost = climber(seed=0), {"cost": 0.15} if reports_cost else {}
    server.script = lambda prompt: time.sleep(0.05) or streamed(answer(prompt), **cost)
    price = {} if reports_cost else {"price": "1000,1000"}
    state = await run(hill, server=server, dollars=1, generation_concurrency=16, **price)
    assert len(server.bodies) == 7
    assert (
        state.usage.total.dollars == state.usage.by_model["scripted"].dollars == pytest.approx(1.05)
    )
    assert not state.candidates.pending, "what was paid for is evaluated"


async def test_an_unknown_price_is_not_counted_as_zero(hill, server, monkeypatch):
    server.script = climber(seed=0)
    assert (await run(hill, "free", server, proposals=1)).usage.total.known_dollars is None
    state = await run(hill, server=server, dollars=1)
    assert "--price" in state.engine.stopped.reason and state.engine.stopped.is_final
    assert (
        state.usage.total.calls == 1
        and state.candidates["c1"].code
        and not state.candidates.pending
    )
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(UsageError, match="--price"):
        make_plan("CartPole-v1", {"model": "openai/x", "dollars": 1})


@pytest.mark.parametrize(
    ("options", "more", "message"),
    [
        ({"proposals": 1}, Budget(dollars=1), "price of scripted is unknown"),
        ({"proposals": 1, "price": "0,0"}, Budget(dollars=1), "would never end"),
        ({"dollars": 0.1, "price": "1000,1000"}, Budget(proposals=2), "add --dollars"),
    ],
)
async def test_a_resume_with_an_unusable_budget_is_refused_and_queues_no_command(
    hill, server, options, more, message
):
    server.script = climber(seed=2)
    await run(hill, server=server, **options)
    with pytest.raises(UsageError, match=message):
        await launch.resume(RunFolder(Path("run").absolute()), more, print)
    assert not list(Path("run/inbox").iterdir())


async def test_a_context_overflow_drops_inspirations_and_then_lowers_max_tokens(hill, server):
    answer = climber(seed=2)

    def script(prompt):
        is_too_long = "Other programs" in prompt or server.bodies[-1]["max_tokens"] > 4000
        return error(400, "context length exceeded") if is_too_long else answer(prompt)

    server.script = script
    state = await run(
        hill,
        server=server,
        search="shinka",
        islands=1,
        proposals=5,
        operators="edit",
        generation_concurrency=1,
        concurrency=1,
    )
    assert any("Other programs" in prompt for prompt in server.prompts)
    assert len(state.candidates.scored) == 6


async def test_a_server_that_cuts_prompts_silently_gets_a_warning(hill, server):
    write(hill, task_toml=f'description = "{"word " * 4000}"')
    server.script = lambda prompt: streamed(climber()(prompt), prompt_tokens=2048)
    assert "cutting" in (await run(hill, server=server, proposals=1)).warnings()[0]


async def test_an_edit_prompt_holds_seed_scores_and_feedback_as_text(hill, server):
    write(
        hill,
        evaluate_py="def evaluate(program, seed):\n    return seed + 0.25",
        task_toml='description = "{{ 7 * 7 }}"',
    )
    server.script = climber()
    await run(hill, server=server, proposals=1, operators="edit", seeds="3-4")
    assert "Scores by seed: 3.25, 4.25" in server.prompts[0]
    assert "{{ 7 * 7 }}" in server.prompts[0]


async def test_a_user_can_override_a_prompt(hill, server):
    server.script = climber()
    write("mine", new_md="Do better than {{ start.code }}")
    await run(hill, server=server, proposals=1, prompts="mine")
    assert (await logged("run", events.Replied))[0].prompt.startswith("Do better than def weights")
    for files, message in (
        ({"nwe_md": ""}, "not the name of a prompt"),
        ({"new_md": "{{ strat }}"}, "Did you mean start"),
    ):
        with pytest.raises(UsageError, match=message):
            make_plan(str(hill), {"prompts": write(message, **files)})


def test_the_key_is_in_no_file_of_the_run_and_in_no_output(server, monkeypatch):
    monkeypatch.setenv("RSI_API_KEY", KEY)
    server.script = [
        f"Your key is {KEY}",
        error(500, f"oops {KEY}", RETRY_SOON),
        error(401, f"bad {KEY}"),
    ]
    flags = ["--sandbox", "local", "--unconfined", "--generation-concurrency", 1, "--json"]
    done = rsi("run", write_hill(), *server.flags, *flags, "--out", "run", code=1)
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert KEY not in done.stdout + done.stderr
    assert not [
        path for path in Path().rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


async def test_a_gateways_cost_of_zero_does_not_defeat_the_users_price(hill, server):
    answer = climber(seed=0)
    server.script = lambda prompt: streamed(answer(prompt), cost=0)
    state = await run(hill, server=server, dollars=0.3, proposals=20, price="1000,1000")
    assert (len(server.bodies), state.usage.total.dollars) == (2, pytest.approx(0.3))


async def test_a_server_that_does_not_stream_is_asked_for_plain_replies(hill, server):
    def script(prompt):
        if server.bodies[-1].keys() & {"stream", "stream_options"}:
            return error(400, "Unsupported value", param="stream")
        return plain({"choices": [{"message": {"content": climber(seed=2)(prompt)}}]})

    server.script = script
    state = await run(hill, server=server, proposals=1)
    assert state.candidates["c1"].status == "scored"


async def test_a_failed_repair_keeps_the_programs_own_error(hill, server):
    broken = fenced("def weights():\n    return 1 / 0")
    server.script = lambda prompt: broken if len(server.bodies) == 1 else "I cannot say."
    await run(hill, server=server, proposals=1, max_repairs=1)
    [failed] = await logged("run", events.Failed)
    assert "ZeroDivisionError" in failed.error and "not repaired" in failed.error
