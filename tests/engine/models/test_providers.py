"""Tests the HTTP client against a local server that answers as real providers do."""

import asyncio
import email.utils
import itertools
import json
import threading
import time

import pytest

from rsi_engine.config.options import convert_known
from rsi_engine.config.spec import Models
from rsi_engine.launching import doctor
from rsi_engine.models.messages import CallRefused, ContentRefused, Request, Stream
from rsi_engine.models.transport import client, responses
from rsi_engine.models.transport.client import HttpModel
from rsi_engine.models.transport.errors import PromptTooLong, Unavailable, Unreachable
from rsi_engine.models.transport.providers import PROVIDERS, routes_for
from rsi_engine.util.errors import RunError, UsageError
from support.model_server import Raw, delta, error, plain, sse, streamed

KEY = "sk-test-0123456789"
REQUEST = Request("be brief", "hello", 777)
PLAIN_REPLY = {"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}


@pytest.fixture
def call(server, monkeypatch):
    """Calls a named provider, whose URL is swapped for the test server's."""

    async def complete(provider, *script, request=REQUEST, timeout=30):
        monkeypatch.setitem(PROVIDERS, provider, PROVIDERS[provider]._replace(url=server.url))
        monkeypatch.setenv(PROVIDERS[provider].key_variable or "UNUSED", f"{KEY}\n")
        server.script = list(script)
        [route] = routes_for(Models(names=(f"{provider}/a/b:nitro",))).values()
        model = HttpModel(route, timeout)
        try:
            return await (model.complete(request) if request else model.listed_price())
        finally:
            await model.close()

    return complete


@pytest.mark.parametrize("provider", ["openrouter", "openai", "gemini", "ollama"])
async def test_a_request_has_only_the_fields_that_its_provider_knows(call, server, provider):
    await call(provider, "hi")
    length = "max_completion_tokens" if provider == "openai" else "max_tokens"
    assert server.bodies[0] == {
        "model": "a/b:nitro",
        "messages": [
            {"role": "system", "content": "be brief"},
            {"role": "user", "content": "hello"},
        ],
        "stream": True,
        "stream_options": {"include_usage": True},
        length: 777,
    }
    assert server.headers[0].get("authorization") == (
        None if provider == "ollama" else f"Bearer {KEY}"
    )
    await call(provider, "hi", request=REQUEST._replace(temperature=0.0))
    assert server.bodies[1]["temperature"] == 0


def test_a_model_name_gives_its_providers_url_and_only_that_providers_key(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    gemini, ollama = routes_for(Models(names=("gemini/x", "ollama/y"))).values()
    assert gemini.provider.url == "https://generativelanguage.googleapis.com/v1beta/openai"
    assert (ollama.provider.url, ollama.key) == ("http://localhost:11434/v1", "")
    assert KEY not in repr(gemini)
    custom = Models(names=("gemini/x",), base_url="http://localhost:1/v1")
    assert [(r.model, r.key) for r in routes_for(custom).values()] == [("gemini/x", "")]
    monkeypatch.setenv("RSI_API_KEY", "own")
    assert routes_for(custom)["gemini/x"].key == "own"
    monkeypatch.setenv("RSI_API_KEY", "a\nsecret")
    with pytest.raises(UsageError, match="line break") as refusal:
        routes_for(custom)
    assert "secret" not in str(refusal.value)


def usage(prompt, completion, **more):
    return {
        "choices": [],
        "usage": {"prompt_tokens": prompt, "completion_tokens": completion, **more},
    }


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (sse(delta(None), delta("hi", "stop")), {"text": "hi", "input_tokens": 0}),
        (
            sse(delta("hi", "stop"), usage(1, 1), usage(7, 9)),
            {"input_tokens": 7, "output_tokens": 9},
        ),
        (sse(delta("hi", "stop"), usage(7, 9, total_tokens=30)), {"output_tokens": 23}),
        (sse(delta("hi", "stop"), usage(7, 9, cost=0.25)), {"dollars": 0.25}),
        (
            sse(
                delta("hi", "stop"),
                usage(
                    7, 9, cost=0.01, is_byok=True, cost_details={"upstream_inference_cost": 0.24}
                ),
            ),
            {"dollars": 0.25},
        ),
        (sse(delta("hi", "stop"), usage(7, 9, cost=0, is_byok=True)), {"dollars": None}),
        (
            sse(
                delta("hi", "stop"),
                usage(7, 9, cost=0.25, cost_details={"upstream_inference_cost": 0.2}),
            ),
            {"dollars": 0.25},
        ),
        (
            sse(delta("h"), "event: ping\ndata: 2026-01-01 00:00", delta("i", "stop")),
            {"text": "hi"},
        ),
        (sse(delta("half", "content_filter")), {"refused": True}),
        (sse(delta(refusal="No."), delta(None, "stop")), {"refused": True, "text": "No."}),
        (Raw([*streamed("hi").chunks, None]), {"text": "hi", "output_tokens": 50}),
        (Raw([*streamed("hi").chunks[:2], b'data: {"usa', None]), {"text": "hi"}),
        (sse(delta("hi", "stop"), {"error": {"code": 500, "message": "late"}}), {"text": "hi"}),
        (sse(": OPENROUTER PROCESSING", delta("hi", "stop")), {"text": "hi"}),
        (
            sse(delta(reasoning="a"), delta(reasoning_content="b"), delta("c", "stop")),
            {"reasoning": "ab", "text": "c"},
        ),
        (sse(delta("a\u2028b\x85c", "stop")), {"text": "a\u2028b\x85c"}),
        (sse(delta("cut", "length")), {"truncated": True}),
        (sse(delta("cut", "model_length")), {"truncated": True}),
        (sse(delta("cut", "max_tokens")), {"truncated": True}),
        (sse(delta("hi", "stop"), usage(7, 8, cost=0.25), usage(7, 9)), {"dollars": 0.25}),
        (sse(delta(f"I saw {KEY}", "stop")), {"text": "I saw [key]"}),
        (
            Raw([bytes([b]) for b in b"".join(streamed("é☃").chunks).replace(b"\n", b"\r\n")]),
            {"text": "é☃"},
        ),
        (plain(PLAIN_REPLY), {"text": "hi"}),
        (Raw([json.dumps(PLAIN_REPLY, indent=1).encode()]), {"text": "hi"}),
        (plain({"choices": [{"message": {"content": None}}]}), {"text": ""}),
    ],
)
async def test_a_reply_is_read_in_every_form(call, response, expected):
    assert vars(await call("openrouter", response)).items() >= expected.items()


