"""Words what the result of a policy's search adds: its baselines and its short programs."""

from rsi_engine.analysis.standing import baselines_of, late_rise
from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.util.amounts import amount
from rsi_tui.rendering import estimates, text

_MAX_ACTION_CHARS = 60


def baseline_scores(measured: events.Baselined) -> dict[str, str]:
    """Writes each baseline that could be scored, by its name."""
    scores = {}
    if measured.constant:
        action = _always(measured.action)
        scores["Best constant"] = f"{estimates.sample_text(measured.constant)} ({action})"
    if measured.random:
        scores["Random actions"] = estimates.sample_text(measured.random)
    if measured.threshold is not None:
        scores["Solved at"] = text.score(measured.threshold)
    return scores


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
            f"by {amount(rise, None, 2)} in the last quarter of the search."
        )
    return found


def offer_in_words(offer: events.Offered) -> str:
    """Gives a short program's size, its held-out score and the bound on its loss."""
    parts = [text.counted(offer.numbers, "number")]
    if offer.error:
        parts.append(f"fails on held-out seeds ({offer.error})")
    elif offer.heldout is not None:
        parts.append(f"held-out {text.rough_score(offer.heldout)}")
    return ", ".join([*parts, loss_in_words(offer)])


def loss_in_words(offer: events.Offered) -> str:
    """Gives the bound on what a short program loses against the winner."""
    return f"loses at most {amount(offer.max_loss, None, 2)}" if offer.max_loss else "no loss"


def why_no_offer(state: RunState) -> str:
    """Says why a finished run has no short program, unless there was nothing to shorten."""
    shortening = state.shortening
    if shortening is None or shortening.offers:
        return ""
    if shortening.plan.lacks_budget:
        return "The budget was too small to shorten the policy."
    if shortening.plan.episodes:
        return "No shorter policy was shown to score as well."
    return ""


def _always(action: str | None) -> str:
    words = f"always {action}"
    if len(words) > _MAX_ACTION_CHARS:
        return f"{words[:_MAX_ACTION_CHARS]}…"
    return words
