"""Turns a provider's error response into an exception that says whether to retry or stop."""

import contextlib
import email.utils
import json
import math
import re
import time
from collections.abc import Mapping
from typing import Any

from rsi_engine.models.messages import CallRefused, ContentRefused
from rsi_engine.models.transport.providers import ModelEndpoint
from rsi_engine.util.errors import RunError

_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_(error|hard)", re.I)
_FLAGGED = re.compile(
    r"content_filter|content_policy_violation|invalid_prompt|bio_policy|\brefusal$"
)
_FILTERED = re.compile(r"(?i)blocked by content filter")
_UNSUPPORTED = re.compile(
    r"(?i)unsupported|unknown|unrecogni[sz]ed|deprecated|not (support|permit|allow)|may only be"
)
_BAD_KEY = re.compile(r"api.key.(not.valid|invalid|expired)|(invalid|valid).(x-)?api.key", re.I)
_TOO_LONG = re.compile(
    r"(?i)context.(length|size|window|limit)|too (long|many tokens)|input token count"
    r"|request too large|max_(completion_|output_)?tokens|max_model_len|token_limit_exceeded"
)
_NEVER_FITS = re.compile(r"(?i)request too large|exceed_context|context size has been exceeded")
_BROKEN_OFF = ("abort", "insufficient_system_resource")
_REPLACEMENTS = {
    "max_tokens": "max_completion_tokens",
    "max_completion_tokens": "max_tokens",
    "temperature": None,
    "stream": None,
    "stream_options": None,
    "prompt_cache_options": None,
}
"""Gives the field to send in place of one that a server refuses, or None to do without."""
_REPLACEABLE_FIELD = re.compile(rf"\b({'|'.join(_REPLACEMENTS)})\b")
CHAT_API = "chat/completions"
_NEEDS_RESPONSES = re.compile(
    r"(?i)v1/responses|not supported in (the )?v1/chat/completions|chatCompletion operation"
)
# Claude's models differ in how thinking is turned off, and some always think.
_NEXT_EFFORT = {"disabled": "between_tools", "between_tools": "low"}
_REFUSED_THINKING = re.compile(r"thinking\W+type\W+(disabled|between_tools)")
_SHARED_CONTEXT = re.compile(r"(?i)context size has been exceeded")
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "BadRequestError": 400,
    "context_length_exceeded": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
}


class Unavailable(Exception):
    """The call failed, but a retry may work. `wait` is the delay that the server asked for."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class Unreachable(Unavailable):
    """No connection could be made, or what answered is not a model server."""


class PromptTooLong(CallRefused):
    """The prompt plus the tokens reserved for the reply exceed the model's context."""


class ContextFull(PromptTooLong):
    """llama.cpp's context is full, which all of the calls that it is working on share."""


class FieldRefused(CallRefused):
    """The server does not take one field of the request, which it can do without."""

    def __init__(self, message: str, field: str, replacement: str | None) -> None:
        super().__init__(message)
        self.field = field
        self.replacement = replacement


def find_error(body: Any) -> Any:
    """Returns the error inside a response body or a streamed chunk, or None if it has none."""
    if isinstance(body, list) and body:
        return find_error(body[0])
    if not isinstance(body, dict):
        return None
    if body.get("object") == "error" or (body.get("type") == "error" and "message" in body):
        return body
    if body.get("type") == "response.failed":
        return find_error(body["response"]) or "the reply ended in an error"
    choices = body.get("choices")
    if choices:
        error = find_error(choices)
        if error:
            return error
        reason = choices[0].get("finish_reason")
        if reason == "error":
            return "the reply ended in an error"
        if reason in _BROKEN_OFF:
            return f"the reply ended in an error: {reason}"
    return body.get("error") or None