FIRST, LAST = (
    f"data: {json.dumps(d, ensure_ascii=False)}" for d in (delta("é"), delta("☃", "stop"))
)
SPREAD_OVER_LINES = "".join(
    f"data: {line}\n" for line in json.dumps(delta("é"), indent=1).split("\n")
)


@pytest.mark.parametrize(
    "content_type",
    [None, "text/event-stream", "text/event-stream; charset=ISO-8859-1", "application/json"],
)
@pytest.mark.parametrize(
    "body",
    [
        pytest.param(f"{FIRST}\n\n{LAST}", id="no line end after the last event"),
        pytest.param(f"{FIRST}\n{LAST}\ndata: [DONE]\n", id="no blank lines"),
        pytest.param(f"{FIRST}\r\r{LAST}\r\r", id="carriage returns"),
        pytest.param(f"{SPREAD_OVER_LINES}\n{LAST}\n\n", id="one chunk on many lines"),
        pytest.param(f"\n: hi\n\nid: 1\n{FIRST}\n\ndata:\n\n\n{LAST}\n\n", id="empty events"),
        pytest.param(
            "\n \n" + json.dumps({"choices": [{"message": {"content": "é☃"}}]}), id="plain"
        ),
    ],
)
async def test_a_reply_is_read_whatever_its_framing_and_content_type(call, body, content_type):
    headers = {"Content-Type": content_type} if content_type else {}
    byte_by_byte = [bytes([byte]) for byte in body.encode()]
    assert (await call("openrouter", Raw(byte_by_byte, headers=headers))).text == "é☃"


