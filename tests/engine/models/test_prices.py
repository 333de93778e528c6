"""Checks how calls ask for caching and reasoning, and what they are then charged."""

import genai_prices
import pytest

from rsi_engine.config.spec import Models
from rsi_engine.launching.planning import make_plan
from rsi_engine.models.messages import Request
from rsi_engine.models.transport.apis.registry import FORMATS
from rsi_engine.models.transport.providers import PROVIDERS, routes_for
from rsi_engine.runs import events
from rsi_engine.util.errors import UsageError
from support import inprocess
from support.model_server import plain, streamed

EPHEMERAL = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture(autouse=True)
def _keys(monkeypatch, server):
    for name, provider in PROVIDERS.items():
        monkeypatch.setenv(provider.key_variable or "UNUSED", "sk-test-0123456789")
        monkeypatch.setitem(PROVIDERS, name, provider._replace(url=server.url))


def body(model, **more):
    [route] = routes_for(Models(names=(model,), prices=((1, 1),))).values()
    return FORMATS[route.provider.api].body(route, Request("", "stable, new", 16_000, **more))


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("openai/gpt-5", "minimal", {"reasoning_effort": "minimal"}),
        ("gemini/x", "none", {"reasoning_effort": "none"}),
        ("ollama/x", "high", {"reasoning_effort": "high"}),
        ("openrouter/a/b", "low", {"reasoning": {"effort": "low"}}),
        ("anthropic/claude-opus-4-6", "none", {"thinking": {"type": "disabled"}}),
        (
            "anthropic/claude-sonnet-5-5",
            "minimal",
            {
                "thinking": {"type": "adaptive", "display": "summarized"},
                "output_config": {"effort": "low"},
            },
        ),
        (
            "anthropic/claude-haiku-4-5-20251001",
            "high",
            {"thinking": {"type": "enabled", "budget_tokens": 12_000}},
        ),
    ],
)
def test_effort_is_sent_in_each_providers_own_form(model, effort, expected):
    assert body(model, effort=effort) == body(model) | expected


@pytest.mark.parametrize(
    ("model", "mark"),
    [
        ("anthropic/claude-sonnet-5-5", EPHEMERAL),
        ("openrouter/anthropic/claude-sonnet-5.5", EPHEMERAL),
        ("openai/gpt-5.6", {"prompt_cache_breakpoint": {"mode": "explicit"}}),
        ("openai/gpt-5", None),
        ("gemini/x", None),
    ],
)
def test_caching_is_asked_for_only_where_it_must_be(model, mark):
    blocks = mark and [{"type": "text", "text": "stable,"} | mark, {"type": "text", "text": " new"}]
    assert body(model, cache_points=(7,))["messages"][-1]["content"] == (blocks or "stable, new")


@pytest.mark.parametrize(("price", "dollars"), [("10,20,1", 0.00128), ("10,20", 0.002)])
async def test_cached_input_has_its_own_price(hill, server, price, dollars):
    server.script = [streamed("No.", prompt_tokens_details={"cached_tokens": 80})]
    state = await inprocess.run(hill, server=server, price=price, proposals=1, max_repairs=0)
    assert state.usage.total.dollars == pytest.approx(dollars)


async def test_dollars_hold_for_a_well_known_model_with_no_price_given(hill, server):
    usage = {
        "input_tokens": 100,
        "cache_creation_input_tokens": 2000,
        "cache_read_input_tokens": 5000,
    }
    server.script = [
        plain(
            {
                "type": "message",
                "content": [{"text": "No."}],
                "usage": usage | {"output_tokens": 900},
            }
        )
    ]
    state = await inprocess.run(
        hill, model="anthropic/claude-haiku-4-5", dollars=0.02, max_repairs=0
    )
    counts = {"cache_write_tokens": 2000, "cache_read_tokens": 5000, "output_tokens": 900}
    listed = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=7100, **counts), "claude-haiku-4-5"
    )
    each = (await inprocess.logged("run", events.Replied))[0].dollars
    assert each == pytest.approx(float(listed.total_price))
    assert 0.02 <= state.usage.total.dollars < 0.02 + each
    stable = {str(sent["messages"][0]["content"][0]) for sent in server.bodies}
    assert len(stable) == 1 and "ephemeral" in stable.pop()
    with pytest.raises(UsageError, match="price of openai/no-such-model is unknown"):
        make_plan(str(hill), {"model": "openai/no-such-model", "dollars": 1})
