"""Describes each event of a run in one line, for the app's activity stream and for `--no-ui`."""

from typing import NamedTuple

from rich.text import Text

from rsi_engine.config.space import spelt
from rsi_engine.runs import commands, events
from rsi_engine.runs.events import Event
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.tuned import has_only_trials, params_of
from rsi_engine.runs.state.verdict import verdict_of
from rsi_tui.rendering import estimates, policy_result, text
from rsi_tui.rendering.run_kinds import view_of
from rsi_tui.rendering.study_results import claim_line, mean_of_seeds
from rsi_tui.rendering.text import Palette, one_line
from rsi_tui.rendering.verdicts import OUTCOME_TONES

_CHANGES = {
    "none": "the winner",
    "level": "tidied",
    "drop": "cut",
    "tune": "tuned again",
    "round": "rounded",
}


class _Line(NamedTuple):
    glyph: str
    style: str
    message: str


def describe_event(event: Event, state: RunState, colours: Palette) -> Text:
    """Returns an event's line, which is empty for an event that has none."""
    if isinstance(event, events.Claimed):
        return claim_line(event, colours)
    for describe in (
        _about_run,
        _about_calls,
        _about_candidate,
        _about_judging,
        _about_policy,
        _about_study,
    ):
        line = describe(event, state, colours)
        if line:
            id = getattr(event, "candidate", None)
            opening = f"{line.glyph} {id} " if id else f"{line.glyph} "
            return Text.assemble((opening, line.style), one_line(line.message, limit=500))
    return Text()


def _about_run(event: Event, state: RunState, colours: Palette) -> _Line | None:
    match event:
        case events.Opened():
            return _Line("●", colours.accent, f"{state.task.name} · {view_of(state).setting()}")
        case events.Noticed(level="info" | "limit"):
            return _Line("·", colours.muted, event.text)
        case events.Noticed():
            return _Line("!", colours.warn, event.text)
        case events.Froze():
            length = text.duration(event.seconds)
            message = f"The run stood still for {length}, which is not counted."
            return _Line("!", colours.warn, message)
        case events.Decided():
            return _Line("»", colours.accent, event.text)
        case events.Steered():
            return _Line("»", colours.warn, _describe_command(event.command))
        case events.Stopped():
            style = colours.bad if event.status == "failed" else colours.good
            return _Line("■", style, f"{event.status.capitalize()}: {event.reason}")
    return None


def _about_calls(event: Event, state: RunState, colours: Palette) -> _Line | None:
    match event:
        case events.Asked(model=str(model)):
            return _Line("→", colours.muted, f"{origin_of(event)}: asking {model}")
        case events.Consulted():
            return _Line("→", colours.muted, f"asking the model: {event.topic}")
        case events.Replied():
            usage = f"{text.counted(event.output_tokens, 'token')}, {event.seconds:.1f} s"
            cost = f", {text.dollars(event.dollars)}" if event.dollars else ""
            return _Line("←", colours.muted, f"{event.purpose} reply: {usage}{cost}")
        case events.Unanswered():
            cost = f"It may have cost {text.dollars(event.dollars)}, which is counted."
            return _Line("!", colours.warn, f"got no reply: {event.reason.rstrip('.')}. {cost}")
    return None


def _about_candidate(event: Event, state: RunState, colours: Palette) -> _Line | None:
    match event:
        case events.Repaired():
            return _Line("↻", colours.warn, "repaired")
        case events.Rejected(kind="read"):
            return _Line("→", colours.muted, event.error)
        case events.Rejected(candidate=id) if state.candidates[id].order.model:
            return _Line("!", colours.warn, event.error)
        case events.Scored():
            return _about_score(event, state, colours)
        case events.Failed(candidate=id) if state.candidates[id].is_refused:
            return _Line("✗", colours.bad, f"is refused: {event.error}")
        case events.Failed():
            return _Line("✗", colours.bad, f"failed: {event.error}")
        case events.Skipped():
            return _Line("–", colours.muted, f"skipped: {event.reason}")
        case events.Recorded(path=str(path)):
            return _Line("▶", colours.accent, f"recorded as {path}")
        case events.Recorded():
            return _Line("▶", colours.accent, f"not recorded: {event.error}")
    return None


def _about_score(event: events.Scored, state: RunState, colours: Palette) -> _Line:
    candidate = state.candidates[event.candidate]
    score = estimates.score_text(candidate, state)
    if state.task.change:
        side = "base" if candidate.id == START else "change"
        return _Line("✓", colours.muted, f"{score}  the {side}, on its first run")
    message = f"{score}  {origin_of(candidate.order)}: {candidate.title}"
    if has_only_trials(state):
        values = (f"{name} {spelt(value)}" for name, value in params_of(state, candidate).items())
        message = f"{score}  {', '.join(values)}"
    if candidate.stopped_at:
        return _Line("–", colours.muted, f"{message} (stopped early, far behind)")
    if candidate.was_best and candidate.id != START:
        return _Line("★", colours.good, f"new best {message}")
    return _Line("✓", colours.muted, message.removesuffix(": "))