@pytest.mark.parametrize("response", [streamed("x" * 2000), plain({"content": "x" * 2000})])
async def test_a_reply_over_the_size_limit_is_refused(call, monkeypatch, response):
    monkeypatch.setattr(responses, "MAX_RESPONSE_BYTES", 1000)
    with pytest.raises(CallRefused, match="the reply is over"):
        await call("openrouter", response)


OVERFLOW = "This model's maximum context length is 4096 tokens. However, you requested 17000 tokens"


@pytest.mark.parametrize(
    ("response", "kind", "message"),
    [
        *(
            (error(status, "later"), Unavailable, "later")
            for status in (408, 409, 429, 500, 503, 529)
        ),
        (None, Unavailable, "disconnected"),
        (sse(delta("half"), done=False), Unavailable, "broke off"),
        (Raw([f"{FIRST}\n\n{LAST[:-9]}".encode()]), Unavailable, "broke off"),
        (error(500, "no", {"x-should-retry": "false"}), CallRefused, "no"),
        (error(429, "Request too large for gpt-5 on tokens per min"), PromptTooLong, "too large"),
        (
            error(400, "max_tokens=16000 cannot be greater than max_model_len=4096"),
            PromptTooLong,
            "4096",
        ),
        (error(403, "Flagged", metadata={"reasons": ["violence"]}), ContentRefused, "violence"),
        (error(403, "No", metadata={"error_type": "refusal"}), ContentRefused, "No"),
        (error(400, "Filtered", code="content_filter"), ContentRefused, "Filtered"),
        (
            error(
                400,
                "Provider returned error",
                metadata={"raw": json.dumps({"error": {"message": OVERFLOW}})},
            ),
            PromptTooLong,
            "4096 tokens",
        ),
        (
            error(400, "Provider returned error", metadata={"raw": "credit balance is low"}),
            RunError,
            "out of credit",
        ),
        (sse(": still here", done=False), Unavailable, "broke off"),
        (
            sse({"choices": [{"delta": {"content": "a"}, "message": None}]}, done=False),
            Unavailable,
            "broke off",
        ),
        (Raw([]), Unavailable, "broke off"),
        (Raw([b"<html>Welcome</html>"]), Unreachable, "not a chat reply"),
        (Raw([b"<html>Bad gateway</html>"], 502), Unavailable, "502"),
        (error(401, f"Incorrect API key: {KEY}"), RunError, "refused the key"),
        (error(403, "no"), RunError, "refused the key"),
        (error(404, "no such model"), RunError, "has no model"),
        (error(429, "quota", type="insufficient_quota"), RunError, "out of credit"),
        (error(402, "pay"), RunError, "out of credit"),
        (error(402, "in flight", {"Retry-After": "1"}), Unavailable, "in flight"),
        (error(200, "upstream", code=502), Unavailable, "upstream"),
        (error(200, "no", code="401"), RunError, "refused the key"),
        (
            sse(delta("a"), {"choices": [{"error": {"code": "server_error", "message": "mid"}}]}),
            Unavailable,
            "mid",
        ),
        (sse(delta("a", "error")), Unavailable, "ended in an error"),
        (
            plain([{"error": {"code": 400, "message": "API key not valid"}}], 400),
            RunError,
            "refused the key",
        ),
        (
            plain([{"error": {"code": 400, "message": "Unknown name"}}], 400),
            CallRefused,
            "Unknown name",
        ),
        (
            plain({"object": "error", "message": OVERFLOW, "code": 400}, 400),
            PromptTooLong,
            "does not fit",
        ),
        (
            sse({"object": "error", "message": OVERFLOW, "type": "BadRequestError"}),
            PromptTooLong,
            "does not fit",
        ),
        (
            error(400, "too big", type="exceed_context_size_error", n_ctx=2048),
            PromptTooLong,
            "does not fit",
        ),
    ],
)
async def test_each_error_response_raises_the_matching_exception(call, response, kind, message):
    with pytest.raises(kind, match=message) as refusal:
        await call("openrouter", response)
    assert KEY not in str(refusal.value)


