"""Reads what a coding agent printed: its answer, its cost if it gave one, and any error."""

import contextlib
import json
import math
import re
from typing import Any, NamedTuple

from rsi_engine.models.transport.apis.messages import ANTHROPIC_INPUT_COUNTS

_OUTAGE = re.compile(
    r"(?i)(usage|rate|session|weekly)[ _-]?limit|hit your .{0,20}limit|limit (reached|exceeded)"
    r"|quota.(exceeded|exhausted)|(exceeded|exhausted|insufficient).{0,30}quota"
    r"|too many requests|overloaded|resource.exhausted"
    r"|\b(status|code|error|http\S*)\W{1,4}(429|529|50[23])\b|bad gateway|service unavailable"
    r"|connection (error|refused|reset)|ECONN|ENOTFOUND|stream disconnected"
)
_OWN_LIMIT = re.compile(r"(?i)disk quota|\b(recursion|turns?|time|memory|size|context) limit")
_REFUSED = re.compile(
    r"(?i)not (logged|signed) in|please (run )?/?log ?in|invalid api.key|unauthori[sz]ed"
    r"|authentication.?(failed|error|required)|api.key.not.valid|credit balance|auth method"
)
# An answer may be about rate limits or logins, so with exit status 0 it must read as an error.
_ERROR_AS_ANSWER = re.compile(
    r"(?im)^\W*(api )?error\b|limit (reached|exceeded)|(hit|reached|exceeded) your |quota exceeded"
    r"|^\W*(not (logged|signed) in|invalid api.key|credit balance)|please run /login"
)
_LITELLM_ERROR = re.compile(r"(?m)^litellm\.\w+Error\b")  # Aider prints one, and exits with 0.
_SHORT_ANSWER_CHARS = 400
_MAX_TEXT_CHARS = 200_000  # Of a longer answer, the end is kept.
_MAX_STARTS_TRIED = 5


class AgentOutput(NamedTuple):
    """Holds an agent's answer. `error` is the end of its output, if it seems to have failed."""

    text: str
    error: str
    dollars: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def is_outage(self) -> bool:
        """Says whether the error reads as a provider's rate limit or outage, which will pass."""
        return _OUTAGE.search(_OWN_LIMIT.sub("", self.error)) is not None

    @property
    def is_refused(self) -> bool:
        """Says whether the error reads as a missing login, a bad key or a lack of credit."""
        return _REFUSED.search(self.error) is not None


def read_output(stdout: str, stderr: str, *, has_failed: bool) -> AgentOutput:
    """Reads plain text, or the final JSON that Claude Code and Gemini CLI can print."""
    result = _final_object(stdout) or (_final_object(stderr) if has_failed else {})
    text = str(result.get("result") or result.get("response") or stdout).strip()[-_MAX_TEXT_CHARS:]
    stderr = stderr[-_MAX_TEXT_CHARS:]
    usage = result.get("usage")
    if not isinstance(usage, dict):
        usage = {}
    input_tokens = sum(_amount(usage.get(name)) or 0 for name in ANTHROPIC_INPUT_COUNTS)
    output_tokens = _amount(usage.get("output_tokens")) or 0
    return AgentOutput(
        text=text or stderr.strip(),
        error=_error(result, text, stderr, has_failed=has_failed),
        dollars=_amount(result.get("total_cost_usd")),
        input_tokens=int(input_tokens),
        output_tokens=int(output_tokens),
    )


def _error(result: dict[str, Any], text: str, stderr: str, *, has_failed: bool) -> str:
    """Returns the part of the output that tells of a failure, which is empty if there was none."""
    error = result.get("error")
    if isinstance(error, dict) and error.get("message"):
        return " ".join(str(error["message"]).split())
    if result.get("is_error") or error:
        return str(error or result.get("errors") or text)
    printed = list(_LITELLM_ERROR.finditer(text))
    if printed:
        return " ".join(text[printed[-1].start() :][:_SHORT_ANSWER_CHARS].split())
    if has_failed:
        endings = [text[-300:], stderr.strip()[-500:]]
        return "\n".join(filter(None, endings)) or "it printed nothing"
    if len(text) < _SHORT_ANSWER_CHARS and _ERROR_AS_ANSWER.search(text):
        return text  # Some agents report a usage limit, and exit with 0.
    return ""


def _final_object(output: str) -> dict[str, Any]:
    """Returns the JSON object that ends the output, or the result among a list of messages."""
    output = output.strip()
    starts = [line.start() for line in re.finditer(r"(?m)^[\[{]", output)]
    for start in reversed(starts[-_MAX_STARTS_TRIED:]):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(output[start:])
            messages = value if isinstance(value, list) else [value]
            objects = [each for each in messages if isinstance(each, dict)]
            results = [each for each in objects if each.get("type") == "result"]
            return (results or objects or [{}])[-1]
    return {}


def _amount(value: Any) -> float | None:
    if type(value) in (int, float) and 0 <= value < math.inf:
        return float(value)
    return None
