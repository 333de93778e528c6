"""Sorts a provider's refusals by what can be done about them."""

import email.utils
import math
import re
import time
from collections.abc import Mapping
from typing import Any

from rsi_engine.llm.messages import CallRefused
from rsi_engine.llm.providers import Route
from rsi_engine.util.errors import RunError

_EMPTY_ACCOUNT = re.compile(r"insufficient_quota|credit balance|billing_(error|hard)", re.I)
_BAD_KEY = re.compile(r"api.key.(not.valid|invalid|expired)|(invalid|valid).(x-)?api.key", re.I)
_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|too (long|many tokens)|input token count"
    r"|max_(completion_)?tokens.*(too large|exceed|maximum|at most|less than|>)",
    re.I,
)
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
    """Trying again later may work. `wait` is how long the server asked for, if it did."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class Unreachable(Unavailable):
    """Nothing that speaks the protocol answered."""


class TooLong(CallRefused):
    """The prompt, or the prompt and the room asked for the reply, does not fit."""


def error_in(body: Any) -> Any:
    """The error that a response or a streamed chunk holds, whatever its status, or None."""
    if isinstance(body, list) and body:
        return error_in(body[0])
    if not isinstance(body, dict):
        return None
    if body.get("object") == "error":
        return body
    if choices := body.get("choices"):
        if error := error_in(choices):
            return error
        if choices[0].get("finish_reason") == "error":
            return "the reply ended in an error"
    return body.get("error") or None


def classify(route: Route, status: int, error: Any, headers: Mapping[str, str]) -> Exception:
    details = error if isinstance(error, dict) else {"message": error}
    said = " ".join(route.redact(str(details.get("message") or "")).split())[:300].rstrip(".")
    labels = [str(details.get(name)) for name in ("code", "type")]
    if status == 200:
        known = (int(it) if it.isdecimal() else _STATUS_OF_TYPE.get(it) for it in labels)
        status = next(filter(None, known), 500)
    clues, wait = " ".join([said, *labels]), _asked_wait(headers)
    cause = f"{status}: {said}" if said else f"status {status}"

    if _EMPTY_ACCOUNT.search(clues) or (status == 402 and wait is None):
        return RunError(f"The account for {route.name} is out of credit ({cause}). Top it up.")
    if status in (402, 408, 409, 429) or (status >= 500 and "exceed_context" not in clues):
        return Unavailable(cause, wait)
    if status in (401, 403) or _BAD_KEY.search(clues):
        variable = route.provider.key_variable or "the server's settings"
        return RunError(f"{route.name} refused the key ({cause}). Check {variable}.")
    if status in (404, 405) or status < 400:
        where = route.provider.url
        return RunError(f"{where} has no model {route.model} ({cause}). Check the name and URL.")
    if status == 413 or _TOO_LONG.search(clues):
        return TooLong(f"the prompt does not fit {route.name} ({cause})")
    return CallRefused(f"{route.name} refused the request ({cause})")


def _asked_wait(headers: Mapping[str, str]) -> float | None:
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