async def test_the_wait_is_the_one_that_the_server_asks_for(call):
    date = email.utils.formatdate(time.time() + 3600, usegmt=True)
    for headers, wait in (
        ({"retry-after-ms": "250", "Retry-After": "9"}, 0.25),
        ({"Retry-After": "9"}, 9),
        ({"Retry-After": date}, pytest.approx(3600, abs=60)),
        ({"Retry-After": "soon"}, None),
    ):
        with pytest.raises(Unavailable) as outage:
            await call("openai", error(429, "slow down", headers))
        assert outage.value.wait == wait


async def test_keep_alive_comments_do_not_defeat_the_timeout(call):
    endless = (time.sleep(0.02) or b": still here\n\n" for _ in range(500))
    with pytest.raises(Unavailable, match=r"no whole reply within 0\.3 s"):
        await call("openrouter", Raw(endless), timeout=0.3)


async def test_more_than_a_hundred_calls_can_be_open_at_once(server):
    barrier = threading.Barrier(110, timeout=60)
    server.script = lambda _: str(barrier.wait())
    model = HttpModel(routes_for(Models(names=("x",), base_url=server.url))["x"], 90)
    replies = await asyncio.gather(*(model.complete(REQUEST) for _ in range(110)))
    await model.close()
    assert len({reply.text for reply in replies}) == 110


async def test_openrouter_lists_prices_per_token_as_strings(call, server):
    server.listing = plain(
        {"data": [{"id": "a/b", "pricing": {"prompt": "0.000002", "completion": "0.00001"}}]}
    )
    assert (await call("openrouter", request=None))[:2] == pytest.approx((2, 10))


def anthropic_stream(*last):
    counts = {"input_tokens": 5, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 100}
    return sse(
        "event: message_start",
        {"type": "message_start", "message": {"usage": counts | {"output_tokens": 1}}},
        {"type": "ping"},
        {"type": "something_new", "content": 3},
        {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "hm"}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "hi"}},
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 4}},
        *last,
        done=False,
    )


async def test_anthropic_has_its_own_request_and_cumulative_usage(call, server):
    end = {
        "type": "message_delta",
        "delta": {"stop_reason": "max_tokens"},
        "usage": {"output_tokens": 9},
    }
    reply = await call("anthropic", anthropic_stream(end))
    assert (reply.text, reply.reasoning, reply.truncated) == ("hi", "hm", True)
    assert (reply.input_tokens, reply.output_tokens) == (125, 9)
    assert server.paths == ["/v1/messages"]
    assert (
        server.headers[0].items() >= {"x-api-key": KEY, "anthropic-version": "2023-06-01"}.items()
    )
    messages = [{"role": "user", "content": "hello"}]
    assert server.bodies == [
        {
            "model": "a/b:nitro",
            "stream": True,
            "system": "be brief",
            "messages": messages,
            "max_tokens": 777,
        }
    ]


async def test_anthropic_errors_can_follow_a_200(call):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    with pytest.raises(Unavailable, match="Overloaded"):
        await call("anthropic", anthropic_stream(overloaded))


def held_open(raw):
    yield from raw.chunks
    time.sleep(20)


async def test_a_reply_ends_at_its_last_event_though_the_connection_stays_open(call, monkeypatch):
    end = {"type": "message_delta", "delta": {"stop_reason": "refusal"}}
    stop = anthropic_stream(end, {"type": "message_stop"})
    monkeypatch.setattr(client, "_USAGE_SECONDS", 100)
    async with asyncio.timeout(15):
        assert (await call("openai", Raw(held_open(streamed("hi"))))).output_tokens == 50
        assert (await call("anthropic", Raw(held_open(stop)))).refused
        monkeypatch.setattr(client, "_USAGE_SECONDS", 0.1)
        no_usage = sse(delta("hi", "stop"), done=False)
        assert (await call("openai", Raw(held_open(no_usage)))).text == "hi"
        pings = (time.sleep(0.02) or b'data: {"type": "ping"}\n\n' for _ in range(1000))
        assert (await call("openai", Raw(itertools.chain(no_usage.chunks, pings)))).text == "hi"


