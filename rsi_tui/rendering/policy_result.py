"""Words what the result of a policy's search adds: its baselines and its short programs."""

from rsi_engine.analysis.standing import baselines_of, late_rise
from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_tui.rendering import text

_MAX_ACTION_CHARS = 60


def baseline_scores(state: RunState) -> str:
    """Lists the baselines on one line, which is empty if there are none."""
    baselines = baselines_of(state)
    parts = []
    if baselines and baselines.random is not None:
        parts.append(f"random actions {text.score(baselines.random)}")
    if baselines and baselines.constant is not None:
        parts.append(
            f"best constant {text.score(baselines.constant)} ({_always(baselines.action)})"
        )
    if baselines and baselines.threshold is not None:
        parts.append(f"solved at {text.score(baselines.threshold)}")
    return " · ".join(parts)


def cautions(state: RunState) -> list[str]:
    """Says in sentences where the best policy falls short."""
    found = []
    baselines = baselines_of(state)
    if baselines and baselines.beats_constant is False:
        always = _always(baselines.action)
        found.append(f"The best policy is not shown to be better than a constant: {always}.")
    if baselines and baselines.beats_random is False:
        found.append("The best policy is not shown to be better than random actions.")
    if baselines and baselines.solved is False:
        threshold = text.score(baselines.threshold)
        found.append(f"Not solved: the held-out score is below the environment's {threshold}.")
    rise = late_rise(state)
    if rise:
        found.append(
            "The score was still rising when the budget ended: "
            f"by {rise:.4g} in the last quarter of the search."
        )
    return found


def offer_in_words(offer: events.Offered) -> str:
    """Gives a short program's size, its held-out score and the bound on its loss."""
    parts = [text.counted(offer.numbers, "number")]
    if offer.error:
        parts.append(f"fails on held-out seeds ({offer.error})")
    elif offer.heldout is not None:
        parts.append(f"held-out {text.score(offer.heldout)}")
    if offer.max_loss:
        parts.append(f"loses at most {offer.max_loss:.3g}")
    else:
        parts.append("no loss")
    return ", ".join(parts)


def why_no_offer(state: RunState) -> str:
    """Says why a finished run has no short program, unless there was nothing to shorten."""
    shortening = state.shortening
    if shortening is None or shortening.offers:
        return ""
    if shortening.plan.lacks_budget:
        return "none: the budget was too small to shorten the policy"
    if shortening.plan.episodes:
        return "none: no shorter policy was shown to score as well"
    return ""


def _always(action: str | None) -> str:
    words = f"always {action}"
    if len(words) > _MAX_ACTION_CHARS:
        return f"{words[:_MAX_ACTION_CHARS]}…"
    return words
