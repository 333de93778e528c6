"""Chooses how many tokens a reply may have: more after a cut-off, and fewer after a refusal."""

from collections.abc import Callable
from typing import NamedTuple

from rsi_engine.config.spec import FIRST_REPLY_TOKENS
from rsi_engine.models.billing.cost_limiter import estimate_tokens
from rsi_engine.models.messages import Request
from rsi_engine.models.prompt import Prompt
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter

PromptWriter = Callable[[bool], Prompt]  # It is told whether the prompt has to be brief.
_FIRST_WHEN_HOSTED = 64_000  # Hosted models think by default, and that counts as part of a reply.
_MOST_TOKENS = 128_000
_RISE = 4
_FEWEST_TOKENS = 500


class _Fit(NamedTuple):
    """Holds the sizes of a request that a model took, after it had refused a larger one."""

    prompt_tokens: int
    reply_tokens: int


class ReplyLimit:
    """Holds what is known of how long one model's replies may be."""

    def __init__(self, writer: EventWriter[SearchState], model: str, *, is_hosted: bool) -> None:
        self._writer = writer
        self._model = model
        self._given = writer.state.spec.models.max_tokens
        self._first = _FIRST_WHEN_HOSTED if is_hosted else FIRST_REPLY_TOKENS
        self._most = _MOST_TOKENS
        self._fit: _Fit | None = None

    def for_prompt(self, prompt: str) -> int:
        """Returns the limit to ask for first."""
        wanted = self._wanted()
        if self._fit is None:
            return wanted
        # A shorter prompt than the one that had to shrink leaves more room for its reply.
        spare_tokens = max(self._fit.prompt_tokens - estimate_tokens(prompt), 0)
        return min(self._fit.reply_tokens + spare_tokens, wanted)

    def smaller(self, request: Request, prompt: PromptWriter) -> Request | None:
        """Returns what to send in place of a request that was too long, if anything is left."""
        half = request.max_tokens // 2
        if self._given is None and request.max_tokens > FIRST_REPLY_TOKENS:
            self._most = min(self._most, max(half, FIRST_REPLY_TOKENS))
            return request._replace(max_tokens=self._most)
        if self._fit and request.max_tokens > self._fit.reply_tokens:
            return request._replace(max_tokens=self._fit.reply_tokens)
        brief = prompt(True)
        if brief.text != request.prompt:
            return request._replace(prompt=brief.text, cache_points=brief.cache_points)
        return request._replace(max_tokens=half) if half >= _FEWEST_TOKENS else None

    def answered(self, request: Request, first_limit: int) -> None:
        """Learns from a request that the model took, and says if the limit has moved."""
        limit = request.max_tokens
        if limit < min(first_limit, self._wanted()) and (self._given or limit < FIRST_REPLY_TOKENS):
            if self._fit is None or limit < self._fit.reply_tokens:
                self._writer.notice(f"{self._model} has room for {limit} reply tokens.")
            self._fit = _Fit(estimate_tokens(request.prompt), limit)
        text = (
            f"A reply of {self._model} was cut off, so the next may have {self._wanted():,} tokens."
        )
        has_risen = self._fit is None and self._wanted() > first_limit
        if has_risen and text not in self._writer.state.engine.notices:
            self._writer.notice(text)

    def _wanted(self) -> int:
        if self._given:
            return self._given
        usage = self._writer.state.usage.by_model.get(self._model)
        cut_off = usage.longest_cut_off if usage else 0
        return min(max(self._first, _RISE * cut_off), self._most)
