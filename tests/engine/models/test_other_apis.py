"""Runs against a server that answers as the Responses API, Claude, Gemini and llama.cpp do."""

import json
import threading
import time

import pytest

from rsi_engine.models.transport.providers import PROVIDERS
from rsi_engine.runs import events
from rsi_engine.util.errors import UsageError
from support.inprocess import HILL, create, logged, run
from support.model_server import claude, error, fenced, plain, sse, streamed

PROGRAM = fenced(HILL.format("2.0, " * 8))
ONE = {"proposals": 1, "operators": "edit", "confirm": 0}
USAGE = {"input_tokens": 90, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 40}}
TEXT = {"type": "response.output_text.delta", "delta": PROGRAM}
COMPLETED = {"type": "response.completed", "response": {"status": "completed", "usage": USAGE}}
MESSAGE = {"type": "message", "content": [{"type": "output_text", "text": PROGRAM}]}


@pytest.fixture
def hosted(server, monkeypatch):
    """Points every named provider at the test's server."""
    for name, provider in PROVIDERS.items():
        monkeypatch.setitem(PROVIDERS, name, provider._replace(url=server.url))
        monkeypatch.setenv(provider.key_variable or "UNUSED", "a-test-key")
    return server


def incomplete(reason):
    ending = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return sse({"type": "response.incomplete", "response": ending}, done=False)


@pytest.mark.parametrize(
    "answer",
    [
        sse({"type": "response.created", "response": {"error": None}}, TEXT, COMPLETED, done=False),
        plain({"status": "completed", "error": None, "output": [MESSAGE], "usage": USAGE}),
    ],
)
async def test_a_model_with_only_the_responses_api_is_called_there(hill, hosted, answer):
    only = "This model is only supported in v1/responses and not in v1/chat/completions."
    hosted.script = [error(404, only), answer]
    state = await run(hill, model="openai/gpt-5-pro", reasoning_effort="xhigh", **ONE)
    assert hosted.paths == ["/v1/chat/completions", "/v1/responses"]
    body = hosted.bodies[1]
    assert (body["max_output_tokens"], body["store"]) == (64_000, False)
    assert body["reasoning"] == {"effort": "xhigh"} and state.candidates["c1"].status == "scored"
    [reply] = await logged("run", events.Replied)
    assert (reply.input_tokens, reply.cached_tokens, reply.output_tokens) == (90, 40, 20)


@pytest.mark.parametrize(
    ("api", "answer", "words"),
    [
        ("responses", incomplete("max_output_tokens"), "cut off"),
        ("responses", incomplete("content_filter"), "refused"),
        ("responses", sse({"type": "error", "code": "invalid_prompt", "message": "no"}), "refused"),
        ("openai", streamed("", "content_filter: RECITATION"), "refused"),
        ("anthropic", error(400, "Output blocked by content filtering policy"), "refused"),
    ],
)
async def test_a_filter_or_a_cut_off_fails_that_one_proposal(hill, server, api, answer, words):
    server.script = [answer]
    state = await run(hill, server=server, api=api, **ONE)
    assert words in state.candidates["c1"].error and len(server.bodies) == 1


async def test_extra_headers_go_only_to_their_own_provider(hill, hosted, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_1")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a\r\n\r\nX-Cost-Centre:b")
    hosted.script = [claude(PROGRAM), PROGRAM]
    await run(hill, model="anthropic/claude-sonnet-5-5", **ONE)
    await run(hill, "other", model="gemini/any", **ONE)
    wanted = {"anthropic-workspace-id": "wrkspc_1", "x-team": "a", "x-cost-centre": "b"}
    assert wanted.items() <= hosted.headers[0].items() and not wanted.keys() & hosted.headers[1]
    assert hosted.bodies[0]["thinking"] == {"type": "adaptive", "display": "summarized"}
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "no colon")
    with pytest.raises(UsageError, match="a header on each line"):
        await create(hill, "third", model="anthropic/claude-sonnet-5-5")


async def test_thinking_is_turned_as_far_down_as_claude_allows(hill, hosted):
    refusal = '"thinking.type.{}" is not supported for this model. Use "thinking.type.adaptive".'
    kinds = ["disabled", "between_tools"]
    hosted.script = [*(error(400, refusal.format(kind)) for kind in kinds), claude(PROGRAM)]
    state = await run(hill, model="anthropic/claude-opus-5-5", reasoning_effort="none", **ONE)
    assert [body["thinking"]["type"] for body in hosted.bodies] == [*kinds, "adaptive"]
    assert hosted.bodies[-1]["output_config"] == {"effort": "low"}
    assert any("always thinks" in each for each in state.engine.warnings)


@pytest.mark.parametrize(("given", "limits"), [(None, [16_000, 64_000, 64_000]), (900, [900] * 3)])
async def test_the_default_limit_rises_after_a_cut_off(hill, server, given, limits):
    server.script = [streamed("Let me think", "length", completion_tokens=given or 16_000), PROGRAM]
    options = ONE | {"proposals": 3, "generation_concurrency": 1}
    await run(hill, server=server, max_tokens=given, **options)
    assert [body["max_tokens"] for body in server.bodies] == limits


async def test_a_default_limit_that_a_model_refuses_falls_before_the_prompt_is_cut(hill, hosted):
    def answer(_):
        is_over = hosted.bodies[-1]["max_completion_tokens"] > 16_384
        return error(400, "max_tokens is too large") if is_over else PROGRAM

    hosted.script = answer
    await run(hill, model="openai/gpt-4o", **ONE | {"proposals": 2, "generation_concurrency": 1})
    limits = [body["max_completion_tokens"] for body in hosted.bodies]
    assert limits == [64_000, 32_000, 16_000, 16_000] and len(set(hosted.prompts[:3])) == 1


async def test_calls_that_fill_a_shared_context_are_made_fewer_at_a_time(hill, server):
    busy = threading.Lock()

    def answer(_):
        if not busy.acquire(blocking=False):
            return error(500, "Context size has been exceeded.")
        time.sleep(0.1)
        busy.release()
        return PROGRAM

    server.script = answer
    state = await run(hill, server=server, **ONE | {"proposals": 4})
    assert state.usage.total.calls == 4 and state.engine.stopped.status == "finished"
    assert {body["max_tokens"] for body in server.bodies} == {16_000}


async def test_the_wait_that_gemini_asks_for_in_its_body_is_kept(hill, server):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "44s"}]
    server.script = [plain([{"error": {"code": 429, "message": "slow", "details": details}}], 429)]
    state = await run(hill, server=server, outage_timeout=40, **ONE)
    assert "unavailable for over 40 s" in state.engine.stopped.reason and len(server.bodies) == 1


async def test_siblings_are_not_sent_the_same_prompt(hill, server):
    server.script = [PROGRAM]
    await run(hill, server=server, **ONE | {"proposals": 6})
    assert len(set(map(json.dumps, server.prompts))) == 6
