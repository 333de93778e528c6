"""Says, before a model's first call, what its calls will cost and whether its replies can fit."""

import os
import re

from rsi_engine.config.rates import Tokens
from rsi_engine.config.spec import FIRST_REPLY_TOKENS
from rsi_engine.models.billing.cost_limiter import estimate_tokens, rewrite_fits, rewrite_tokens
from rsi_engine.models.billing.prices import ListedPrice, Price
from rsi_engine.models.messages import Request
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter

_AGENT_NOTICE = "The agent runs outside the sandbox, as you, in a scratch copy."
_CLAUDE = re.compile(r"\s*(\S*/)?claude\b")
_BILLS_THE_API = (
    "ANTHROPIC_API_KEY is set, so Claude Code bills that key, and not your login. To use the "
    "login, begin --agent with `env -u ANTHROPIC_API_KEY`."
)


def announce(
    writer: EventWriter[SearchState], model: str, price: Price | None, request: Request
) -> None:
    """Tells the user what calls like this first one will cost, and warns if a reply may not fit."""
    if request.job:
        _notice_once(writer, _AGENT_NOTICE)
        if os.environ.get("ANTHROPIC_API_KEY") and _CLAUDE.match(
            str(writer.state.spec.models.agent)
        ):
            writer.warn(_BILLS_THE_API)
        return
    state = writer.state
    tokens = estimate_tokens(request.system, request.prompt)
    _notice_once(writer, _describe_cost(model, price, tokens, request.max_tokens))
    if not rewrite_fits(state):
        limit = state.spec.models.max_tokens or FIRST_REPLY_TOKENS
        then = "Use --operators edit" if state.spec.operators else "Only edits are asked for"
        writer.warn(
            f"The program is about {rewrite_tokens(state):,} tokens long, so a rewrite "
            f"may not fit in --max-tokens {limit}. {then}."
        )
    needed = tokens + request.max_tokens
    context = price.context_tokens if isinstance(price, ListedPrice) else None
    if state.spec.models.max_tokens and context and needed > context:
        writer.warn(
            f"A prompt and --max-tokens come to about {needed:,} tokens, and {model} has room "
            f"for {context:,}, so a long reply cannot fit."
        )


def _notice_once(writer: EventWriter[SearchState], text: str) -> None:
    if text not in writer.state.engine.notices:
        writer.notice(text)


def _describe_cost(model: str, price: Price | None, tokens: int, max_tokens: int) -> str:
    size = f"A call to {model} sends about {tokens:,} tokens"
    if price is None:
        return f"{size}. Its price is not known beforehand."
    least = price.cost(Tokens(tokens, 0))
    most = price.cost(Tokens(tokens, max_tokens))
    if not most:
        return f"{size}, and is free."
    longest = f"a reply of {max_tokens:,} tokens (--max-tokens)"
    return f"{size}. It costs about ${least:.2g} to send, and ${most:.2g} with {longest}."
