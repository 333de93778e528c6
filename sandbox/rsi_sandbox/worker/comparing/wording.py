"""Says in one line how a case tells the two versions apart."""

from rsi_sandbox.worker.common.errors import clean_text
from rsi_sandbox.worker.comparing.differences import Difference, Seen

_MAX_STEPS = 6
_MAX_VALUE_CHARS = 120
_MAX_CHARS = 900
_SHARING = {
    "argument": "now returns a value that shares memory with an argument",
    "result": "now returns a value that shares memory with an earlier result",
    "overwrites": "now changes a result that an earlier call returned",
}


def sentence(start: Seen, candidate: Seen, difference: Difference) -> str:
    """Returns a line such as "`f([])` gave `0`, and now raises TypeError"."""
    steps = start["steps"][: difference.step + 1 or None]
    line = f"`{call_text(steps)}` {_contrast(steps[-1], candidate, difference)}"
    return clean_text(" ".join(line.splitlines()))[:_MAX_CHARS]


def call_text(steps: list[Seen]) -> str:
    """Writes the steps of a case as statements."""
    earlier = [
        f"{step['variable']} = {step['call']}" if "variable" in step else step["call"]
        for step in steps[:-1]
    ]
    if len(earlier) > _MAX_STEPS:
        earlier[2:-2] = [f"({len(earlier) - 4} more calls)"]
    return "; ".join([*earlier, steps[-1]["call"]])


def _contrast(was: Seen, candidate: Seen, difference: Difference) -> str:
    if "ended" in candidate:
        ending = "ends the process"
        if candidate["ended"] == "hung":
            ending = f"does not return within {candidate['seconds']:.0f} s"
        return f"{_did(was)}, and now {ending}"
    now = candidate["steps"][difference.step]
    if difference.aspect == "sharing":
        return _SHARING[difference.path]
    if difference.aspect == "ending":
        return f"{_did(was)}, and now {_does(now)}"
    detail = f" ({difference.detail})" if difference.detail else ""
    if difference.aspect == "arguments":
        before, after = _excerpts(was.get("shown_arguments", ""), now.get("shown_arguments", ""))
        if before == after:
            return f"now leaves its arguments in another state{detail}"
        return f"left its arguments as `{before}`, and now leaves them as `{after}`"
    before, after = _excerpts(was["shown"], now["shown"])
    if before == after:
        return f"gave `{before}`, and now gives something else further in{detail}"
    return f"gave `{before}`, and now gives `{after}`{detail}"


def _did(step: Seen) -> str:
    if step["raised"]:
        return f"raised {step['raised']}"
    return f"gave `{_cut(step['shown'], 0)}`" if "shown" in step else "returned"


def _does(step: Seen) -> str:
    if step["raised"]:
        return f"raises {step['raised']}"
    return f"gives `{_cut(step['shown'], 0)}`" if "shown" in step else "returns"


def _excerpts(before: str, after: str) -> tuple[str, str]:
    """Cuts two long texts down to the part where they first differ."""
    shared = next((at for at, each in enumerate(before) if after[at : at + 1] != each), len(before))
    is_late = before != after and shared > _MAX_VALUE_CHARS - 30
    first = shared - 40 if is_late else 0
    return _cut(before, first), _cut(after, first)


def _cut(text: str, first: int) -> str:
    last = first + _MAX_VALUE_CHARS
    opening = "..." if first else ""
    closing = "..." if len(text) > last else ""
    return f"{opening}{text[first:last]}{closing}"