def classify(
    route: ModelEndpoint, status: int, error: Any, headers: Mapping[str, str]
) -> Exception:
    """Returns `Unavailable` to retry, `CallRefused` to skip this prompt, or `RunError` to stop."""
    fields = _as_fields(error)
    message, labels = _read(fields)
    message = " ".join(route.redact(message).split())[:400].rstrip(".")
    if status == 200:  # An error inside a successful response names its own status.
        status = _status_named_by(labels)
    details = " ".join([message, *labels])
    wait = _retry_after(headers)
    if wait is None:
        wait = _retry_delay(fields)
    cause = f"{status}: {message}" if message else f"status {status}"

    if _OUT_OF_CREDIT.search(details) or (status == 402 and wait is None):
        return RunError(f"The account for {route.name} is out of credit ({cause}). Top it up.")
    if any(map(_FLAGGED.search, labels)) or _FILTERED.search(message):
        return ContentRefused(f"{route.name} refused the prompt ({cause})")
    # A request that is over a rate limit all by itself would be refused however long we waited.
    is_too_large = bool(_NEVER_FITS.search(details))
    if _is_worth_retrying(status, headers) and not is_too_large:
        return Unavailable(cause, wait)
    if status in (401, 403) or _BAD_KEY.search(details):
        variable = route.provider.key_variable or "the server's settings"
        return RunError(f"{route.name} refused the key ({cause}). Check {variable}.")
    if route.provider.api == "openai" and _NEEDS_RESPONSES.search(message):
        return FieldRefused(f"{route.name} is no chat model ({cause})", CHAT_API, "responses")
    if status in (404, 405) or status < 400:
        where = route.provider.url
        return RunError(f"{where} has no model {route.model} ({cause}). Check the name and URL.")
    named = _REPLACEABLE_FIELD.search(f"{fields.get('param')} {message}")
    if named and _UNSUPPORTED.search(details):
        words = f"{route.name} does not take {named[0]} ({cause})"
        return FieldRefused(words, named[0], _REPLACEMENTS[named[0]])
    thinking = _REFUSED_THINKING.search(message)
    if thinking:
        words = f"{route.name} cannot do without thinking ({cause})"
        return FieldRefused(words, thinking[1], _NEXT_EFFORT[thinking[1]])
    if _SHARED_CONTEXT.search(details):
        return ContextFull(f"the prompt does not fit {route.name} ({cause})")
    if status == 413 or is_too_large or _TOO_LONG.search(details):
        return PromptTooLong(f"the prompt does not fit {route.name} ({cause})")
    return CallRefused(f"{route.name} refused the request ({cause})")


def _as_fields(error: Any) -> dict[str, Any]:
    return error if isinstance(error, dict) else {"message": error}


def _read(fields: dict[str, Any]) -> tuple[str, list[str]]:
    """Returns an error's message and its codes, with those of any provider behind OpenRouter."""
    message = str(fields.get("message") or "")
    labels = [str(fields.get("code")), str(fields.get("type"))]
    metadata = fields.get("metadata")
    if not isinstance(metadata, dict):
        return message, labels
    labels += [str(metadata.get("error_type")), str(metadata.get("provider_code"))]
    reasons = metadata.get("reasons")  # They are given when moderation has flagged the prompt.
    if isinstance(reasons, list):
        labels.append("content_policy_violation")
        return f"{message}: {', '.join(map(str, reasons))}", labels
    raw = metadata.get("raw")
    if not raw:
        return message, labels
    with contextlib.suppress(ValueError, TypeError):
        raw = json.loads(raw)
    inner_message, inner_labels = _read(_as_fields(find_error(raw) or raw))
    return f"{message}: {inner_message}", labels + inner_labels


def _status_named_by(labels: list[str]) -> int:
    """Returns the HTTP status that an error's codes stand for, or 500 if none of them is known."""
    for label in labels:
        status = int(label) if label.isdecimal() else _STATUS_OF_TYPE.get(label)
        if status:
            return status
    return 500


def _is_worth_retrying(status: int, headers: Mapping[str, str]) -> bool:
    advice = headers.get("x-should-retry")
    if advice in ("true", "false"):
        return advice == "true"
    return status in (402, 408, 409, 429) or status >= 500


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds that the server asks us to wait, which it gives as a number or a date."""
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        text = headers.get(header, "")
        try:
            seconds = float(text) * unit
        except ValueError:
            date = email.utils.parsedate_tz(text)
            if date is None:
                continue
            seconds = email.utils.mktime_tz(date) - time.time()
        if math.isfinite(seconds):
            return max(0.0, seconds)
    return None


def _retry_delay(fields: dict[str, Any]) -> float | None:
    """Returns the wait that Google asks for in the body of an error, as `"retryDelay": "44s"`."""
    details = fields.get("details")
    for detail in details if isinstance(details, list) else ():
        delay = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)s", str(_as_fields(detail).get("retryDelay")))
        if delay:
            return float(delay[1])
    return None
