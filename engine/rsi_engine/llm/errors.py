"""Turns a provider's error response into an exception that says whether to retry or stop."""

import email.utils
import math
import re
import time
from collections.abc import Mapping
from typing import Any

from rsi_engine.llm.messages import CallRefused
from rsi_engine.llm.providers import ModelEndpoint
from rsi_engine.util.errors import RunError

_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_(error|hard)", re.I)
_BAD_KEY = re.compile(r"api.key.(not.valid|invalid|expired)|(invalid|valid).(x-)?api.key", re.I)
_TOO_LONG = re.compile(
    r"(?i)context.(length|size|window|limit)|too (long|many tokens)|input token count"
    r"|max_(completion_)?tokens.*(too large|exceed|maximum|at most|less than|>)"
)
_STATUS_OF_TYPE = {
    **dict.fromkeys(["invalid_request_error", "BadRequestError", "context_length_exceeded"], 400),
    "authentication_error": 401,
    "permission_error": 403,
    **dict.fromkeys(["not_found_error", "model_not_found"], 404),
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


def find_error(body: Any) -> Any:
    """Returns the error inside a response body or a streamed chunk, or None if it has none."""
    if isinstance(body, list) and body:
        return find_error(body[0])
    if not isinstance(body, dict):
        return None
    if body.get("object") == "error":
        return body
    if choices := body.get("choices"):
        if error := find_error(choices):
            return error
        if choices[0].get("finish_reason") == "error":
            return "the reply ended in an error"
    return body.get("error") or None


def classify(
    route: ModelEndpoint, status: int, error: Any, headers: Mapping[str, str]
) -> Exception:
    """Returns `Unavailable` to retry, `CallRefused` to skip this prompt, or `RunError` to stop."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = " ".join(route.redact(str(fields.get("message") or "")).split())[:300].rstrip(".")
    labels = [str(fields.get(name)) for name in ("code", "type")]
    if status == 200:  # An error inside a successful response names its own status.
        known = (int(it) if it.isdecimal() else _STATUS_OF_TYPE.get(it) for it in labels)
        status = next(filter(None, known), 500)
    details, wait = " ".join([message, *labels]), _retry_after(headers)
    cause = f"{status}: {message}" if message else f"status {status}"

    if _OUT_OF_CREDIT.search(details) or (status == 402 and wait is None):
        return RunError(f"The account for {route.name} is out of credit ({cause}). Top it up.")
    if status in (402, 408, 409, 429) or (status >= 500 and "exceed_context" not in details):
        return Unavailable(cause, wait)
    if status in (401, 403) or _BAD_KEY.search(details):
        variable = route.provider.key_variable or "the server's settings"
        return RunError(f"{route.name} refused the key ({cause}). Check {variable}.")
    if status in (404, 405) or status < 400:
        where = route.provider.url
        return RunError(f"{where} has no model {route.model} ({cause}). Check the name and URL.")
    if status == 413 or _TOO_LONG.search(details):
        return PromptTooLong(f"the prompt does not fit {route.name} ({cause})")
    return CallRefused(f"{route.name} refused the request ({cause})")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        text = headers.get(header, "")
        try:
            seconds = float(text) * unit
        except ValueError:
            if not (date := email.utils.parsedate_tz(text)):
                continue
            seconds = email.utils.mktime_tz(date) - time.time()
        if math.isfinite(seconds):
            return max(0.0, seconds)
    return None