async def test_a_huge_reply_is_refused_and_says_the_limit(call):
    [whole] = sse(delta("x" * 45_000_000, "stop"), done=False).chunks
    pieces = (whole[n : n + 65536] for n in range(0, len(whole), 65536))
    with pytest.raises(ContentRefused, match="over 2,000,000 characters"):
        await call("openai", Raw(pieces))


async def test_azures_url_keeps_its_version_and_gets_its_own_header(server, monkeypatch):
    monkeypatch.setenv("RSI_API_KEY", KEY)
    typed = f"{server.url}/deployments/o3/chat/completions?api-version=2025-01-01-preview"
    models = Models(**convert_known(Models, {"model": "o3", "base_url": typed}))
    model = HttpModel(routes_for(models)["o3"], 30)
    await model.complete(REQUEST)
    await model.close()
    assert server.paths == ["/v1/deployments/o3/chat/completions?api-version=2025-01-01-preview"]
    assert server.headers[0]["api-key"] == KEY
    with pytest.raises(UsageError, match="no key"):
        convert_known(Models, {"base_url": f"{server.url}?key={KEY}"})


def test_a_socks_proxy_is_taken_and_an_unknown_one_is_named(monkeypatch):
    [route] = routes_for(Models(names=("x",), base_url="http://model.invalid")).values()
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    assert HttpModel(route, 1)._new_client().base_url.host == "model.invalid"
    monkeypatch.setenv("ALL_PROXY", "socks4://me:secret@127.0.0.1:9")
    with pytest.raises(RunError, match="proxy") as refusal:
        HttpModel(route, 1)._new_client()
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "level"),
    [
        ("ollama/qwen3:0.6b", "ok"),
        ("ollama/qwen3:32b", "warning"),
        ("ollama/qwen3", "warning"),
        ("ollama/llama3", "ok"),
        ("anthropic/claude-last", "ok"),
        ("openrouter/qwen3:0.6b", "error"),
    ],
)
async def test_doctor_reads_every_page_matches_names_exactly_and_checks_the_key(
    server, monkeypatch, name, level
):
    def listing(path):
        if path.endswith("/key"):
            return error(401, "No such key")
        if "after_id=b" in path:
            return plain({"data": [{"id": "claude-last-20260101"}], "has_more": False})
        names = [{"id": "qwen3:0.6b"}, {"id": "llama3:latest"}]
        return plain({"data": names, "has_more": True, "last_id": "b"})

    provider, server.listing = name.partition("/")[0], listing
    monkeypatch.setitem(PROVIDERS, provider, PROVIDERS[provider]._replace(url=server.url))
    monkeypatch.setenv(PROVIDERS[provider].key_variable or "UNUSED", KEY)
    assert [each.level async for each in doctor._endpoints(Models(names=(name,)))] == [level]


def test_no_part_of_the_key_shows_in_a_reply_that_is_still_arriving(monkeypatch):
    monkeypatch.setenv("RSI_API_KEY", KEY)
    model = HttpModel(routes_for(Models(names=("x",), base_url="http://localhost:1"))["x"], 1)
    for length in range(1, len(KEY) + 1):
        shown = model.tail(Stream(text=["Your key: ", *KEY[:length]]))
        assert shown in ("Your key: ", "Your key: [key]")


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (sse(), Unavailable),
        (sse(delta("half", "abort")), Unavailable),
        (sse(delta("half"), delta("", "insufficient_system_resource")), Unavailable),
        (error(500, "Context size has been exceeded."), PromptTooLong),
    ],
)
async def test_a_reply_that_the_server_gave_up_on_is_not_taken_as_whole(call, response, kind):
    with pytest.raises(kind):
        await call("ollama", response)