def _about_judging(event: Event, state: RunState, colours: Palette) -> _Line | None:
    match event:
        case events.Promoted():
            message = "promoted to best: it won a tie on fresh seeds or on size"
            return _Line("★", colours.good, message)
        case events.Calibrated():
            return _Line("·", colours.muted, event.text)
        case events.Scheduled():
            return _Line("»", colours.accent, _describe_round(event))
        case events.Confirming():
            return _Line("»", colours.accent, f"The search is over: {event.reason}.")
        case events.Picked():
            return _Line("★", colours.good, "is picked as the winner")
        case events.Ablated(needed=True):
            return _Line("·", colours.muted, f"needs its change at {event.place}")
        case events.Ablated():
            return _Line("·", colours.accent, f"does not need its change at {event.place}")
        case events.Required():
            must = "must be the start's" if event.results == "same" else "may differ"
            return _Line("·", colours.muted, f"Results {must}, since {event.reason} (--results).")
        case events.Inspected():
            return _Line("·", colours.muted, f"was checked: {event.topic}")
        case events.Refused():
            return _Line("✗", colours.bad, f"is refused: {event.error}")
        case events.Measured():
            return _about_measurement(event, state, colours)
        case events.Tested():
            verdict = verdict_of(event, state.task)
            return _Line("◆", colours.of(OUTCOME_TONES[verdict.outcome]), verdict.text)
    return None


def _about_measurement(event: events.Measured, state: RunState, colours: Palette) -> _Line:
    panel = "held-out" if event.panel == "heldout" else "fresh"
    unit = "instance" if state.task.instances else "seed"
    if event.error:
        return _Line("!", colours.warn, f"fails on {panel} {unit}s: {event.error}")
    seeds = text.counted(len(event.scores), f"{panel} {unit}")
    return _Line("◆", colours.accent, f"{estimates.mean_text(event, state)} on {seeds}")


def _about_policy(event: Event, state: RunState, colours: Palette) -> _Line | None:
    match event:
        case events.Baselined():
            scores = policy_result.baseline_scores(event)
            listed = " · ".join(f"{name} {score}" for name, score in scores.items())
            return _Line("◆", colours.accent, listed or "No baseline could be scored.")
        case events.Shortening() if event.episodes:
            numbers = text.counted(event.numbers, "number")
            return _Line("»", colours.accent, f"has {numbers}. Looking for a shorter policy.")
        case events.Shortened():
            score = estimates.sample_text(event.scores) if event.scores else "fails"
            numbers = text.counted(event.numbers, "number")
            return _Line("·", colours.muted, f"{score}  {_CHANGES[event.change]}: {numbers}")
        case events.Offered():
            words = policy_result.offer_in_words(event)
            return _Line("★", colours.good, f"{event.name}.py: {words}")
    return None


def _about_study(event: Event, state: RunState, colours: Palette) -> _Line | None:
    match event:
        case events.Observed():
            value = f"{event.mean:.4g} (quartiles {event.low:.4g} to {event.high:.4g})"
            where = f"at {event.x:,.10g} {event.axis}"
            return _Line("·", colours.muted, f"{event.arm}: {event.chart} {value} {where}")
        case events.Checkpointed():
            return _Line("↓", colours.muted, "Saved a checkpoint.")
        case events.Concluded():
            result = f"{event.metric} {mean_of_seeds(event)}"
            return _Line("◆", colours.accent, f"{event.arm}: {result}")
    return None


def _describe_round(event: events.Scheduled) -> str:
    times = f"{len(event.seeds):,} times" if len(event.seeds) > 1 else "once"
    if event.purpose == "test" and event.stage:
        return "It is not clear yet, so the test goes on."
    if event.purpose == "test":
        # A test ends as soon as it is clear, or at its deadline.
        times = f"up to {event.most_pairs or len(event.seeds):,} times"
        return f"Testing {', '.join(event.candidates[1:])} against the start, {times} each."
    if event.purpose == "pick":
        return f"Scoring {len(event.candidates)} finalists {times} each."
    return f"Scoring {', '.join(event.candidates)} again, {times} each."


def origin_of(order: events.Asked) -> str:
    """Names a candidate's operator and its parents, as in `splice of c3 + c7`."""
    return f"{order.operator} of {' + '.join(order.parents)}" if order.parents else order.operator


def _describe_command(command: commands.Command) -> str:
    match command:
        case commands.Stop():
            return "Stopping."
        case commands.Pause():
            return "Paused. Work in flight will finish."
        case commands.Continue():
            return "Going on."
        case commands.Extend():
            return "More budget was given."
        case commands.Change(_, words):
            return f"Changed {words}."
        case commands.Breed(parent):
            return f"{parent} is to be bred next."
        case commands.Submit(parent):
            return f"Your edit of {parent} is to be scored next."
        case commands.Hint(words):
            return f"Hint for the model: {words}" if words else "The hint was withdrawn."
